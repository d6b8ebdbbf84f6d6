"""Furniture and small things at their real sizes. Each stands at the origin, with its back towards +y."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth.labels import Label
from radnerf_ns.common.synth.materials import Palette
from radnerf_ns.common.synth.scene import (
    BOX,
    CONE,
    CYLINDER,
    DOME,
    SPHERE,
    Material,
    Shape,
    Vector,
    block,
    moved,
    rods,
    solid,
    upright,
)

# Each part is a shape, its radius, and the heights of its bottom and top, in units of the object's size.
Figure = list[tuple[Shape, float, float, float]]
FIGURES: tuple[Figure, ...] = (
    [(SPHERE, 0.75, 0, 1.5)],
    [(BOX, 0.6, 0, 1.1), (BOX, 0.36, 1.1, 1.8)],
    [((0.75, 1, 0.75), 0.7, 0, 1.6), (SPHERE, 0.33, 1.6, 2.26)],
    [(CYLINDER, 0.75, 0, 0.2), (CONE, 0.65, 0.2, 2.3)],
    [((1, 0.75, 0.8), 0.32, 0, 1.1), (DOME, 0.9, 1.1, 1.75)],
    [((1, 0.4, 0.55), 0.65, 0, 1.4), (SPHERE, 0.45, 1.3, 2.2)],
    [(BOX, 0.5, 0, 0.9), (SPHERE, 0.5, 0.9, 1.9)],
)
VASE: Figure = [((0.5, 1, 0.4), 0.75, 0, 1.5), ((0.75, 0.6, 1), 0.4, 1.5, 2.2)]


def figure_label(figure: Figure) -> Label:
    return Label.BALL if figure is FIGURES[0] else Label.ORNAMENT


def ornament(rng: Generator, paint: Palette, size: float | None = None) -> Iterator[np.ndarray]:
    figure, size = (*FIGURES, VASE)[rng.integers(len(FIGURES) + 1)], size or rng.uniform(0.12, 0.3)
    for part in figure:
        yield upright(*part, np.zeros(3), size, paint(), figure_label(figure), yaw=rng.uniform(0, np.pi))


def ball(rng: Generator, paint: Palette) -> Iterator[np.ndarray]:
    yield upright(SPHERE, 1, 0, 2, np.zeros(3), rng.uniform(0.12, 0.35), paint(), Label.BALL)


def table(rng: Generator, paint: Palette) -> Iterator[np.ndarray]:
    x, y, height, leg = rng.uniform((0.4, 0.3, 0.6, 0.015), (0.8, 0.5, 0.8, 0.04))
    if rng.random() < 0.3:
        x, material = y, paint()
        top = height - 0.04
        parts: Figure = [(CYLINDER, 1.25 * y, top, height), (CYLINDER, 0.04, 0, top), (DOME, 0.25, 0, 0.05)]
        for part in parts:
            yield upright(*part, np.zeros(3), 1, material, Label.TABLE)
    else:
        yield block((-x, -y, height - 0.04), (x, y, height), paint(), Label.TABLE)
        yield _legs(rng, (x - 0.06, y - 0.06, height - 0.04), leg, paint(), Label.TABLE)
    yield from _trinkets(rng, paint, (x, y, height), largest=0.16)


def chair(rng: Generator, paint: Palette) -> Iterator[np.ndarray]:
    half, seat, top, leg = rng.uniform((0.2, 0.42, 0.8, 0.012), (0.26, 0.48, 1.05, 0.025))
    frame, cover = paint(), paint()
    yield block((-half, -half, seat - 0.05), (half, half, seat), cover, Label.CHAIR)
    yield _legs(rng, (half - 0.03, half - 0.03, seat - 0.05), leg, frame, Label.CHAIR)
    yield block((-half, half - 0.04, top - rng.uniform(0.06, 0.35)), (half, half, top), cover, Label.CHAIR)
    feet = np.linspace((0.03 - half, half - 0.02, seat), (half - 0.03, half - 0.02, seat), rng.integers(2, 7))
    yield rods(feet, feet + np.array([0, 0, top - seat - 0.02]), 0.012, frame, Label.CHAIR)


def cabinet(rng: Generator, paint: Palette) -> Iterator[np.ndarray]:
    x, y, height = rng.uniform((0.3, 0.18, 0.7), (0.7, 0.3, 2))
    front, knob = paint(), paint()
    yield block((-x, -y, 0), (x, y, height), paint(), Label.CABINET)
    columns, rows = rng.integers(1, 3), rng.integers(1, 5)
    size = np.array([x / columns, 0.02, (height - 0.08) / 2 / rows])
    for column, row in product(range(columns), range(rows)):
        centre = np.array([(2 * column + 1) * size[0] - x, -y, 0.06 + (2 * row + 1) * size[2]])
        yield solid(BOX, centre, size - (0.015, 0, 0.015), front, Label.CABINET)
        yield solid(BOX, centre - (0, 0.03, 0), (0.05, 0.015, 0.01), knob, Label.CABINET)
    if height < 1.4:
        yield from _trinkets(rng, paint, (x, y, height), largest=0.16)


def shelves(rng: Generator, paint: Palette) -> Iterator[np.ndarray]:
    x, y, pitch = rng.uniform((0.35, 0.14, 0.32), (0.65, 0.2, 0.42))
    levels, material = pitch * np.arange(rng.integers(4, 7)) + 0.04, paint()
    for side in -x, x:
        yield block((side - 0.015, -y, 0), (side + 0.015, y, levels[-1] + 0.01), material, Label.CABINET)
    for z in levels:
        yield block((-x, 0.005 - y, z - 0.03), (x, y - 0.005, z), material, Label.CABINET)
    for z in levels[:-1]:
        if rng.random() < 0.5:
            yield from _trinkets(rng, paint, (x, y, z), largest=0.12)
            continue
        edges = 0.02 - x + np.cumsum(rng.uniform(0.03, 0.08, rng.integers(4, 14)))
        for left, right in zip(edges[:-1], edges[1:][edges[1:] < x], strict=False):
            yield block(
                (left, rng.uniform(-y, -0.05), z), (right, 0.1, z + rng.uniform(0.17, 0.28)), paint(), Label.ORNAMENT
            )


def sofa(rng: Generator, paint: Palette) -> Iterator[np.ndarray]:
    seats, cover, cushion = rng.integers(1, 4), paint(), paint()
    width, y, top, arm = rng.uniform((0.5, 0.38, 0.75, 0.1), (0.62, 0.46, 0.95, 0.2))
    x = seats * width / 2
    yield block((-x, 0.02 - y, 0.05), (x, y - 0.18, 0.3), cover, Label.SOFA)
    yield block((-x, y - 0.18, 0.05), (x, y, top), cover, Label.SOFA)
    for left in -x - arm, x:
        yield block((left, -y, 0), (left + arm, y, 0.7 * top), cover, Label.SOFA)
    for middle in width * (np.arange(seats) + 0.5) - x:
        yield solid(BOX, (middle, -0.1, 0.37), (width / 2 - 0.01, y - 0.09, 0.07), cushion, Label.SOFA)
        yield solid(SPHERE, (middle, y - 0.23, 0.64), (width / 2, 0.12, 0.24), cushion, Label.SOFA)


def bed(rng: Generator, paint: Palette) -> Iterator[np.ndarray]:
    x, height, head = rng.uniform((0.45, 0.42, 0.8), (0.85, 0.6, 1.2))
    frame, linen = paint(), paint()
    yield block((-x, -1, 0), (x, 0.95, 0.28), frame, Label.BED)
    yield block((-x, 0.95, 0), (x, 1, head), frame, Label.BED)
    yield block((0.03 - x, -0.97, 0.28), (x - 0.03, 0.95, height), linen, Label.BED)
    yield block((0.01 - x, -0.99, 0.28), (x - 0.01, rng.uniform(0, 0.45), height + 0.03), paint(), Label.BED)
    for middle in [0] if x < 0.65 else [-x / 2, x / 2]:
        yield solid(SPHERE, (middle, 0.7, height + 0.04), (0.31, 0.21, 0.09), linen, Label.BED)


def lamp(rng: Generator, paint: Palette) -> Iterator[np.ndarray]:
    top, radius, shade = rng.uniform((1.2, 0.14, 0.2), (1.8, 0.25, 0.35))
    stand, foot = paint(), np.zeros(3)
    yield upright(DOME, 0.15, 0, 0.05, foot, 1, stand, Label.LAMP)
    yield upright(CYLINDER, 0.014, 0, top - shade, foot, 1, stand, Label.LAMP)
    yield upright((1, 0.8, 0.6), radius, top - shade, top, foot, 1, paint(), Label.LAMP)


def picture(rng: Generator, paint: Palette) -> Iterator[np.ndarray]:
    """It hangs at about eye height."""
    x, z, middle, border = rng.uniform((0.2, 0.2, 1.2, 0.02), (0.6, 0.45, 1.7, 0.06))
    yield solid(BOX, (0, 0, middle), (x, 0.02, z), paint(), Label.PICTURE)
    yield solid(BOX, (0, -0.02, middle), (x - border, 0.004, z - border), paint(), Label.PICTURE)


def railing(rng: Generator, paint: Palette) -> Iterator[np.ndarray]:
    x, height, gap, radius = rng.uniform((0.5, 0.7, 0.09, 0.005), (1.5, 1.2, 0.3, 0.018))
    material, feet = paint(), np.linspace((-x, 0, 0), (x, 0, 0), int(2 * x / gap) + 2)
    yield rods(feet, feet + np.array([0, 0, height]), radius, material, Label.RAILING)
    ends = np.linspace((x, 0, height), (x, 0, 0.1), rng.integers(2, 6))
    yield rods(ends * (-1, 1, 1), ends, 1.5 * radius, material, Label.RAILING)


def _legs(rng: Generator, corner: Vector, radius: float, material: Material, label: Label) -> np.ndarray:
    centres = np.array(list(product((-1, 1), (-1, 1), (0.5,)))) * corner
    return solid((BOX, CYLINDER)[rng.integers(2)], centres, (radius, radius, corner[2] / 2), material, label)


def _trinkets(rng: Generator, paint: Palette, corner: Vector, largest: float) -> Iterator[np.ndarray]:
    """A row of ornaments on a level surface that is centred on the z axis."""
    x, y, z = corner
    for along in np.arange(0.13 - x, x - 0.1, 0.24):
        if rng.random() < 0.6:
            foot = along, rng.uniform(-0.5, 0.5) * y, z
            yield moved(np.hstack(list(ornament(rng, paint, rng.uniform(0.05, largest)))), foot)
