"""Rays against solids. Vectors are float32 [3,N], so that loops over rays use vector instructions."""

from typing import Any

import numpy as np
from numba import njit

Point = tuple[Any, Any, Any]  # x, y and z as doubles, which stay in registers

PACKET = 128  # neighbouring rays that skip a solid together


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
def cast(solids: np.ndarray, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each unit ray's first hit: distance [N], index of the solid [N] and normal [3,N]; or inf, -1 and 0."""
    count = origins.shape[1]
    distances = np.full(count, np.inf, np.float32)
    indices = np.full(count, -1, np.int32)
    normals = np.zeros((3, count), np.float32)
    for start in range(0, count, PACKET):
        packet = range(np.uint64(start), np.uint64(min(start + PACKET, count)))  # unsigned indices vectorise
        for index in range(len(solids)):
            solid = solids[index]
            centre, axes, size = solid["centre"], solid["axes"], solid["half_size"]
            near = 0
            for i in packet:
                x, y, z = centre[0] - origins[0, i], centre[1] - origins[1, i], centre[2] - origins[2, i]
                ahead = max(x * directions[0, i] + y * directions[1, i] + z * directions[2, i], np.float32(0))
                near |= x * x + y * y + z * z - ahead * ahead < solid["bound"] * solid["bound"]
            if not near:
                continue
            for i in packet:
                o = _to_unit(
                    axes, size, origins[0, i] - centre[0], origins[1, i] - centre[1], origins[2, i] - centre[2]
                )
                d = _to_unit(axes, size, directions[0, i], directions[1, i], directions[2, i])
                t, (x, y, z) = _hit_box(o, d) if solid["is_box"] else _hit_revolved(o, d, solid["parabola"])
                if t < distances[i]:
                    distances[i], indices[i] = t, index
                    x, y, z = x / size[0], y / size[1], z / size[2]
                    scale = 1 / np.sqrt(x * x + y * y + z * z + 1e-30)  # a cone's tip has no normal
                    for k in range(3):
                        normals[k, i] = scale * (x * axes[0, k] + y * axes[1, k] + z * axes[2, k])
    return distances, indices, normals


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def openness(solids: np.ndarray, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Roughly the share [N] of the sky that each point sees, taking every solid for a ball."""
    share = np.ones(points.shape[1], np.float32)
    for solid in solids:
        centre, size = solid["centre"], solid["half_size"]
        area = np.float32(min(size[0] * size[1], size[1] * size[2], size[0] * size[2]))
        for i in range(len(share)):
            x, y, z = centre[0] - points[0, i], centre[1] - points[1, i], centre[2] - points[2, i]
            facing = max(x * normals[0, i] + y * normals[1, i] + z * normals[2, i], np.float32(0))
            squared = max(x * x + y * y + z * z, area)
            share[i] *= np.float32(1) - np.float32(0.9) * area * facing / (squared * np.sqrt(squared))
    return share


@njit(error_model="numpy", fastmath={"contract", "arcp"})
def _to_unit(axes: np.ndarray, size: np.ndarray, x: float, y: float, z: float) -> Point:
    """A vector in the frame where the solid spans [-1,1]. Doubles, since the quadratic cancels for far rays."""
    return (
        np.float64((axes[0, 0] * x + axes[0, 1] * y + axes[0, 2] * z) / size[0]),
        np.float64((axes[1, 0] * x + axes[1, 1] * y + axes[1, 2] * z) / size[1]),
        np.float64((axes[2, 0] * x + axes[2, 1] * y + axes[2, 2] * z) / size[2]),
    )


@njit(error_model="numpy")
def _hit_box(o: Point, d: Point) -> tuple[float, Point]:
    enter, leave, face = 0.0, np.inf, -1
    for k in range(3):
        middle, half = -o[k] / d[k], abs(1 / d[k])
        if d[k] == 0 and abs(o[k]) > 1:
            leave = 0.0
        if middle - half > enter:
            enter, face = middle - half, k
        if middle + half < leave:
            leave = middle + half
    return enter if 0 < enter < leave else np.inf, (-d[0] * (face == 0), -d[1] * (face == 1), -d[2] * (face == 2))


@njit(error_model="numpy", fastmath={"contract"})
def _hit_revolved(o: Point, d: Point, parabola: np.ndarray) -> tuple[float, Point]:
    a, b, c = parabola[0], parabola[1], parabola[2]
    cap = -np.sign(d[2])
    t = (cap - o[2]) / d[2]
    on_cap = t > 0 and (o[0] + t * d[0]) ** 2 + (o[1] + t * d[1]) ** 2 < a + b * cap + c
    nearest = t if on_cap else np.inf
    # The side is q t^2 + 2 l t + k = 0. This form of the entering root stays finite as q goes to 0.
    quadratic = d[0] ** 2 + d[1] ** 2 - a * d[2] ** 2
    linear = o[0] * d[0] + o[1] * d[1] - (a * o[2] + b / 2) * d[2]
    constant = o[0] ** 2 + o[1] ** 2 - (a * o[2] + b) * o[2] - c
    t = constant / (np.sqrt(linear**2 - quadratic * constant) - linear)
    z = o[2] + t * d[2]
    if 0 < t < nearest and abs(z) <= 1:
        return t, (o[0] + t * d[0], o[1] + t * d[1], -(a * z + b / 2))
    return nearest, (0.0, 0.0, cap)
