"""Casting rays and placing their samples."""

import triton
import triton.language as tl
from torch import Tensor

_BLOCK = 256


@triton.jit(do_not_specialize=["rays"])
def _cast(lattices, lenses, c2w, views, xy, origins, directions, rays, CELLS: tl.constexpr, BLOCK: tl.constexpr):
    ray = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)[:, None]
    axis = tl.arange(0, 4)[None, :]
    is_ray, is_value = ray < rays, (ray < rays) & (axis < 3)
    view = tl.load(views + ray, is_ray, 0)
    x, y = tl.load(xy + 2 * ray, is_ray, 0) * CELLS, tl.load(xy + 2 * ray + 1, is_ray, 0) * CELLS
    column, row = (
        tl.minimum(tl.maximum(x.to(tl.int32), 0), CELLS - 1),
        tl.minimum(tl.maximum(y.to(tl.int32), 0), CELLS - 1),
    )
    right, down = x - column, y - row
    corner = lattices + ((tl.load(lenses + view) * (CELLS + 1) + row) * (CELLS + 1) + column) * 3
    pose = c2w + view * 12 + axis * 4
    direction = tl.zeros((BLOCK, 4), tl.float32)
    for i in tl.static_range(3):
        top = tl.load(corner + i) * (1 - right) + tl.load(corner + 3 + i) * right
        below = corner + 3 * (CELLS + 1) + i
        bottom = tl.load(below) * (1 - right) + tl.load(below + 3) * right
        direction += tl.load(pose + i, is_value, 0) * (top * (1 - down) + bottom * down)
    tl.store(origins + ray * 3 + axis, tl.load(pose + 3, is_value), is_value)
    tl.store(directions + ray * 3 + axis, direction / tl.sqrt(tl.sum(direction * direction, 1))[:, None], is_value)


def cast(
    lattices: Tensor, lenses: Tensor, c2w: Tensor, views: Tensor, xy: Tensor, origins: Tensor, directions: Tensor
) -> None:
    _cast[(triton.cdiv(len(xy), _BLOCK),)](
        lattices, lenses, c2w, views, xy, origins, directions, len(xy), lattices.shape[1] - 1, _BLOCK
    )


@triton.jit
def _load_course(origins, directions, ray):
    """The t at which a ray passes the centre, its reach, the point there, and its motion for a unit of u."""
    ox, oy, oz = tl.load(origins + 3 * ray), tl.load(origins + 3 * ray + 1), tl.load(origins + 3 * ray + 2)
    dx, dy, dz = tl.load(directions + 3 * ray), tl.load(directions + 3 * ray + 1), tl.load(directions + 3 * ray + 2)
    middle = -(ox * dx + oy * dy + oz * dz)
    x, y, z = ox + middle * dx, oy + middle * dy, oz + middle * dz
    reach = tl.maximum(tl.sqrt(x * x + y * y + z * z), 1.0)
    return middle, reach, (x, y, z, dx * reach, dy * reach, dz * reach)


@triton.jit
def _squeeze(x):
    norm = tl.maximum(tl.abs(x), 1.0)
    return x * (2 - 1 / norm) / norm


@triton.jit
def _points_from_u(course, u):
    norm = tl.maximum(tl.abs(u), 1.0)
    along = u / (norm * (2 - norm))
    x, y, z = course[0] + along * course[3], course[1] + along * course[4], course[2] + along * course[5]
    inverse = 1 / tl.maximum(tl.maximum(tl.abs(x), tl.abs(y)), tl.maximum(tl.abs(z), 1.0))
    scale = (2 - inverse) * inverse * 0.25
    return x * scale + 0.5, y * scale + 0.5, z * scale + 0.5


@triton.jit
def _cell(coordinate, SIDE: tl.constexpr):
    return tl.minimum(tl.maximum((coordinate * SIDE).to(tl.int32), 0), SIDE - 1)


@triton.jit
def _place_edges(
    origins, directions, limits, jitter, grid, edges, floor,
    SIDE: tl.constexpr, SAMPLES: tl.constexpr, PROBES: tl.constexpr, LOG2_PROBES: tl.constexpr, EDGES: tl.constexpr,
):  # fmt: skip
    ray = tl.program_id(0).to(tl.int64)
    middle, reach, course = _load_course(origins, directions, ray)
    start = _squeeze((tl.load(limits + 2 * ray) - middle) / reach)
    step = (_squeeze((tl.load(limits + 2 * ray + 1) - middle) / reach) - start) / PROBES
    probe = tl.arange(0, 1 << LOG2_PROBES)
    x, y, z = _points_from_u(course, start + step * (probe + 0.5))
    density = tl.load(grid + (_cell(x, SIDE) * SIDE + _cell(y, SIDE)) * SIDE + _cell(z, SIDE), probe < PROBES, 0)
    # Rendering weights telescope: the mass up to a probe's end is one minus the transmittance there.
    above = 1 - tl.exp(-step * tl.cumsum(density, 0)) + tl.minimum(probe + 1, PROBES) * (floor / PROBES)

    edge = tl.arange(0, EDGES)
    mass = tl.max(above, 0)
    quantile = (edge + tl.load(jitter + ray)) / (SAMPLES + 1) * mass
    found, low, high = tl.zeros((EDGES,), tl.int32), tl.zeros((EDGES,), tl.float32), tl.full((EDGES,), mass, tl.float32)
    for bit in tl.static_range(LOG2_PROBES - 1, -1, -1):
        value = tl.gather(above, found + ((1 << bit) - 1), 0)
        is_past = value < quantile
        found, low, high = (
            found + tl.where(is_past, 1 << bit, 0),
            tl.where(is_past, value, low),
            tl.where(is_past, high, value),
        )
    within = (quantile - low) / tl.maximum(high - low, 1e-12)  # the padding has no mass
    tl.store(edges + ray * (SAMPLES + 1) + edge, start + step * (found + within), edge <= SAMPLES)


@triton.jit(do_not_specialize=["count"])
def _place_points(origins, directions, edges, points, count, SAMPLES: tl.constexpr, BLOCK: tl.constexpr):
    point = tl.minimum(tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), count - 1)
    ray = point // SAMPLES
    _, _, course = _load_course(origins, directions, ray)
    x, y, z = _points_from_u(course, (tl.load(edges + point + ray) + tl.load(edges + point + ray + 1)) / 2)
    at = points + point.to(tl.int64) * 3
    tl.store(at, x)
    tl.store(at + 1, y)
    tl.store(at + 2, z)


def sample(
    origins: Tensor,
    directions: Tensor,
    limits: Tensor,
    jitter: Tensor,
    grid: Tensor,
    probes: int,
    floor: float,
    edges: Tensor,
    points: Tensor,
) -> None:
    rays, samples, _ = points.shape
    sizes = len(grid), samples, probes, (probes - 1).bit_length(), triton.next_power_of_2(samples + 1)
    _place_edges[(rays,)](origins, directions, limits, jitter, grid, edges, floor, *sizes, num_warps=1)
    _place_points[(triton.cdiv(rays * samples, _BLOCK),)](
        origins, directions, edges, points, rays * samples, samples, _BLOCK
    )
