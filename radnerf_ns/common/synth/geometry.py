"""Rays against solids. Vectors are float32 [3,N], so that loops over rays use vector instructions."""

from typing import Any

import numpy as np
from numba import njit

from radnerf_ns.common.cpu.caching import cached_njit

Point = tuple[Any, Any, Any]  # x, y and z as doubles, which stay in registers

BUNDLE = 1024  # neighbouring rays that share a shortlist of solids
PACKET = 64  # neighbouring rays that skip a solid together
MISS = 1e30  # finite, so that fast maths may compare it


@cached_njit(nogil=True, error_model="numpy")
def cast(
    solids: np.ndarray, origins: np.ndarray, directions: np.ndarray, limits: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each unit ray's first hit: distance [N], index of the solid [N] and normal [3,N]; or inf, -1 and 0.

    With `limits` [N] these are shadow rays, which ignore hits beyond their limit and get no normal.
    """
    count = origins.shape[1]
    distances = np.full(count, MISS, np.float32) if limits is None else limits.copy()
    indices = np.full(count, -1, np.int32)
    boxes, beam = _boxes(solids), np.empty((3, 4), np.float32)
    entries = np.empty(len(solids), np.float32)
    for first in range(0, count, BUNDLE):
        last = min(first + BUNDLE, count)
        _fit_beam(beam, origins, directions, first, last)
        for index in range(len(solids)):
            entries[index] = _entry(beam, boxes, index)
        shortlist = np.flatnonzero(entries < _farthest(distances, first, last))
        shortlist = shortlist[np.argsort(entries[shortlist])]  # near solids hide far ones
        for start in range(first, last, PACKET):
            stop = min(start + PACKET, last)
            _fit_beam(beam, origins, directions, start, stop)
            farthest = _farthest(distances, start, stop)
            for index in shortlist:  # type: ignore[assignment]  # to numba a NumPy integer is an int
                if entries[index] >= farthest:
                    break
                if _entry(beam, boxes, index) < farthest and _passes(solids[index], origins, directions, start, stop):
                    _intersect(solids[index], index, origins, directions, start, stop, distances, indices)
                    farthest = _farthest(distances, start, stop)
    normals = np.zeros((3, count), np.float32)
    for i in range(count):
        if indices[i] < 0:
            distances[i] = np.inf
        elif limits is None:
            normals[0, i], normals[1, i], normals[2, i] = _normal(solids[indices[i]], origins, directions, i)
    return distances, indices, normals


@cached_njit(nogil=True, error_model="numpy", fastmath=True)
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


@njit(error_model="numpy")
def _boxes(solids: np.ndarray) -> np.ndarray:
    """The lowest and highest x, y and z [2,3,S] of each solid."""
    boxes = np.empty((2, 3, len(solids)), np.float32)
    for index, solid in enumerate(solids):
        for k in range(3):
            reach = 1e-4  # covers rounding
            for j in range(3):
                reach += abs(solid["axes"][j, k]) * solid["half_size"][j]
            boxes[0, k, index], boxes[1, k, index] = solid["centre"][k] - reach, solid["centre"][k] + reach
    return boxes


@njit(error_model="numpy", fastmath=True)
def _fit_beam(beam: np.ndarray, origins: np.ndarray, directions: np.ndarray, start: int, stop: int) -> None:
    """For each axis: the rays' least and greatest origin, then 1 over their least and greatest direction."""
    for k in range(3):
        low, high, slow, fast = origins[k, start], origins[k, start], directions[k, start], directions[k, start]
        for i in range(np.uint64(start), np.uint64(stop)):  # unsigned indices vectorise
            low, high = min(low, origins[k, i]), max(high, origins[k, i])
            slow, fast = min(slow, directions[k, i]), max(fast, directions[k, i])
        beam[k, 0], beam[k, 1] = low, high
        beam[k, 2] = 1 / (slow if abs(slow) > 1e-9 else -1e-9)
        beam[k, 3] = 1 / (fast if abs(fast) > 1e-9 else 1e-9)


@njit(error_model="numpy", fastmath=True, inline="always")
def _entry(beam: np.ndarray, boxes: np.ndarray, index: int) -> np.float32:
    """A distance before which no ray of the beam is in a solid's box."""
    enter, leave = np.float32(0), np.float32(MISS)
    for k in range(3):
        # The beam's low edge must be below the box's top, and its high edge above the box's bottom.
        top, bottom = (boxes[1, k, index] - beam[k, 0]) * beam[k, 2], (boxes[0, k, index] - beam[k, 1]) * beam[k, 3]
        enter, leave = (max(enter, top), leave) if beam[k, 2] < 0 else (enter, min(leave, top))
        enter, leave = (max(enter, bottom), leave) if beam[k, 3] > 0 else (enter, min(leave, bottom))
    return enter if enter <= leave else np.float32(MISS)


@njit(fastmath=True)
def _farthest(distances: np.ndarray, start: int, stop: int) -> np.float32:
    bits, farthest = distances.view(np.int32), np.int32(0)  # ordered alike, and the integer maximum vectorises
    for i in range(np.uint64(start), np.uint64(stop)):
        farthest = max(farthest, bits[i])
    return np.int32(farthest).view(np.float32)


@njit(fastmath=True)
def _passes(solid: Any, origins: np.ndarray, directions: np.ndarray, start: int, stop: int) -> bool:
    """Whether any of the rays meets the ball round the solid."""
    centre, near = solid["centre"], 0
    for i in range(np.uint64(start), np.uint64(stop)):
        x, y, z = centre[0] - origins[0, i], centre[1] - origins[1, i], centre[2] - origins[2, i]
        ahead = max(x * directions[0, i] + y * directions[1, i] + z * directions[2, i], np.float32(0))
        x, y, z = x - ahead * directions[0, i], y - ahead * directions[1, i], z - ahead * directions[2, i]
        near |= x * x + y * y + z * z < solid["bound"] * solid["bound"]
    return near > 0


@njit(error_model="numpy", fastmath={"contract"})
def _intersect(
    solid: Any,
    index: int,
    origins: np.ndarray,
    directions: np.ndarray,
    start: int,
    stop: int,
    distances: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Record the solid for each ray that hits it before anything else so far."""
    frame, is_box = _frame(solid), solid["is_box"]
    parabola = solid["parabola"][0], solid["parabola"][1], solid["parabola"][2]
    for i in range(np.uint64(start), np.uint64(stop)):
        o, d = _to_unit(frame, origins, directions, i)
        t = np.float32(_hit_box(o, d)[0] if is_box else _hit_revolved(o, d, parabola)[0])
        indices[i] = index if t < distances[i] else indices[i]
        distances[i] = min(t, distances[i])


@njit(error_model="numpy", inline="always")
def _normal(solid: Any, origins: np.ndarray, directions: np.ndarray, i: int) -> Point:
    frame = _frame(solid)
    o, d = _to_unit(frame, origins, directions, i)
    parabola = solid["parabola"][0], solid["parabola"][1], solid["parabola"][2]
    u, v, w = _hit_box(o, d)[1] if solid["is_box"] else _hit_revolved(o, d, parabola)[1]
    _, a, b, c = frame
    x, y, z = u * a[0] + v * b[0] + w * c[0], u * a[1] + v * b[1] + w * c[1], u * a[2] + v * b[2] + w * c[2]
    scale = 1 / np.sqrt(x * x + y * y + z * z + 1e-30)  # a cone's tip has no normal
    return scale * x, scale * y, scale * z


@njit(error_model="numpy", fastmath={"contract", "arcp"})
def _frame(solid: Any) -> tuple[Point, Point, Point, Point]:
    """The solid's centre, and the rows of the map to where it spans [-1,1]."""
    centre, axes, size = solid["centre"], solid["axes"], solid["half_size"]
    u, v, w = 1 / np.float64(size[0]), 1 / np.float64(size[1]), 1 / np.float64(size[2])
    return (
        (np.float64(centre[0]), np.float64(centre[1]), np.float64(centre[2])),
        (u * axes[0, 0], u * axes[0, 1], u * axes[0, 2]),
        (v * axes[1, 0], v * axes[1, 1], v * axes[1, 2]),
        (w * axes[2, 0], w * axes[2, 1], w * axes[2, 2]),
    )


@njit(inline="always")
def _to_unit(frame: Any, origins: np.ndarray, directions: np.ndarray, i: int) -> tuple[Point, Point]:
    """Ray `i` in a solid's frame. Doubles, since the quadratic cancels for far rays."""
    centre, a, b, c = frame
    o = origins[0, i] - centre[0], origins[1, i] - centre[1], origins[2, i] - centre[2]
    d = directions[0, i], directions[1, i], directions[2, i]
    return (_dot(a, o), _dot(b, o), _dot(c, o)), (_dot(a, d), _dot(b, d), _dot(c, d))


@njit(fastmath={"contract"})
def _dot(a: Point, b: Point) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


# The two hits are inlined and free of branches, so that the loop over rays vectorises.
@njit(inline="always")
def _hit_box(o: Point, d: Point) -> tuple[float, Point]:
    (x, x_out), (y, y_out), (z, z_out) = _slab(o[0], d[0]), _slab(o[1], d[1]), _slab(o[2], d[2])
    enter, leave = max(x, y, z), min(x_out, y_out, z_out)
    t = enter if (enter > 0) & (enter < leave) else np.inf
    return t, (-d[0] * (x == enter), -d[1] * (y == enter), -d[2] * (z == enter))


@njit(error_model="numpy")
def _slab(o: float, d: float) -> tuple[float, float]:
    """Where a ray enters and leaves [-1,1] along one axis."""
    inverse = 1 / (d + 1e-30)  # finite for a ray along the slab
    return -o * inverse - abs(inverse), -o * inverse + abs(inverse)


@njit(inline="always")
def _hit_revolved(o: Point, d: Point, parabola: Point) -> tuple[float, Point]:
    a, b, c = parabola
    cap = -1.0 if d[2] > 0 else 1.0
    t = _slab(o[2], d[2])[0]
    on_cap = (t > 0) & ((o[0] + t * d[0]) ** 2 + (o[1] + t * d[1]) ** 2 < a + b * cap + c)
    nearest = t if on_cap else np.inf
    # The side is q t^2 + 2 l t + k = 0. This form of the entering root stays finite as q goes to 0.
    quadratic = d[0] ** 2 + d[1] ** 2 - a * d[2] ** 2
    linear = o[0] * d[0] + o[1] * d[1] - (a * o[2] + b / 2) * d[2]
    constant = o[0] ** 2 + o[1] ** 2 - (a * o[2] + b) * o[2] - c
    t = constant / (np.sqrt(linear**2 - quadratic * constant) - linear)
    z = o[2] + t * d[2]
    on_side = (t > 0) & (t < nearest) & (abs(z) <= 1)
    return (t, (o[0] + t * d[0], o[1] + t * d[1], -(a * z + b / 2))) if on_side else (nearest, (0.0, 0.0, cap))
