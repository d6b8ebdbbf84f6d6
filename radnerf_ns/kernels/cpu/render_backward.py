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
from radnerf_ns.kernels.cpu.columns import BLOCK, add_features, read_columns, read_features
from radnerf_ns.kernels.cpu.decoding import (
    COLOUR,
    RAY,
    SHAPE,
    Network,
    new_network,
    run_colour,
    run_colour_backward,
    run_density,
    run_density_backward,
    run_ray,
    run_ray_backward,
    write_gradients,
)
from radnerf_ns.kernels.cpu.rendering import RenderArguments
from radnerf_ns.kernels.interface import CHANNELS, DEPTH, DISTORTION, MAX_OPTICAL_DEPTH, OPACITY, Decoders


class _Kept(NamedTuple):
    """Of a range of rays."""

    counts: np.ndarray
    samples: np.ndarray
    """[rays, S], the first `counts` of each row."""
    optical_depth: np.ndarray
    """[rays, S], of all samples."""


class _Slots(NamedTuple):
    points: np.ndarray
    optical_depth: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    """[slots, BLOCK] each."""
    features: np.ndarray
    rendered: np.ndarray
    d_rendered: np.ndarray


@serial
def _list_kept(density: np.ndarray, edges: np.ndarray, cutoffs: np.ndarray, opaque_end: bool) -> _Kept:
    count, samples = density.shape
    counts, kept = np.zeros(count, np.intp), np.zeros((count, samples + 1), np.uint32)
    optical_depth, one_minus_alpha = (
        np.zeros((count + LANES, samples), np.float32),
        np.zeros((count + LANES, samples), np.float32),
    )
    for ray in range(count):
        for i in range(samples):
            optical_depth[ray, i] = min(
                density[ray, i] * (edges[ray, i + 1] - edges[ray, i]), float32(MAX_OPTICAL_DEPTH)
            )
        if opaque_end:
            optical_depth[ray, samples - 1] = MAX_OPTICAL_DEPTH
    for at in range(0, count * samples, LANES):
        store(one_minus_alpha, at, exp(0.0 - load(optical_depth, at, LANES)))
    for ray in range(count):
        transmittance, slot, cutoff = float32(1), uintp(0), cutoffs[ray]
        for i in range(samples):
            kept[ray, slot] = i
            slot += uintp(transmittance * (float32(1) - one_minus_alpha[ray, i]) > cutoff)
            transmittance *= one_minus_alpha[ray, i]
        counts[ray] = slot
    return _Kept(counts, kept, optical_depth)


@inline
def _row(matrix: np.ndarray, row: int) -> Any:
    return load(matrix, row * BLOCK, BLOCK)


@leaf
def _differentiate_block(network: Network, k: int, block: _Slots, slots: int) -> None:
    """Turns `block.features` and RAY into their gradients."""
    rendered, upstream = block.rendered, block.d_rendered
    # What the samples behind one add to the gradient is the whole, less those so far. Distortion is quadratic in them.
    d_behind = _row(upstream, DISTORTION) * _row(rendered, DISTORTION)
    for channel in range(CHANNELS):
        d_behind += _row(upstream, channel) * _row(rendered, channel)
    opacity = depth = zeros(BLOCK)
    transmittance = zeros(BLOCK) + 1.0
    run_ray(network, k)
    for slot in range(slots):
        run_density(network, k, block.features[slot])
        run_colour(network, k)
        optical_depth, start, end = _row(block.optical_depth, slot), _row(block.starts, slot), _row(block.ends, slot)
        one_minus_alpha = exp(0.0 - optical_depth)
        weight, middle, transmittance = (
            transmittance * (1.0 - one_minus_alpha),
            (start + end) * 0.5,
            transmittance * one_minus_alpha,
        )
        distance = middle * (2.0 * opacity - _row(rendered, OPACITY)) + _row(rendered, DEPTH) - 2.0 * depth
        d_weight = _row(upstream, OPACITY) + _row(upstream, DEPTH) * middle
        d_weight += _row(upstream, DISTORTION) * 2.0 * (distance + weight * (end - start) * (1 / 3))
        for channel in range(3):
            value = _row(network.x[COLOUR], channel)
            d_weight += _row(upstream, channel) * value
            store(network.x[COLOUR], channel * BLOCK, _row(upstream, channel) * weight * value * (1.0 - value))
        opacity, depth, d_behind = opacity + weight, depth + weight * middle, d_behind - weight * d_weight
        d_log_density = if_above(
            MAX_OPTICAL_DEPTH, optical_depth, optical_depth * (transmittance * d_weight - d_behind), 0.0
        )
        run_colour_backward(network, k)
        store(network.x[SHAPE], 0, _row(network.x[SHAPE], 0) + d_log_density)
        run_density_backward(network, k, block.features[slot])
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
def _new_block(samples: int, inputs: int) -> _Slots:
    return _Slots(
        np.zeros((samples, BLOCK), np.intp),
        aligned_zeros(samples, BLOCK),
        aligned_zeros(samples, BLOCK),
        aligned_zeros(samples, BLOCK),
        aligned_zeros(samples * inputs, BLOCK).reshape(samples, inputs, BLOCK),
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
def _differentiate_rays(
    first: int,
    last: int,
    call: RenderArguments,
    d_rendered: np.ndarray,
    d_features: np.ndarray,
    d_ray_features: np.ndarray,
    d_weights: np.ndarray,  # [K, parameters], out: each layer's [inputs, outputs] in turn
) -> None:
    samples, inputs = call.density.shape[2], call.decoders.density_in.shape[1]
    network, block, picks = new_network(call.decoders), _new_block(samples, inputs), np.zeros(BLOCK, np.intp)
    for k in range(len(d_weights)):
        kept = _list_kept(
            call.density[k, first:last], call.edges[first:last], call.cutoffs[k, first:last], call.opaque_end
        )
        order = _most_first(kept.counts, samples)
        for start in range(0, len(order), BLOCK):
            slots, lanes = kept.counts[order[start]], min(BLOCK, len(order) - start)
            for lane in range(BLOCK):
                row = order[start + min(lane, lanes - 1)]
                picks[lane] = first + row
                _fill_lane(block, lane, slots, kept, row, kept.counts[row] if lane < lanes else 0, first + row, call)
            read_features(call.features, block.points, slots, block.features)
            read_columns(call.ray_features, picks, network.x[RAY])
            read_columns(call.rendered[k], picks, block.rendered)
            read_columns(d_rendered[k], picks, block.d_rendered)
            _differentiate_block(network, k, block, slots)
            add_features(block.features, block.points, slots, d_features, network.spare)
            for lane in range(lanes if len(d_ray_features) else 0):
                for i in range(d_ray_features.shape[1]):
                    d_ray_features[picks[lane], i] += network.x[RAY, i, lane]
    write_gradients(network, d_weights)


@kernel
def _differentiate(
    thread: Thread,
    features: np.ndarray,
    ray_features: np.ndarray,
    edges: np.ndarray,
    cutoffs: np.ndarray,
    decoders: Decoders,
    opaque_end: bool,
    rendered: np.ndarray,
    density: np.ndarray,
    d_rendered: np.ndarray,
    d_features: np.ndarray,
    d_ray_features: np.ndarray,
    d_weights: np.ndarray,
) -> None:
    first, last = own_share(len(edges), thread)
    call = RenderArguments(features, ray_features, edges, cutoffs, decoders, opaque_end, rendered, density)
    _differentiate_rays(first, last, call, d_rendered, d_features, d_ray_features, d_weights[thread.number])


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
