"""Decoding and compositing, fused. Only the samples that are kept reach the colour MLP and the backward pass."""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, intp, prange, uintp

from radnerf_ns.common.cpu.simd import LANES, exp, inline, kernel, load, minimum, serial, share, store
from radnerf_ns.kernels.cpu.decoding import (
    Layers,
    join_colour_input,
    layers_of,
    new_tile,
    read_features,
    run_colour,
    run_colour_backward,
    run_density,
    run_density_backward,
    transposed_layers_of,
)
from radnerf_ns.kernels.hash_layout import FEATURES
from radnerf_ns.kernels.interface import (
    DEPTH,
    GEOMETRY,
    LOG_DENSITY_BIAS,
    MAX_LOG_DENSITY,
    MAX_THICKNESS,
    OPACITY,
    SPREAD,
    Decoders,
)

_TILE_SAMPLES = 96
_SAMPLE, _WEIGHT, _MIDDLE, _STEP, _THICKNESS, _LIGHT_AFTER = range(6)
"""Columns of the list of kept samples. _THICKNESS reads 0 where the density no longer changes it."""


class Rays(NamedTuple):
    features: np.ndarray
    ray_features: np.ndarray
    edges: np.ndarray
    cutoffs: np.ndarray
    opaque_end: bool


@inline
def _list_kept(
    density: np.ndarray,  # [S + LANES], the ray's own
    edges: np.ndarray,
    ray: int,
    cutoff: float,
    opaque_end: bool,
    scratch: np.ndarray,  # [2, S + 1 + LANES]
    kept: np.ndarray,
    count: int,
) -> Any:
    """Appends the ray's kept samples to the `count` rows of `kept`, and returns the new count."""
    samples, second = edges.shape[1] - 1, scratch.shape[1]
    for i in range(samples):
        scratch[0, i] = min(density[i] * (edges[ray, i + 1] - edges[ray, i]), float32(MAX_THICKNESS))
    if opaque_end:
        scratch[0, samples - 1] = MAX_THICKNESS
    for i in range(0, samples, LANES):
        store(scratch, second + i, exp(0.0 - load(scratch, i, LANES)))
    light, row = float32(1), uintp(count)
    for i in range(samples):
        kept[row, _SAMPLE] = i
        row += uintp(light * (float32(1) - scratch[1, i]) > cutoff)
        light *= scratch[1, i]
    light = float32(1)
    for j in range(uintp(count), row):
        i = uintp(kept[j, _SAMPLE])
        start, end = edges[ray, i], edges[ray, i + uintp(1)]
        kept[j, _WEIGHT] = light * (float32(1) - scratch[1, i])
        light *= scratch[1, i]
        kept[j, _MIDDLE], kept[j, _STEP], kept[j, _LIGHT_AFTER] = (start + end) / float32(2), end - start, light
        kept[j, _THICKNESS] = scratch[0, i] if scratch[0, i] < MAX_THICKNESS else float32(0)
    return intp(row)


@inline
def _new_lists(samples: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    own_density, scratch = np.zeros(samples + LANES, np.float32), np.zeros((2, samples + 1 + LANES), np.float32)
    return own_density, scratch, np.zeros((_TILE_SAMPLES + samples + 1, 6), np.float32)


@serial
def _render_rays(
    first: int, last: int, k: int, rays: Rays, decoders: Decoders, rendered: np.ndarray, density: np.ndarray
) -> None:
    features, ray_features, edges, cutoffs, opaque_end = rays
    samples, layers = density.shape[2], layers_of(decoders, k)
    tile = new_tile(_TILE_SAMPLES + samples, layers)
    inputs, geometry, colour_input, colour = tile.features, tile.geometry, tile.colour_input, tile.colour
    own_density, scratch, kept = _new_lists(samples)
    owners, count = np.zeros(len(kept), np.intp), 0
    rendered[k, first:last] = 0
    for ray in range(first, last):
        if cutoffs[k, ray] >= 1:
            density[k, ray] = 0
        else:
            for i in range(samples):
                read_features(features, ray * samples + i, inputs, i)
            run_density(layers, tile, samples)
            for i in range(samples):
                own_density[i] = geometry[i, 0]
            for i in range(0, samples, LANES):
                store(own_density, i, exp(minimum(load(own_density, i, LANES) + LOG_DENSITY_BIAS, MAX_LOG_DENSITY)))
            for i in range(samples):
                density[k, ray, i] = own_density[i]
            start, count = count, _list_kept(own_density, edges, ray, cutoffs[k, ray], opaque_end, scratch, kept, count)
            opacity = depth = spread = float32(0)
            for j in range(start, count):
                weight, middle = kept[j, _WEIGHT], kept[j, _MIDDLE]
                spread += weight * (float32(2) * (middle * opacity - depth) + weight * kept[j, _STEP] * float32(1 / 3))
                opacity, depth, owners[j] = opacity + weight, depth + weight * middle, ray
                join_colour_input(geometry, intp(kept[j, _SAMPLE]), ray_features, ray, colour_input, j)
            rendered[k, ray, OPACITY], rendered[k, ray, DEPTH], rendered[k, ray, SPREAD] = opacity, depth, spread
        if count >= _TILE_SAMPLES or ray == last - 1:
            run_colour(layers, tile, count)
            for j in range(count):
                for channel in range(3):
                    rendered[k, uintp(owners[j]), channel] += kept[j, _WEIGHT] * colour[j, channel]
            count = 0


@kernel
def render(
    threads: int,
    features: np.ndarray,
    ray_features: np.ndarray,
    edges: np.ndarray,
    cutoffs: np.ndarray,
    decoders: Decoders,
    opaque_end: bool,
    rendered: np.ndarray,
    density: np.ndarray,
) -> None:
    for part in prange(threads):
        first, last = share(len(edges), intp(part), threads)
        for k in range(len(cutoffs)):
            rays = Rays(features, ray_features, edges, cutoffs, opaque_end)
            _render_rays(first, last, k, rays, decoders, rendered, density)


@inline
def _composite_backward(
    kept: np.ndarray,
    start: int,
    end: int,
    upstream: np.ndarray,
    ray: int,
    colour: np.ndarray,
    d_log_density: np.ndarray,
) -> None:
    """For one ray's rows: replaces `colour` by the gradient of its logits, and fills `d_log_density`."""
    opacity = depth = float32(0)
    for j in range(start, end):
        opacity, depth = opacity + kept[j, _WEIGHT], depth + kept[j, _WEIGHT] * kept[j, _MIDDLE]
    opacity_behind = depth_behind = d_behind = float32(0)
    for j in range(end - 1, start - 1, -1):
        weight, middle = kept[j, _WEIGHT], kept[j, _MIDDLE]
        distance = middle * (opacity - float32(2) * opacity_behind) - (depth - float32(2) * depth_behind)
        d_weight = upstream[ray, OPACITY] + upstream[ray, DEPTH] * middle
        d_weight += upstream[ray, SPREAD] * float32(2) * (distance + weight * kept[j, _STEP] * float32(1 / 3))
        for channel in range(3):
            value = colour[j, channel]
            d_weight += upstream[ray, channel] * value
            colour[j, channel] = upstream[ray, channel] * weight * value * (float32(1) - value)
        d_log_density[j] = kept[j, _THICKNESS] * (kept[j, _LIGHT_AFTER] * d_weight - d_behind)
        opacity_behind, depth_behind = opacity_behind + weight, depth_behind + weight * middle
        d_behind += weight * d_weight


@serial
def _differentiate_rays(
    first: int,
    last: int,
    k: int,
    rays: Rays,
    decoders: Decoders,
    density: np.ndarray,
    upstream: np.ndarray,  # [R, CHANNELS]
    d_features: np.ndarray,
    d_ray_features: np.ndarray,
    gradients: Layers,
) -> None:
    features, ray_features, edges, cutoffs, opaque_end = rays
    samples, layers, transposed = density.shape[2], layers_of(decoders, k), transposed_layers_of(decoders, k)
    tile = new_tile(_TILE_SAMPLES + samples, layers)
    inputs, geometry, colour_input, colour = tile.features, tile.geometry, tile.colour_input, tile.colour
    own_density, scratch, kept = _new_lists(samples)
    owners, d_log_density, count = np.zeros(len(kept), np.intp), np.zeros(len(kept), np.float32), 0
    levels, points, _ = features.shape
    for ray in range(first, last):
        for i in range(samples):
            own_density[i] = density[k, ray, i]
        start, count = count, _list_kept(own_density, edges, ray, cutoffs[k, ray], opaque_end, scratch, kept, count)
        for j in range(start, count):
            owners[j] = ray
            read_features(features, ray * samples + intp(kept[j, _SAMPLE]), inputs, j)
        if count < _TILE_SAMPLES and ray < last - 1:
            continue

        run_density(layers, tile, count)
        for j in range(count):
            join_colour_input(geometry, j, ray_features, owners[j], colour_input, j)
        run_colour(layers, tile, count)
        start = 0
        for end in range(1, count + 1):
            if end == count or owners[end] != owners[start]:
                _composite_backward(kept, start, end, upstream, owners[start], colour, d_log_density)
                start = end
        run_colour_backward(transposed, tile, count, gradients)
        for j in range(count):
            store(geometry, j * GEOMETRY, load(colour_input, j * colour_input.shape[1], GEOMETRY))
            geometry[j, 0] += d_log_density[j]
            for i in range(d_ray_features.shape[1] if len(d_ray_features) else 0):
                d_ray_features[owners[j], i] += colour_input[j, GEOMETRY + i]
        run_density_backward(transposed, tile, count, gradients)
        for j in range(count):
            for level in range(levels):
                at = (level * points + owners[j] * samples + intp(kept[j, _SAMPLE])) * FEATURES
                store(
                    d_features,
                    at,
                    load(d_features, at, FEATURES) + load(inputs, (j * levels + level) * FEATURES, FEATURES),
                )
        count = 0


@serial
def _differentiate_part(
    first: int,
    last: int,
    rays: Rays,
    decoders: Decoders,
    density: np.ndarray,
    d_rendered: np.ndarray,
    d_features: np.ndarray,
    d_ray_features: np.ndarray,
    sums: np.ndarray,  # [K, layers, rows, columns], out, with room for the largest layer
) -> None:
    for k in range(len(density)):
        gradients = layers_of(decoders, k)
        for gradient in gradients:
            gradient[:] = 0
        _differentiate_rays(
            first, last, k, rays, decoders, density, d_rendered[k], d_features, d_ray_features, gradients
        )
        for layer, gradient in enumerate(gradients):
            for i, j in np.ndindex(gradient.shape):
                sums[k, layer, i, j] = gradient[i, j]


@kernel
def _differentiate(
    threads: int,
    features: np.ndarray,
    ray_features: np.ndarray,
    edges: np.ndarray,
    cutoffs: np.ndarray,
    decoders: Decoders,
    opaque_end: bool,
    density: np.ndarray,
    d_rendered: np.ndarray,
    d_features: np.ndarray,
    d_ray_features: np.ndarray,
    partial_sums: np.ndarray,
) -> None:
    for part in prange(threads):
        first, last = share(len(edges), intp(part), threads)
        rays = Rays(features, ray_features, edges, cutoffs, opaque_end)
        _differentiate_part(
            first, last, rays, decoders, density, d_rendered, d_features, d_ray_features, partial_sums[part]
        )


def render_gradients(threads: int, *arguments: Any) -> None:
    """Each thread sums its own gradients of the decoders, so nothing races."""
    *others, d_decoders = arguments
    _, inputs, width = d_decoders.density_in.shape
    rows = max(inputs, width, d_decoders.colour_in.shape[1])
    partial_sums = np.zeros((threads, len(d_decoders.density_in), len(d_decoders), rows, width), np.float32)
    _differentiate(threads, *others, partial_sums)
    for gradient, sums in zip(d_decoders, partial_sums.sum(0).swapaxes(0, 1), strict=True):
        gradient += sums[:, : gradient.shape[1], : gradient.shape[2]]
