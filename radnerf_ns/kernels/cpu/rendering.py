"""Decoding and compositing, fused. BLOCK rays go front to back together, and skip a colour that none of them keeps."""

from typing import NamedTuple

import numpy as np

from radnerf_ns.common.cpu.jit import kernel, leaf, own_share, serial
from radnerf_ns.common.cpu.matmul import aligned_zeros
from radnerf_ns.common.cpu.pool import Thread
from radnerf_ns.common.cpu.simd import any_nonzero, exp, if_above, load, minimum, store, zeros
from radnerf_ns.kernels.cpu.columns import BLOCK, fetch_features, read_columns, read_features
from radnerf_ns.kernels.cpu.decoding import COLOUR, RAY, SHAPE, Network, new_network, run_colour, run_density, run_ray
from radnerf_ns.kernels.interface import (
    CHANNELS,
    DEPTH,
    DISTORTION,
    LOG_DENSITY_BIAS,
    MAX_LOG_DENSITY,
    MAX_OPTICAL_DEPTH,
    OPACITY,
    Decoders,
)


class RenderArguments(NamedTuple):
    """The arguments of `Backend.render`, and its results."""

    features: np.ndarray
    ray_features: np.ndarray
    edges: np.ndarray
    cutoffs: np.ndarray
    decoders: Decoders
    opaque_end: bool
    rendered: np.ndarray
    density: np.ndarray


class _Block(NamedTuple):
    """What `RenderArguments` holds of BLOCK rays and one decoder, with the rays last."""

    features: np.ndarray
    edges: np.ndarray
    cutoffs: np.ndarray
    rendered: np.ndarray
    density: np.ndarray


@leaf
def _render_block(network: Network, k: int, block: _Block, call: RenderArguments, next_point: int) -> None:
    cutoff, samples, rendered = load(block.cutoffs, 0, BLOCK), len(block.density), block.rendered
    opacity = depth = distortion = red = green = blue = zeros(BLOCK)
    transmittance = kept_transmittance = zeros(BLOCK) + 1.0
    run_ray(network, k)
    for i in range(samples if any_nonzero(if_above(1.0, cutoff, 1.0, 0.0)) else 0):
        # The next block's features arrive behind the arithmetic. Each decoder asks for its share of the levels.
        for level in range(k, len(call.features), len(call.density)):
            fetch_features(call.features, level, next_point + i * BLOCK)
        run_density(network, k, block.features[i])
        density = exp(minimum(load(network.x[SHAPE], 0, BLOCK) + LOG_DENSITY_BIAS, MAX_LOG_DENSITY))
        store(block.density, i * BLOCK, density)
        start, end = load(block.edges, i * BLOCK, BLOCK), load(block.edges, (i + 1) * BLOCK, BLOCK)
        optical_depth = minimum(density * (end - start), MAX_OPTICAL_DEPTH)
        one_minus_alpha = exp(
            zeros(BLOCK) - MAX_OPTICAL_DEPTH if call.opaque_end and i == samples - 1 else 0.0 - optical_depth
        )
        kept_one_minus_alpha = if_above(transmittance * (1.0 - one_minus_alpha), cutoff, one_minus_alpha, 1.0)
        weight, middle = kept_transmittance * (1.0 - kept_one_minus_alpha), (start + end) * 0.5
        transmittance, kept_transmittance = transmittance * one_minus_alpha, kept_transmittance * kept_one_minus_alpha
        if any_nonzero(weight):
            run_colour(network, k)
            red += weight * load(network.x[COLOUR], 0, BLOCK)
            green += weight * load(network.x[COLOUR], BLOCK, BLOCK)
            blue += weight * load(network.x[COLOUR], 2 * BLOCK, BLOCK)
            distortion += weight * (2.0 * (middle * opacity - depth) + weight * (end - start) * (1 / 3))
            opacity, depth = opacity + weight, depth + weight * middle
    for channel, value in (0, red), (1, green), (2, blue), (OPACITY, opacity), (DEPTH, depth), (DISTORTION, distortion):
        store(rendered, channel * BLOCK, value)


@serial
def _render_rays(first: int, last: int, call: RenderArguments) -> None:
    count, _, samples = call.density.shape
    network, inputs = new_network(call.decoders), call.decoders.density_in.shape[1]
    block = _Block(
        aligned_zeros(samples * inputs, BLOCK).reshape(samples, inputs, BLOCK),
        aligned_zeros(samples + 1, BLOCK),
        aligned_zeros(1, BLOCK),
        aligned_zeros(CHANNELS, BLOCK),
        aligned_zeros(samples, BLOCK),
    )
    picks, points = np.zeros(BLOCK, np.intp), np.zeros((samples, BLOCK), np.intp)
    for start in range(first, last, BLOCK):
        for lane in range(BLOCK):
            picks[lane] = min(start + lane, last - 1)  # spare lanes repeat the last ray
        for i in range(samples):
            for lane in range(BLOCK):
                points[i, lane] = picks[lane] * samples + i
        read_features(call.features, points, samples, block.features)
        read_columns(call.edges, picks, block.edges)
        read_columns(call.ray_features, picks, network.x[RAY])
        for k in range(count):
            for lane in range(BLOCK):
                block.cutoffs[0, lane] = call.cutoffs[k, picks[lane]]
            _render_block(network, k, block, call, (start + BLOCK) * samples)
            _write_block(block, picks, call.rendered[k], call.density[k])


@leaf
def _write_block(block: _Block, picks: np.ndarray, rendered: np.ndarray, density: np.ndarray) -> None:
    for lane in range(BLOCK):
        ray, is_skipped = np.uintp(picks[lane]), block.cutoffs[0, lane] >= 1
        for channel in range(CHANNELS):
            rendered[ray, channel] = block.rendered[channel, lane]
        for i in range(len(block.density)):
            density[ray, i] = np.float32(0) if is_skipped else block.density[i, lane]


@kernel
def render(
    thread: Thread,
    features: np.ndarray,
    ray_features: np.ndarray,
    edges: np.ndarray,
    cutoffs: np.ndarray,
    decoders: Decoders,
    opaque_end: bool,
    rendered: np.ndarray,
    density: np.ndarray,
) -> None:
    first, last = own_share(len(edges), thread)
    call = RenderArguments(features, ray_features, edges, cutoffs, decoders, opaque_end, rendered, density)
    _render_rays(first, last, call)
