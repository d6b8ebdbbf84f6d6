"""The gradient of `rendering`. Only kept samples are decoded again, and rays that keep about as many go together.

A slot is one kept sample of each of BLOCK rays. A ray that has run out fills its slots with empty samples.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, uintp

from radnerf_ns.common.cpu.jit import inline, kernel, leaf, own_share, serial
from radnerf_ns.common.cpu.matmul import aligned_zeros
from radnerf_ns.common.cpu.pool import Thread
from radnerf_ns.common.cpu.simd import LANES, exp, if_above, load, store, zeros
from radnerf_ns.kernels.cpu.columns import BLOCK, add_features, add_scaled, clear, read_columns, read_features, row_of
from radnerf_ns.kernels.cpu.decoding import (
    COLOUR,
    RAY,
    Network,
    dot_with_hidden,
    finish_decoder,
    new_network,
    run_colour,
    run_colour_backward,
    run_hidden,
    run_hidden_backward,
    run_ray,
    run_ray_backward,
    set_hidden,
    write_gradients,
)
from radnerf_ns.kernels.cpu.rendering import RenderArguments, jobs_of
from radnerf_ns.kernels.fused import Queue
from radnerf_ns.kernels.interface import (
    CHANNELS,
    DEPTH,
    DISTORTION,
    LEAST_OPACITY,
    MAX_OPTICAL_DEPTH,
    OPACITY,
    Decoders,
    Style,
)


class _Kept(NamedTuple):
    """Of a list of jobs."""

    counts: np.ndarray
    samples: np.ndarray
    """[jobs, S], the first `counts` of each row."""
    optical_depth: np.ndarray
    """[jobs, S], of all samples."""


class _Slots(NamedTuple):
    points: np.ndarray
    optical_depth: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    weights: np.ndarray
    transmittance: np.ndarray
    """[slots, BLOCK] each. The transmittance is that behind the sample."""
    features: np.ndarray
    hidden: np.ndarray
    pooled: np.ndarray
    rendered: np.ndarray
    d_rendered: np.ndarray


@serial
def _list_kept(jobs: np.ndarray, call: RenderArguments) -> _Kept:
    count, (_, rays, samples), edges = len(jobs), call.density.shape, call.edges
    counts, kept = np.zeros(count, np.intp), np.zeros((count, samples + 1), np.uint32)
    optical_depth = np.zeros((count + LANES, samples), np.float32)
    one_minus_alpha = np.zeros((count + LANES, samples), np.float32)
    for row in range(count):
        choice, ray = uintp(jobs[row] // rays), uintp(jobs[row] % rays)
        for i in range(samples):
            step = edges[ray, i + 1] - edges[ray, i]
            optical_depth[row, i] = min(call.density[choice, ray, i] * step, float32(MAX_OPTICAL_DEPTH))
        if call.style.opaque_end:
            optical_depth[row, samples - 1] = MAX_OPTICAL_DEPTH
    for at in range(0, count * samples, LANES):
        store(one_minus_alpha, at, exp(0.0 - load(optical_depth, at, LANES)))
    for row in range(count):
        transmittance, slot, cutoff = float32(1), uintp(0), call.cutoffs.flat[jobs[row]]
        for i in range(samples):
            kept[row, slot] = i
            slot += uintp(transmittance * (float32(1) - one_minus_alpha[row, i]) > cutoff)
            transmittance *= one_minus_alpha[row, i]
        counts[row] = slot
    return _Kept(counts, kept, optical_depth)


@inline
def _differentiate_colour(
    network: Network, k: int, hidden: np.ndarray, scale: Any, weight: Any, upstream: np.ndarray
) -> Any:
    """For a colour of this `weight`, from `scale` times `hidden`. Gives the weight's gradient, and leaves HIDDEN's."""
    set_hidden(network, hidden, scale)
    run_colour(network, k)
    d_weight = zeros(BLOCK)
    for channel in range(3):
        value = row_of(network.x[COLOUR], channel)
        d_weight += row_of(upstream, channel) * value
        store(network.x[COLOUR], channel * BLOCK, row_of(upstream, channel) * weight * value * (1.0 - value))
    run_colour_backward(network, k)
    return d_weight


@leaf
def _decode_again(network: Network, k: int, block: _Slots, slots: int) -> None:
    """Fills `hidden`, `pooled`, `weights` and `transmittance`."""
    run_ray(network, k)
    clear(block.pooled)
    transmittance = zeros(BLOCK) + 1.0
    for slot in range(slots):
        one_minus_alpha = exp(0.0 - row_of(block.optical_depth, slot))
        weight = transmittance * (1.0 - one_minus_alpha)
        transmittance = transmittance * one_minus_alpha
        store(block.weights, slot * BLOCK, weight)
        store(block.transmittance, slot * BLOCK, transmittance)
        run_hidden(network, k, block.features[slot], block.hidden[slot])
        add_scaled(block.hidden[slot], weight, block.pooled)


@leaf
def _differentiate_block(network: Network, k: int, block: _Slots, slots: int, deferred: bool) -> None:
    """Turns `block.features` and RAY into their gradients."""
    rendered, upstream = block.rendered, block.d_rendered
    # What the samples behind one add to the gradient is the whole, less those so far. Distortion is quadratic in them.
    d_behind = row_of(upstream, DISTORTION) * row_of(rendered, DISTORTION)
    for channel in range(CHANNELS):
        d_behind += row_of(upstream, channel) * row_of(rendered, channel)
    opacity = depth = d_opacity = zeros(BLOCK)
    scale = 1.0 / (row_of(rendered, OPACITY) + LEAST_OPACITY)
    if deferred:
        d_opacity = _differentiate_colour(network, k, block.pooled, scale, row_of(rendered, OPACITY), upstream)
        through_mean = dot_with_hidden(network, block.pooled) * scale * scale
        d_opacity, d_behind = d_opacity - through_mean, d_behind + through_mean * LEAST_OPACITY
    for slot in range(slots):
        hidden, weight = block.hidden[slot], row_of(block.weights, slot)
        if deferred:
            d_weight, share = d_opacity + dot_with_hidden(network, hidden) * scale, weight * scale
        else:
            share = zeros(BLOCK) + 1.0
            d_weight = _differentiate_colour(network, k, hidden, share, weight, upstream)
        start, end = row_of(block.starts, slot), row_of(block.ends, slot)
        middle = (start + end) * 0.5
        distance = middle * (2.0 * opacity - row_of(rendered, OPACITY)) + row_of(rendered, DEPTH) - 2.0 * depth
        d_weight += row_of(upstream, OPACITY) + row_of(upstream, DEPTH) * middle
        d_weight += row_of(upstream, DISTORTION) * 2.0 * (distance + weight * (end - start) * (1 / 3))
        opacity, depth, d_behind = opacity + weight, depth + weight * middle, d_behind - weight * d_weight
        optical_depth = row_of(block.optical_depth, slot)
        d_optical_depth = row_of(block.transmittance, slot) * d_weight - d_behind
        d_log_density = if_above(MAX_OPTICAL_DEPTH, optical_depth, optical_depth * d_optical_depth, 0.0)
        run_hidden_backward(network, k, block.features[slot], hidden, share, d_log_density)
    run_ray_backward(network, k)


@leaf
def _fill_lane(
    block: _Slots, lane: int, slots: int, kept: _Kept, row: int, count: int, ray: int, call: RenderArguments
) -> None:
    for slot in range(slots):
        i = kept.samples[uintp(row), slot if slot < count else 0]
        block.points[slot, lane] = ray * call.density.shape[2] + i
        block.optical_depth[slot, lane] = kept.optical_depth[uintp(row), i] if slot < count else float32(0)
        block.starts[slot, lane] = call.edges[uintp(ray), i]
        block.ends[slot, lane] = call.edges[uintp(ray), i + np.uint32(1)]


@serial
def _new_block(samples: int, inputs: int, width: int) -> _Slots:
    return _Slots(
        np.zeros((samples, BLOCK), np.intp),
        aligned_zeros(samples, BLOCK),
        aligned_zeros(samples, BLOCK),
        aligned_zeros(samples, BLOCK),
        aligned_zeros(samples, BLOCK),
        aligned_zeros(samples, BLOCK),
        aligned_zeros(samples * inputs, BLOCK).reshape(samples, inputs, BLOCK),
        aligned_zeros(samples * width, BLOCK).reshape(samples, width, BLOCK),
        aligned_zeros(width, BLOCK),
        aligned_zeros(CHANNELS, BLOCK),
        aligned_zeros(CHANNELS, BLOCK),
    )


@serial
def _most_first(counts: np.ndarray, most: int) -> np.ndarray:
    """The order that sorts small counts downwards. numba's own sort takes seconds to compile."""
    order, length = np.zeros(len(counts) + 1, np.intp), 0
    for count in range(most, 0, -1):
        for row in range(len(counts)):
            order[uintp(length)] = row
            length += counts[row] == count
    return order[:length]


@serial
def _own_jobs(thread: Thread, k: int, call: RenderArguments) -> np.ndarray:
    """A thread's share of decoder k's. A ray's jobs add to the same gradients, so they all fall to one thread."""
    choices, rays = call.cutoffs.shape
    if choices == 1:
        first, last = own_share(call.queue.starts[-1], thread)
        return jobs_of(call.queue, k, first, last)
    first, last = own_share(rays, thread)
    own, count = np.zeros(call.cutoffs.size + 1, np.int64), 0
    for job in call.queue.jobs[call.queue.starts[k] : call.queue.starts[k + 1]]:
        own[uintp(count)] = job
        count += first <= job % rays < last
    return own[:count]


@serial
def _differentiate_jobs(
    thread: Thread,
    call: RenderArguments,
    d_rendered: np.ndarray,
    d_features: np.ndarray,
    d_ray_features: np.ndarray,
    d_weights: np.ndarray,  # [K, parameters], out: each layer's [inputs, outputs] in turn
) -> None:
    (_, rays, samples), (_, inputs, width) = call.density.shape, call.decoders.density_in.shape
    network, block = new_network(call.decoders), _new_block(samples, inputs, width)
    picked_jobs, picks = np.zeros(BLOCK, np.intp), np.zeros(BLOCK, np.intp)
    for k in range(len(d_weights)):
        jobs = _own_jobs(thread, k, call)
        kept = _list_kept(jobs, call)
        order = _most_first(kept.counts, samples)
        for start in range(0, len(order), BLOCK):
            slots, lanes = kept.counts[order[start]], min(BLOCK, len(order) - start)
            for lane in range(BLOCK):
                row = order[start + min(lane, lanes - 1)]
                picked_jobs[lane], picks[lane] = jobs[row], jobs[row] % rays
                _fill_lane(block, lane, slots, kept, row, kept.counts[row] if lane < lanes else 0, picks[lane], call)
            read_features(call.features, block.points, slots, block.features)
            read_columns(call.ray_features, picks, network.x[RAY])
            read_columns(call.rendered, picked_jobs, block.rendered)
            read_columns(d_rendered, picked_jobs, block.d_rendered)
            for lane in range(lanes, BLOCK):  # spare lanes repeat the last job, which must count once
                for channel in range(CHANNELS):
                    block.d_rendered[channel, lane] = 0
            _decode_again(network, k, block, slots)
            _differentiate_block(network, k, block, slots, call.style.deferred)
            add_features(block.features, block.points, slots, d_features, network.spare)
            for lane in range(lanes if len(d_ray_features) else 0):
                for i in range(d_ray_features.shape[1]):
                    d_ray_features[picks[lane], i] += network.x[RAY, i, lane]
        finish_decoder(network, k)
    write_gradients(network, d_weights)


@kernel
def _differentiate(
    thread: Thread,
    features: np.ndarray,
    ray_features: np.ndarray,
    edges: np.ndarray,
    cutoffs: np.ndarray,
    queue: Queue,
    decoders: Decoders,
    style: Style,
    rendered: np.ndarray,
    density: np.ndarray,
    d_rendered: np.ndarray,
    d_features: np.ndarray,
    d_ray_features: np.ndarray,
    d_weights: np.ndarray,
) -> None:
    call = RenderArguments(features, ray_features, edges, cutoffs, queue, decoders, style, rendered, density)
    _differentiate_jobs(thread, call, d_rendered, d_features, d_ray_features, d_weights[thread.number])


def render_gradients(threads: int, *arguments: Any) -> None:
    """Each thread sums its own gradients of the decoders, so nothing races."""
    *others, d_decoders = arguments
    sizes = [gradient[0].size for gradient in d_decoders]
    d_weights = np.empty((threads, len(d_decoders.density_in), sum(sizes)), np.float32)
    _differentiate(threads, *others, d_weights)
    sums, at = d_weights.sum(0), 0
    for gradient, size in zip(d_decoders, sizes, strict=True):
        gradient += sums[:, at : at + size].reshape(gradient.shape)
        at += size
