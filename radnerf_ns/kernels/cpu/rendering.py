"""Decoding and compositing, fused. BLOCK rays of one decoder go front to back together."""

from typing import Any, NamedTuple

import numpy as np

from radnerf_ns.common.cpu.jit import inline, kernel, leaf, own_share, serial
from radnerf_ns.common.cpu.matmul import aligned_zeros
from radnerf_ns.common.cpu.pool import Thread
from radnerf_ns.common.cpu.simd import any_nonzero, exp, if_above, load, minimum, store, zeros
from radnerf_ns.kernels.cpu.columns import (
    BLOCK,
    add_scaled,
    clear,
    fetch_features,
    read_columns,
    read_features,
    write_columns,
)
from radnerf_ns.kernels.cpu.decoding import (
    COLOUR,
    RAY,
    Network,
    log_density,
    new_network,
    run_colour,
    run_hidden,
    run_ray,
    set_hidden,
)
from radnerf_ns.kernels.fused import Queue
from radnerf_ns.kernels.interface import (
    CHANNELS,
    DEPTH,
    DISTORTION,
    LEAST_OPACITY,
    LOG_DENSITY_BIAS,
    MAX_LOG_DENSITY,
    MAX_OPTICAL_DEPTH,
    OPACITY,
    Decoders,
    Style,
)


class RenderArguments(NamedTuple):
    """The arguments of `Backend.render`, and its results."""

    features: np.ndarray
    ray_features: np.ndarray
    edges: np.ndarray
    cutoffs: np.ndarray
    queue: Queue
    decoders: Decoders
    style: Style
    rendered: np.ndarray
    density: np.ndarray


class _Block(NamedTuple):
    """What `RenderArguments` holds of BLOCK rays and one decoder, with the rays last."""

    features: np.ndarray
    edges: np.ndarray
    cutoffs: np.ndarray
    rendered: np.ndarray
    density: np.ndarray
    hidden: np.ndarray
    """[H, BLOCK], of one sample."""
    pooled: np.ndarray
    """[H, BLOCK], its sum by weight. The layer after it is linear, and so runs only once."""


@inline
def _add_colour(network: Network, k: int, hidden: np.ndarray, scale: Any, weight: Any, rendered: np.ndarray) -> None:
    set_hidden(network, hidden, scale)
    run_colour(network, k)
    add_scaled(network.x[COLOUR, :3], weight, rendered)


@leaf
def _render_block(network: Network, k: int, block: _Block, call: RenderArguments, next_jobs: np.ndarray) -> None:
    cutoff, samples, rendered = load(block.cutoffs, 0, BLOCK), len(block.density), block.rendered
    opacity = depth = distortion = zeros(BLOCK)
    transmittance = kept_transmittance = zeros(BLOCK) + 1.0
    run_ray(network, k)
    clear(block.pooled)
    clear(rendered)
    for i in range(samples):
        for lane in range(i, len(next_jobs), samples):  # the next block's features arrive behind the arithmetic
            fetch_features(call.features, next_jobs[lane] % len(call.edges) * samples, samples)
        run_hidden(network, k, block.features[i], block.hidden)
        density = exp(minimum(log_density(network, k, block.hidden) + LOG_DENSITY_BIAS, MAX_LOG_DENSITY))
        store(block.density, i * BLOCK, density)
        start, end = load(block.edges, i * BLOCK, BLOCK), load(block.edges, (i + 1) * BLOCK, BLOCK)
        optical_depth = minimum(density * (end - start), MAX_OPTICAL_DEPTH)
        one_minus_alpha = exp(
            zeros(BLOCK) - MAX_OPTICAL_DEPTH if call.style.opaque_end and i == samples - 1 else 0.0 - optical_depth
        )
        kept_one_minus_alpha = if_above(transmittance * (1.0 - one_minus_alpha), cutoff, one_minus_alpha, 1.0)
        weight, middle = kept_transmittance * (1.0 - kept_one_minus_alpha), (start + end) * 0.5
        transmittance, kept_transmittance = transmittance * one_minus_alpha, kept_transmittance * kept_one_minus_alpha
        distortion += weight * (2.0 * (middle * opacity - depth) + weight * (end - start) * (1 / 3))
        opacity, depth = opacity + weight, depth + weight * middle
        if call.style.deferred:
            add_scaled(block.hidden, weight, block.pooled)
        elif any_nonzero(weight):
            _add_colour(network, k, block.hidden, zeros(BLOCK) + 1.0, weight, rendered)
    if call.style.deferred:
        _add_colour(network, k, block.pooled, 1.0 / (opacity + LEAST_OPACITY), opacity, rendered)
    for channel, value in (OPACITY, opacity), (DEPTH, depth), (DISTORTION, distortion):
        store(rendered, channel * BLOCK, value)


@inline
def jobs_of(queue: Queue, k: int, first: int, last: int) -> Any:
    """Decoder k's, of those from `first` to `last`."""
    return queue.jobs[max(first, queue.starts[k]) : min(last, queue.starts[k + 1])]


@serial
def _render_jobs(first: int, last: int, call: RenderArguments) -> None:
    _, rays, samples = call.density.shape
    network, (_, inputs, width) = new_network(call.decoders), call.decoders.density_in.shape
    block = _Block(
        aligned_zeros(samples * inputs, BLOCK).reshape(samples, inputs, BLOCK),
        aligned_zeros(samples + 1, BLOCK),
        aligned_zeros(1, BLOCK),
        aligned_zeros(CHANNELS, BLOCK),
        aligned_zeros(samples, BLOCK),
        aligned_zeros(width, BLOCK),
        aligned_zeros(width, BLOCK),
    )
    picks, points = np.zeros(BLOCK, np.intp), np.zeros((samples, BLOCK), np.intp)
    for k in range(len(call.decoders.density_in)):
        jobs = jobs_of(call.queue, k, first, last)
        for start in range(0, len(jobs), BLOCK):
            for lane in range(BLOCK):
                job = jobs[min(start + lane, len(jobs) - 1)]  # spare lanes repeat the last job
                picks[lane], block.cutoffs[0, lane] = job % rays, call.cutoffs.flat[job]
            for i in range(samples):
                for lane in range(BLOCK):
                    points[i, lane] = picks[lane] * samples + i
            read_features(call.features, points, samples, block.features)
            read_columns(call.edges, picks, block.edges)
            read_columns(call.ray_features, picks, network.x[RAY])
            _render_block(network, k, block, call, jobs[start + BLOCK : start + 2 * BLOCK])
            write_columns(block.rendered, jobs[start : start + BLOCK], call.rendered)
            write_columns(block.density, jobs[start : start + BLOCK], call.density)


@kernel
def render(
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
) -> None:
    first, last = own_share(queue.starts[-1], thread)
    call = RenderArguments(features, ray_features, edges, cutoffs, queue, decoders, style, rendered, density)
    _render_jobs(first, last, call)
