"""Solid textures. A footprint is the width that one sample covers: finer detail is faded out, as a lens would."""

from enum import IntEnum

import numpy as np
from numba import njit

from radnerf_ns.common.cpu.caching import cached_njit

FINEST_DETAIL = 0.001  # metres
OCTAVE_RATIO = 2.7
_LATTICE = np.random.default_rng(0).uniform(-1, 1, 2**13)


class Pattern(IntEnum):
    MOTTLE = 0
    MARBLE = 1
    WOOD = 2
    STRIPES = 3
    CHECKS = 4
    SPOTS = 5
    PAVING = 6
    PATCHES = 7
    VEINS = 8


@cached_njit(nogil=True, error_model="numpy", fastmath=True)
def albedo(solids: np.ndarray, indices: np.ndarray, points: np.ndarray, footprints: np.ndarray) -> np.ndarray:
    """Colours [3,N] at `points` [3,N] of the solids `indices` [N]."""
    colours = np.empty_like(points)
    for i, index in enumerate(indices):
        solid = solids[index]
        centre, axes, scale = solid["centre"], solid["axes"], 1 / solid["period"]
        u, v, w = points[0, i] - centre[0], points[1, i] - centre[1], points[2, i] - centre[2]
        x = scale * (axes[0, 0] * u + axes[0, 1] * v + axes[0, 2] * w)
        y = scale * (axes[1, 0] * u + axes[1, 1] * v + axes[1, 2] * w)
        z = scale * (axes[2, 0] * u + axes[2, 1] * v + axes[2, 2] * w)
        footprint = scale * max(footprints[i], FINEST_DETAIL)
        coarse, fine = _fractal(x + 7.3 * index, y, z, footprint)
        mix, shade = _pattern(solid["pattern"], x, y, z, coarse)
        mix = _lerp(mix, 0.5, _ramp(2 * footprint - 0.7))
        shade *= max(0.1, 1 + solid["grain"] * fine)
        stain = _noise(0.7 * y + 3.1 * index, 0.7 * z, 0.7 * x)
        for k in range(3):
            colour = _lerp(solid["colours"][0, k], solid["colours"][1, k], mix)
            colours[k, i] = shade * colour * (1 + stain * solid["tint"][k])
    return colours


@cached_njit(nogil=True, error_model="numpy", fastmath=True)
def cloud_cover(directions: np.ndarray) -> np.ndarray:
    """Cover [N] in [0,1] along unit `directions` [3,N]."""
    cover = np.empty_like(directions[0])
    for i in range(len(cover)):
        scale = 2 / (abs(directions[2, i]) + 0.25)  # a layer overhead, which recedes towards the horizon
        cover[i] = _ramp(1.6 * _fractal(scale * directions[0, i], scale * directions[1, i], 0.5, 0.02)[0])
    return cover


@njit(fastmath=True)
def _pattern(pattern: int, x: float, y: float, z: float, noise: float) -> tuple[float, float]:
    """The share of the second colour, and a brightness."""
    if pattern == Pattern.MARBLE:
        return _ramp(1 - 3 * abs(np.sin(x + y + z + 3 * noise))), 1.0
    if pattern == Pattern.WOOD:
        return _ramp(2 * _from_middle(6 * y + 2 * _noise(0.5 * x, 2 * y, 0.5 * z) + 0.2 * noise)), 1.0
    if pattern == Pattern.STRIPES:
        return _ramp(30 * (_from_middle(z + 0.06 * noise) - 0.25) + 0.5), 1.0
    if pattern == Pattern.CHECKS:
        return float(int(np.floor(x) + np.floor(y) + np.floor(z)) & 1), 1.0
    if pattern == Pattern.SPOTS:
        return _ramp(12 * (_noise(2 * x, 2 * y, 2 * z) - 0.15)), 1.0
    if pattern == Pattern.PAVING:
        row = np.floor(1.5 * y)
        along = x + 0.5 * row
        joint = 0.5 - max(_from_middle(along), _from_middle(1.5 * y)) + 0.015 * noise
        return _ramp(0.5 + 0.5 * _noise(np.floor(along), row, 0.0) + 0.3 * noise), 0.3 + 0.7 * _ramp(40 * joint - 0.6)
    if pattern == Pattern.PATCHES:  # rectangles of two sizes, like print or packaging
        large = _noise(np.floor(x), np.floor(1.3 * y), np.floor(0.8 * z))
        small = _noise(np.floor(3.7 * x), np.floor(2.9 * y), np.floor(4.3 * z))
        return _ramp(0.5 + large), 0.4 if small > 0.5 else 1.0
    if pattern == Pattern.VEINS:
        return _ramp(2 - 14 * abs(noise)), 1.0
    return _ramp(0.5 + 0.8 * noise), 1.0


@njit(error_model="numpy", fastmath=True)
def _fractal(x: float, y: float, z: float, footprint: float) -> tuple[float, float]:
    """Two sums of the same octaves of noise: one led by the coarse octaves, and one where the fine count as much."""
    coarse, fine, weight = 0.0, 0.0, 1.0
    while footprint < 1:
        octave = _noise(x, y, z) * _ramp(2 - 2 * footprint)
        coarse += weight * octave
        fine += (1 - 0.7 * weight) * octave
        weight *= 0.5
        footprint *= OCTAVE_RATIO
        # Turning each octave hides the lattice.
        x, y, z = OCTAVE_RATIO * (0.8 * y + 0.6 * z), OCTAVE_RATIO * x + 0.37, OCTAVE_RATIO * (0.8 * z - 0.6 * y)
    return coarse, fine


@njit(fastmath=True)
def _noise(x: float, y: float, z: float) -> float:
    """Smooth value noise in [-1,1], with features one unit wide."""
    i, j, k = np.floor(x), np.floor(y), np.floor(z)
    u, v, w = _ease(x - i), _ease(y - j), _ease(z - k)
    cell = int(i + 157 * j + 2311 * k)
    low = _lerp(_edge(cell, u), _edge(cell + 157, u), v)
    return _lerp(low, _lerp(_edge(cell + 2311, u), _edge(cell + 157 + 2311, u), v), w)


@njit(fastmath=True)
def _edge(cell: int, u: float) -> float:
    return _lerp(_LATTICE[cell % len(_LATTICE)], _LATTICE[(cell + 1) % len(_LATTICE)], u)


@njit(fastmath=True)
def _lerp(a: float, b: float, t: float) -> float:
    return a + t * (b - a)


@njit(fastmath=True)
def _ease(t: float) -> float:
    return t * t * (3 - 2 * t)


@njit(fastmath=True)
def _ramp(t: float) -> float:
    return min(max(t, 0.0), 1.0)


@njit(fastmath=True)
def _from_middle(t: float) -> float:
    """Distance, up to 0.5, from the middle of the unit cell."""
    return abs(t - np.floor(t) - 0.5)
