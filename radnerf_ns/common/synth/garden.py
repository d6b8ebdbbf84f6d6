"""A full orbit of objects on and around a table, on a terrace among trees and hills."""

from collections.abc import Iterator
from colorsys import hsv_to_rgb

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth.furniture import FIGURES, VASE, figure_label
from radnerf_ns.common.synth.labels import Label
from radnerf_ns.common.synth.scene import (
    CONE,
    CYLINDER,
    SPHERE,
    Light,
    Material,
    World,
    direction,
    look_at,
    polar,
    solid,
    turned,
    upright,
)
from radnerf_ns.common.synth.texture import Pattern

GRASS = Material(Pattern.MOTTLE, ((0.06, 0.16, 0.02), (0.22, 0.28, 0.05)), period=1.3, grain=0.55)
FOREST = Material(Pattern.MOTTLE, ((0.02, 0.08, 0.03), (0.17, 0.23, 0.06)), period=4, grain=0.4)
LEAVES = Material(Pattern.MOTTLE, ((0.015, 0.08, 0.015), (0.16, 0.28, 0.04)), period=0.35, grain=0.7)
TIMBER = Material(Pattern.WOOD, ((0.46, 0.25, 0.1), (0.2, 0.08, 0.03)), period=0.22, grain=0.2)
CHROME = Material(Pattern.MOTTLE, ((0.5, 0.4, 0.25), (0.6, 0.5, 0.3)), period=0.1, gloss=0.7)
IVORY = (0.8, 0.74, 0.62)


def build(rng: Generator, views: int) -> World:
    """The cameras are drawn last, so that their number leaves the scene as it is."""
    solids = np.stack([*_landscape(rng), *_still_life(rng)])
    sun = direction(elevation=rng.uniform(0.6, 0.9), azimuth=rng.uniform(0, 2 * np.pi))
    cameras = []
    for angle in np.linspace(0, 2 * np.pi, views, endpoint=False):
        eye = polar(rng.uniform(2.9, 3.2), angle, 1.5 - 0.35 * np.cos(3 * angle) + rng.uniform(-0.1, 0.1))
        cameras.append(look_at(eye, rng.normal([0, 0, 0.5], 0.04)))
    return World(solids, Light(sun), np.stack(cameras), field_of_view=np.radians(62))


def _landscape(rng: Generator) -> Iterator[np.ndarray]:
    stone = (rng.uniform(0.85, 1.15, 3) * (0.42, 0.25, 0.17), (0.5, 0.46, 0.39))
    paving = Material(Pattern.PAVING, stone, period=rng.uniform(0.35, 0.5), grain=0.25)
    yield solid(CYLINDER, (0, 0, -0.1), (2.2, 2.2, 0.1), paving, Label.FLOOR, turned(rng.uniform(0, np.pi)))
    yield solid(CYLINDER, (0, 0, -0.15), (50, 50, 0.1), GRASS, Label.FLOOR)
    for angle in _around(rng, 11):
        yield solid(SPHERE, polar(rng.uniform(38, 46), angle, -2), (15, 15, rng.uniform(4, 7)), FOREST, Label.FLOOR)
    for angle in _around(rng, 13):
        foot, size = polar(rng.uniform(10, 22), angle, -0.05), rng.uniform(0.7, 1.1)
        yield upright(CYLINDER, 0.12, 0, 1.2, foot, size, TIMBER, Label.PLANT)
        crowns = [(CONE, 1.1, 0.6, 2.6), (CONE, 0.8, 1.7, 3.5)], [(SPHERE, 1.15, 0.9, 2.9)]
        for crown in crowns[rng.integers(2)]:
            yield upright(*crown, foot, size, LEAVES, Label.PLANT)
    for angle in _around(rng, 9):
        yield upright(
            SPHERE, 1, -0.4, 1.2, polar(rng.uniform(5, 8), angle, -0.05), rng.uniform(0.3, 0.6), LEAVES, Label.PLANT
        )


def _still_life(rng: Generator) -> Iterator[np.ndarray]:
    height = rng.uniform(0.55, 0.7)
    yield upright(CYLINDER, 0.68, height - 0.05, height, np.zeros(3), 1, TIMBER, Label.TABLE)
    for angle in _around(rng, 4, jitter=0):
        yield upright(CYLINDER, 0.035, 0, height - 0.05, polar(0.5, angle, 0), 1, TIMBER, Label.TABLE)
    glaze = _paint(rng, rng.random(), gloss=0.06)
    for part in VASE:
        yield upright(*part, polar(0, 0, height), 0.3, glaze, Label.ORNAMENT)
    places = [(polar(0.47, angle, height), rng.uniform(0.09, 0.13)) for angle in _around(rng, 4)]
    places += [(polar(rng.uniform(1.1, 1.5), angle, 0), rng.uniform(0.22, 0.32)) for angle in _around(rng, 8, 0.1)]
    figures = rng.permutation(len(FIGURES))
    for number, (foot, size) in enumerate(places):
        figure = FIGURES[int(figures[number % len(figures)])]
        for part in figure:
            mirror = part[0] == SPHERE and rng.random() < 0.35
            hue = 0.382 * number + rng.uniform(0, 0.15)  # the golden angle keeps neighbours' hues apart
            material = CHROME if mirror else _paint(rng, hue, gloss=float(rng.choice([0, 0.05])))
            yield upright(*part, foot, size, material, figure_label(figure), yaw=rng.uniform(0, np.pi))


def _paint(rng: Generator, hue: float, gloss: float) -> Material:
    colour = np.power(hsv_to_rgb(hue % 1, rng.uniform(0.65, 0.9), rng.uniform(0.65, 0.9)), 2.2)
    pattern = Pattern(int(rng.choice([Pattern.MARBLE, Pattern.STRIPES, Pattern.CHECKS, Pattern.SPOTS])))
    return Material(pattern, (colour, IVORY), period=rng.uniform(0.08, 0.15), grain=0.2, gloss=gloss)


def _around(rng: Generator, count: int, jitter: float = 0.25) -> np.ndarray:
    """Angles that are about evenly spaced, so that the things put there do not meet."""
    return 2 * np.pi * (np.arange(count) + rng.random() + rng.uniform(-jitter, jitter, count)) / count
