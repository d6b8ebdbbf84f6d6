"""Built things with thin parts, holes and repeats. Each stands at the origin, and is about `height` tall."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth.labels import Label
from radnerf_ns.common.synth.materials import Palette, log_uniform
from radnerf_ns.common.synth.scene import (
    BOX,
    CONE,
    CYLINDER,
    DOME,
    SPHERE,
    axes_along,
    block,
    direction,
    polar,
    rods,
    solid,
)

SizedMaker = Callable[[Generator, Palette, float], Iterator[np.ndarray]]

MOST_COLUMNS = 50  # of a lattice, which bounds the time to render a long fence


def lattice(rng: Generator, paint: Palette, height: float, width: float | None = None) -> Iterator[np.ndarray]:
    """A panel in the plane y = 0: bars, a square mesh or a diagonal trellis."""
    width = width or height * rng.uniform(0.6, 1.6)
    gap, material = max(height / rng.integers(4, 13), width / MOST_COLUMNS), paint()
    radius, columns = gap * log_uniform(rng, 0.025, 0.14), max(round(width / gap), 1)
    x, z = np.meshgrid(np.linspace(-width / 2, width / 2, columns + 1), np.arange(0, height + gap / 2, gap))
    knots = np.stack([x, np.zeros_like(x), z], -1)
    bars, rails = (knots[0], knots[-1]), (knots[:, 0], knots[:, -1])
    # Diagonals go a cell at a time, since a long slanted rod has a large bounding box.
    rising, falling = (knots[:-1, :-1], knots[1:, 1:]), (knots[1:, :-1], knots[:-1, 1:])
    for starts, ends in ([bars], [bars, rails], [rising, falling])[rng.integers(3)]:
        yield rods(starts.reshape(-1, 3), ends.reshape(-1, 3), radius, material, Label.RAILING)
    yield rods(knots[[0, -1], 0], knots[[0, -1], -1], 2 * radius, material, Label.RAILING)


def truss(rng: Generator, paint: Palette, height: float) -> Iterator[np.ndarray]:
    """A braced mast, which may taper and lean."""
    corners, storeys, material = rng.integers(3, 6), rng.integers(3, 9), paint()
    ring = np.array([polar(1, 2 * np.pi * corner / corners, 0) for corner in range(corners)])
    reach = height * np.linspace(rng.uniform(0.08, 0.3), rng.uniform(0.03, 0.2), storeys + 1)
    spine = np.linspace(np.zeros(3), height * rng.normal((0, 0, 1), (0.15, 0.15, 0)), storeys + 1)
    joints = spine[:, None] + reach[:, None, None] * ring
    beside, radius = np.roll(joints, 1, 1), height * log_uniform(rng, 0.003, 0.012)
    for starts, ends in (joints[:-1], joints[1:]), (joints, beside), (joints[:-1], beside[1:]):
        yield rods(starts.reshape(-1, 3), ends.reshape(-1, 3), radius, material, Label.RAILING)


def tangle(rng: Generator, paint: Palette, height: float) -> Iterator[np.ndarray]:
    """Wires that loop and coil through space."""
    t = np.linspace(0, 2 * np.pi, 60)[:, None]
    for _ in range(rng.integers(1, 4)):
        rates, phases = rng.uniform(0.3, 3, 3), rng.uniform(0, 2 * np.pi, 3)
        wire = height * ((0, 0, 0.5) + rng.uniform((0.1, 0.1, 0.3), 0.5) * np.sin(rates * t + phases))
        yield rods(wire[:-1], wire[1:], height * log_uniform(rng, 0.002, 0.02), paint(), Label.RAILING)


def cable(rng: Generator, paint: Palette, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """A wire that sags between two points."""
    t = np.linspace(0, 1, 17)[:, None]
    wire = start + t * (end - start) - t * (1 - t) * (0, 0, rng.uniform(0.1, 1.2))
    return rods(wire[:-1], wire[1:], log_uniform(rng, 0.003, 0.012), paint(), Label.RAILING)


def bricks(rng: Generator, paint: Palette, height: float) -> Iterator[np.ndarray]:
    """A toy of studded bricks in a few colours."""
    materials, pitch = [paint() for _ in range(rng.integers(2, 5))], height / rng.integers(8, 16)
    for _ in range(rng.integers(8, 26)):
        studs, material = rng.integers(1, 7, 2), materials[rng.integers(len(materials))]
        low = rng.uniform((-0.5, -0.3, 0), (0.2, 0.1, 0.85)) * height
        high = low + pitch * np.array([*studs, rng.uniform(0.4, 2.5)])
        yield block(low, high, material, Label.ORNAMENT)
        places = low[:2] + pitch * (np.indices(studs.tolist()).reshape(2, -1).T + 0.5)
        centres = np.insert(places, 2, high[2], axis=1)
        yield solid(CYLINDER, centres, pitch * np.array([0.3, 0.3, 0.2]), material, Label.ORNAMENT)


def sculpture(rng: Generator, paint: Palette, height: float) -> Iterator[np.ndarray]:
    """Lumps, plates and spikes at any angle, each grown from an earlier one."""
    materials, centres = [paint() for _ in range(rng.integers(1, 6))], [np.array([0, 0, height / 2])]
    shapes = BOX, SPHERE, SPHERE, CYLINDER, CONE, DOME, (1, 0.4, 1)
    for number in range(rng.integers(5, 40)):
        size = 0.3 * height * (1 + number) ** -0.25 * np.exp(rng.uniform(-2, 0, 3) * rng.random())
        heading = direction(rng.uniform(0, 2 * np.pi), np.arcsin(rng.uniform(-1, 1)))
        centres.append(centres[rng.integers(len(centres))] + size[2] * heading)
        shape, material = shapes[rng.integers(len(shapes))], materials[rng.integers(len(materials))]
        yield solid(shape, centres[-1], size, material, Label.ORNAMENT, axes_along(heading, rng.normal(size=3)))
