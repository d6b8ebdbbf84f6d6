"""Casting rays and placing their samples."""

from typing import Any

import numpy as np
from numba import float32

from radnerf_ns.common.cpu.jit import inline, kernel, own_share
from radnerf_ns.common.cpu.pool import Thread
from radnerf_ns.common.cpu.simd import LANES, absolute, exp, iota, load, maximum, minimum, store, to_int


@kernel
def cast(
    thread: Thread,
    lattices: np.ndarray,
    lenses: np.ndarray,
    c2w: np.ndarray,
    views: np.ndarray,
    xy: np.ndarray,
    origins: np.ndarray,
    directions: np.ndarray,
) -> None:
    cells = lattices.shape[1] - 1
    first, last = own_share(len(views), thread)
    for ray in range(np.uintp(first), np.uintp(last)):  # unsigned, so that no index is checked for counting backwards
        view, lens = views[ray], lenses[views[ray]]
        x, y = min(max(int(xy[ray, 0] * cells), 0), cells - 1), min(max(int(xy[ray, 1] * cells), 0), cells - 1)
        right, down = xy[ray, 0] * cells - x, xy[ray, 1] * cells - y
        dx = dy = dz = 0.0
        for axis in range(3):
            top = lattices[lens, y, x, axis] * (1 - right) + lattices[lens, y, x + 1, axis] * right
            bottom = lattices[lens, y + 1, x, axis] * (1 - right) + lattices[lens, y + 1, x + 1, axis] * right
            local = top * (1 - down) + bottom * down
            dx, dy, dz = (
                dx + c2w[view, 0, axis] * local,
                dy + c2w[view, 1, axis] * local,
                dz + c2w[view, 2, axis] * local,
            )
            origins[ray, axis] = c2w[view, axis, 3]
        scale = 1 / np.sqrt(dx * dx + dy * dy + dz * dz)
        directions[ray, 0], directions[ray, 1], directions[ray, 2] = dx * scale, dy * scale, dz * scale


@inline
def _squeeze(x: float) -> float:
    norm = max(abs(x), 1.0)
    return x * (2 - 1 / norm) / norm


@inline
def _points_from_u(nearest: Any, stride: Any, u: Any) -> Any:
    """Contracted points of a ray that passes the centre at `nearest`, and moves by `stride` for a unit of u there."""
    norm = maximum(absolute(u), 1.0)
    along = u / (norm * (2.0 - norm))
    x, y, z = along * stride[0] + nearest[0], along * stride[1] + nearest[1], along * stride[2] + nearest[2]
    inverse = 1.0 / maximum(maximum(absolute(x), absolute(y)), maximum(absolute(z), 1.0))
    scale = (2.0 - inverse) * inverse * 0.25
    return x * scale + 0.5, y * scale + 0.5, z * scale + 0.5


@inline
def _cell(coordinate: Any, side: int) -> Any:
    return to_int(minimum(maximum(coordinate * side, 0.0), side - 1))


@kernel
def sample(
    thread: Thread,
    origins: np.ndarray,
    directions: np.ndarray,
    limits: np.ndarray,
    jitter: np.ndarray,
    grid: np.ndarray,
    probes: int,
    floor: float,
    edges: np.ndarray,
    points: np.ndarray,
) -> None:
    first, last = own_share(len(origins), thread)
    samples, side, densities = points.shape[1], len(grid), grid.reshape(-1)
    cells, passed = np.zeros(probes + LANES, np.int32), np.zeros(probes + 1 + LANES, np.float32)
    slots, probe_of_edge = np.zeros(probes + LANES, np.int32), np.zeros(samples + 2, np.int32)
    below, own_edges = np.zeros(probes + 1 + LANES, np.float32), np.zeros(samples + 1 + LANES, np.float32)
    located = np.zeros((3, samples + LANES), np.float32)
    for ray in range(first, last):
        ox, oy, oz = origins[ray, 0], origins[ray, 1], origins[ray, 2]
        dx, dy, dz = directions[ray, 0], directions[ray, 1], directions[ray, 2]
        middle = -(ox * dx + oy * dy + oz * dz)
        nearest = (ox + middle * dx, oy + middle * dy, oz + middle * dz)
        reach = max(np.sqrt(nearest[0] ** 2 + nearest[1] ** 2 + nearest[2] ** 2), float32(1))
        stride = (dx * reach, dy * reach, dz * reach)
        start = float32(_squeeze((limits[ray, 0] - middle) / reach))
        step = float32((_squeeze((limits[ray, 1] - middle) / reach) - start) / probes)

        for j in range(0, probes, LANES):
            x, y, z = _points_from_u(nearest, stride, (iota() + (j + 0.5)) * step + start)
            store(cells, j, (_cell(x, side) * side + _cell(y, side)) * side + _cell(z, side))
        density = float32(0)
        for j in range(probes):
            density += densities[np.uint32(cells[j])]
            passed[j + 1] = density
        # Rendering weights telescope: the mass below a probe is one minus the transmittance there.
        for j in range(0, probes + 1, LANES):
            store(below, j, 1.0 - exp(load(passed, j, LANES) * -step) + (iota() + j) * (floor / probes))

        # Each probe marks the first edge at or above it, and a running maximum fills the rest: no branch to mispredict.
        per_edge = below[probes] / float32(samples + 1)
        for j in range(0, probes, LANES):
            store(
                slots,
                j,
                to_int(minimum(maximum(load(below, j, LANES) / per_edge + (1 - jitter[ray]), 0.0), samples + 1)),
            )
        probe_of_edge[:] = 0
        for j in range(probes):
            probe_of_edge[np.uint32(slots[j])] = j
        probe = np.uint32(0)
        for i in range(samples + 1):
            probe = max(probe, np.uint32(probe_of_edge[i]))
            within = ((float32(i) + jitter[ray]) * per_edge - below[probe]) / (
                below[probe + np.uint32(1)] - below[probe]
            )
            own_edges[i] = edges[ray, i] = start + step * (float32(probe) + within)

        for i in range(0, samples, LANES):
            point = _points_from_u(nearest, stride, (load(own_edges, i, LANES) + load(own_edges, i + 1, LANES)) * 0.5)
            for axis in range(3):
                store(located, axis * located.shape[1] + i, point[axis])
        for i in range(samples):
            for axis in range(3):
                points[ray, i, axis] = located[axis, i]
