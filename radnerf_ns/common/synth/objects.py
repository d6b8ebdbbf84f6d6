"""A 360-degree capture of objects on and around a table, on a terrace among trees and hills."""

from collections.abc import Iterator
from colorsys import hsv_to_rgb

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth.scene import BOX, CONE, CYLINDER, DOME, SPHERE, Material, Scene, Shape, look_at, solid
from radnerf_ns.common.synth.texture import Pattern

GRASS = Material(Pattern.MOTTLE, ((0.06, 0.16, 0.02), (0.22, 0.28, 0.05)), period=1.3, grain=0.55)
FOREST = Material(Pattern.MOTTLE, ((0.02, 0.08, 0.03), (0.17, 0.23, 0.06)), period=4, grain=0.4)
LEAVES = Material(Pattern.MOTTLE, ((0.015, 0.08, 0.015), (0.16, 0.28, 0.04)), period=0.35, grain=0.7)
TIMBER = Material(Pattern.WOOD, ((0.46, 0.25, 0.1), (0.2, 0.08, 0.03)), period=0.22, grain=0.2)
CHROME = Material(Pattern.MOTTLE, ((0.5, 0.4, 0.25), (0.6, 0.5, 0.3)), period=0.1, gloss=0.7)
IVORY = (0.8, 0.74, 0.62)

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


def build(rng: Generator, views: int) -> Scene:
    """The cameras are drawn last, so that their number leaves the scene as it is."""
    solids = np.stack([*_landscape(rng), *_still_life(rng)])
    elevation = rng.uniform(0.6, 0.9)
    sun = _polar(np.cos(elevation), rng.uniform(0, 2 * np.pi), np.sin(elevation))
    cameras = []
    for angle in np.linspace(0, 2 * np.pi, views, endpoint=False):
        eye = _polar(rng.uniform(2.9, 3.2), angle, 1.5 - 0.35 * np.cos(3 * angle) + rng.uniform(-0.1, 0.1))
        cameras.append(look_at(eye, rng.normal([0, 0, 0.5], 0.04)))
    return Scene(solids, sun, np.stack(cameras), field_of_view=np.radians(62))


def _landscape(rng: Generator) -> Iterator[np.ndarray]:
    stone = (rng.uniform(0.85, 1.15, 3) * (0.42, 0.25, 0.17), (0.5, 0.46, 0.39))
    paving = Material(Pattern.PAVING, stone, period=rng.uniform(0.35, 0.5), grain=0.25)
    yield solid(CYLINDER, (0, 0, -0.1), (2.2, 2.2, 0.1), paving, yaw=rng.uniform(0, np.pi))
    yield solid(CYLINDER, (0, 0, -0.15), (50, 50, 0.1), GRASS)
    for angle in _around(rng, 11):
        yield solid(SPHERE, _polar(rng.uniform(38, 46), angle, -2), (15, 15, rng.uniform(4, 7)), FOREST)
    for angle in _around(rng, 13):
        foot, size = _polar(rng.uniform(10, 22), angle, -0.05), rng.uniform(0.7, 1.1)
        yield _part(CYLINDER, 0.12, 0, 1.2, foot, size, TIMBER)
        crowns = [(CONE, 1.1, 0.6, 2.6), (CONE, 0.8, 1.7, 3.5)], [(SPHERE, 1.15, 0.9, 2.9)]
        for crown in crowns[rng.integers(2)]:
            yield _part(*crown, foot, size, LEAVES)
    for angle in _around(rng, 9):
        yield _part(SPHERE, 1, -0.4, 1.2, _polar(rng.uniform(5, 8), angle, -0.05), rng.uniform(0.3, 0.6), LEAVES)


def _still_life(rng: Generator) -> Iterator[np.ndarray]:
    height = rng.uniform(0.55, 0.7)
    yield _part(CYLINDER, 0.68, height - 0.05, height, np.zeros(3), 1, TIMBER)
    for angle in _around(rng, 4, jitter=0):
        yield _part(CYLINDER, 0.035, 0, height - 0.05, _polar(0.5, angle, 0), 1, TIMBER)
    glaze = _paint(rng, rng.random(), gloss=0.06)
    for part in VASE:
        yield _part(*part, _polar(0, 0, height), 0.3, glaze)
    places = [(_polar(0.47, angle, height), rng.uniform(0.09, 0.13)) for angle in _around(rng, 4)]
    places += [(_polar(rng.uniform(1.1, 1.5), angle, 0), rng.uniform(0.22, 0.32)) for angle in _around(rng, 8, 0.1)]
    figures = rng.permutation(len(FIGURES))
    for number, (foot, size) in enumerate(places):
        for part in FIGURES[int(figures[number % len(figures)])]:
            mirror = part[0] == SPHERE and rng.random() < 0.35
            hue = 0.382 * number + rng.uniform(0, 0.15)  # the golden angle keeps neighbours' hues apart
            material = CHROME if mirror else _paint(rng, hue, gloss=rng.choice([0, 0.05]))
            yield _part(*part, foot, size, material, yaw=rng.uniform(0, np.pi))


def _part(
    shape: Shape,
    radius: float,
    bottom: float,
    top: float,
    foot: np.ndarray,
    size: float,
    material: Material,
    yaw: float = 0,
) -> np.ndarray:
    centre = foot + size * np.array([0, 0, (top + bottom) / 2])
    return solid(shape, centre, size * np.array([radius, radius, (top - bottom) / 2]), material, yaw)


def _paint(rng: Generator, hue: float, gloss: float) -> Material:
    colour = np.power(hsv_to_rgb(hue % 1, rng.uniform(0.65, 0.9), rng.uniform(0.65, 0.9)), 2.2)
    pattern = Pattern(rng.choice([Pattern.MARBLE, Pattern.STRIPES, Pattern.CHECKS, Pattern.SPOTS]))
    return Material(pattern, (colour, IVORY), period=rng.uniform(0.08, 0.15), grain=0.2, gloss=gloss)


def _around(rng: Generator, count: int, jitter: float = 0.25) -> np.ndarray:
    """Angles that are about evenly spaced, so that the things put there do not meet."""
    return 2 * np.pi * (np.arange(count) + rng.random() + rng.uniform(-jitter, jitter, count)) / count


def _polar(radius: float, angle: float, z: float) -> np.ndarray:
    return np.array([radius * np.cos(angle), radius * np.sin(angle), z])
