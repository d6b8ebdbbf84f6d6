"""Bilinear samples of maps [V, H, W, C], a vector of channels at a time. A gradient's threads each take whole views."""

from typing import Any

import numpy as np

from radnerf_ns.common.cpu.jit import inline, kernel, own_share
from radnerf_ns.common.cpu.pool import Thread
from radnerf_ns.common.cpu.simd import LANES, load, maximum, store, zeros

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)


@inline
def _axis(coordinate: float, size: int, align_corners: bool) -> tuple[int, int, Any, Any]:
    """The two pixels beside a grid coordinate, and their weights."""
    last = np.float32(size - 1)
    at = (coordinate + _ONE) * _HALF * last if align_corners else (coordinate + _ONE) * _HALF * (last + _ONE) - _HALF
    at = at if at > -_ONE else -_ONE  # written so that NaN is clamped too
    at = at if at < last + _ONE else last + _ONE
    floor = np.floor(at)
    low, weight = int(floor), at - floor
    low_weight = _ZERO if align_corners and not 0 <= low < size else _ONE - weight
    high_weight = _ZERO if align_corners and low + 1 >= size else weight
    return min(max(low, 0), size - 1), min(low + 1, size - 1), low_weight, high_weight


@inline
def _corners(maps: np.ndarray, grid: np.ndarray, view: int, point: int, align_corners: bool) -> Any:
    """Four offsets into `maps.flat`, and their weights."""
    _, height, width, channels = maps.shape
    left, right, left_weight, right_weight = _axis(grid[view, 0, point], width, align_corners)
    top, bottom, top_weight, bottom_weight = _axis(grid[view, 1, point], height, align_corners)
    top, bottom = (view * height + top) * width, (view * height + bottom) * width
    return (
        ((top + left) * channels, (top + right) * channels, (bottom + left) * channels, (bottom + right) * channels),
        (
            top_weight * left_weight,
            top_weight * right_weight,
            bottom_weight * left_weight,
            bottom_weight * right_weight,
        ),
    )


@inline
def _sample(maps: np.ndarray, corners: Any, channel: int) -> Any:
    offsets, weights = corners
    top = weights[0] * load(maps, offsets[0] + channel, LANES) + weights[1] * load(maps, offsets[1] + channel, LANES)
    return (
        top
        + weights[2] * load(maps, offsets[2] + channel, LANES)
        + weights[3] * load(maps, offsets[3] + channel, LANES)
    )


@inline
def _scatter(maps: np.ndarray, corners: Any, channel: int, value: Any) -> None:
    offsets, weights = corners
    for corner in range(4):
        at = offsets[corner] + channel
        store(maps, at, load(maps, at, LANES) + weights[corner] * value)


@kernel
def lookup(thread: Thread, maps: np.ndarray, grid: np.ndarray, align_corners: bool, samples: np.ndarray) -> None:
    views, points, channels = samples.shape
    for view in range(views):
        for point in range(*own_share(points, thread)):
            corners = _corners(maps, grid, view, point, align_corners)
            for channel in range(0, channels, LANES):
                store(samples, (view * points + point) * channels + channel, _sample(maps, corners, channel))


@kernel
def lookup_gradient(
    thread: Thread, gradient: np.ndarray, grid: np.ndarray, align_corners: bool, upstream: np.ndarray
) -> None:
    views, points, channels = upstream.shape
    for view in range(*own_share(views, thread)):
        for point in range(points):
            corners = _corners(gradient, grid, view, point, align_corners)
            for channel in range(0, channels, LANES):
                _scatter(
                    gradient, corners, channel, load(upstream, (view * points + point) * channels + channel, LANES)
                )


@kernel
def moments(
    thread: Thread, maps: np.ndarray, grid: np.ndarray, weights: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> None:
    points, channels = mean.shape
    for point in range(*own_share(points, thread)):
        for channel in range(0, channels, LANES):
            total, squares = zeros(LANES), zeros(LANES)
            for view in range(len(maps)):
                if weights[view, point] > 0:
                    sample = _sample(maps, _corners(maps, grid, view, point, False), channel)
                    total += weights[view, point] * sample
                    squares += weights[view, point] * sample * sample
            store(mean, point * channels + channel, total)
            store(variance, point * channels + channel, maximum(squares - total * total, 0.0))


@kernel
def variance_gradient(
    thread: Thread,
    maps: np.ndarray,
    grid: np.ndarray,
    weights: np.ndarray,
    mean: np.ndarray,
    upstream: np.ndarray,
    gradient: np.ndarray,
) -> None:
    points, channels = mean.shape
    for view in range(*own_share(len(maps), thread)):
        for point in range(points):
            if weights[view, point] > 0:
                corners = _corners(maps, grid, view, point, False)
                for channel in range(0, channels, LANES):
                    at = point * channels + channel
                    deviation = _sample(maps, corners, channel) - load(mean, at, LANES)
                    _scatter(
                        gradient, corners, channel, deviation * load(upstream, at, LANES) * (2 * weights[view, point])
                    )
