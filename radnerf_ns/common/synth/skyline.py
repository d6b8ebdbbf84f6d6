"""A furnished roof behind railings, with a city and hills far beyond."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth import furniture, structures
from radnerf_ns.common.synth.assortment import LEAFY, WIRY, one_of
from radnerf_ns.common.synth.dome import Dome
from radnerf_ns.common.synth.floor_plan import SMALL, FloorPlan
from radnerf_ns.common.synth.imperfections import draw_imperfections
from radnerf_ns.common.synth.labels import Label
from radnerf_ns.common.synth.lighting import daylight
from radnerf_ns.common.synth.materials import Foliage, Palette, log_uniform, varied_palette
from radnerf_ns.common.synth.scene import BOX, CYLINDER, SPHERE, World, block, moved, polar, scaled, solid, turned
from radnerf_ns.common.synth.texture import Pattern
from radnerf_ns.common.synth.walk import hand_held, photograph, smooth_loop

HORIZON = 58.0  # metres in the finished scene, so that every depth fits the files' 65.5 m
FACADES = Pattern.CHECKS, Pattern.PATCHES, Pattern.STRIPES, Pattern.MOTTLE
Photographer = Callable[[np.ndarray, int], np.ndarray]
"""Cameras [V,4,4], from the solids and the number of views."""


def build(rng: Generator, views: int) -> World:
    """The scene is built at full size and then shrunk, which puts the horizon up to 400 m away at the roof's scale."""
    shrink, field_of_view = log_uniform(rng, 0.145, 0.6), np.radians(rng.uniform(45, 85))
    x, y = rng.uniform(3.2, 5.5, 2)
    roof = np.array([[-x, -y, 0], [x, y, 4]])
    path, photographer = _walk(rng, roof, field_of_view) if rng.random() < 0.6 else _arc(rng)
    plan = FloorPlan(rng, varied_palette(rng, period=0.2), path, margin=0.5)
    _furnish(rng, plan, roof)
    drop = rng.uniform(0.02, 0.12) * HORIZON / shrink
    building = block((-x, -y, -drop), (x, y, 0), plan.paint(), Label.FLOOR)
    near = np.hstack([building, *plan.parts, *_fences(rng, plan.paint, roof)])
    solids = np.hstack([near, scaled(np.hstack(list(_city(rng, drop * shrink))), 1 / shrink)])
    light, imperfections = daylight(rng), draw_imperfections(rng)
    c2w = photographer(solids, views)
    c2w[:, :3, 3] *= shrink
    return World(scaled(solids, shrink), light, c2w, field_of_view, imperfections=imperfections)


def _walk(rng: Generator, roof: np.ndarray, field_of_view: float) -> tuple[np.ndarray, Photographer]:
    """A loop inside the roof's edge, and the points [P,3] that it keeps clear."""
    corners = [polar(rng.uniform(0.45, 0.75), angle, 0) * roof[1] for angle in np.arange(6) * np.pi / 3]
    path = smooth_loop(np.array(corners)[:, :2])
    camera, baseline = hand_held(rng, path, freedom=np.full(len(path), rng.uniform(0.5, 1.5))), rng.uniform(0.6, 2)
    eyes = np.array([camera(index)[:3, 3] for index in range(0, len(path), 8)])
    return eyes, lambda solids, views: photograph(solids, camera, field_of_view, 0.8, views, baseline)


def _arc(rng: Generator) -> tuple[np.ndarray, Photographer]:
    """Nearly level views across the middle of the roof, and the points [P,3] that they keep clear."""
    target, arc = np.array([0, 0, rng.uniform(0.8, 1.3)]), log_uniform(rng, 0.4, 4)
    dome = Dome(target, rng.uniform(1.5, 2.4), arc, (0, rng.uniform(0.12, 0.4)), depth=0.1)
    return dome.eyes(), lambda _, views: dome.cameras(rng, views, shake=0.04)


def _furnish(rng: Generator, plan: FloorPlan, roof: np.ndarray) -> None:
    leaf_paint, makers = Foliage(rng, period=0.1), (furniture.table, furniture.chair, furniture.sofa, *SMALL)
    for number in range(rng.integers(10, 24)):
        if rng.random() < 0.5:
            thing = plan.make(makers[rng.integers(len(makers))])
        else:
            family, paint = (LEAFY, leaf_paint) if rng.random() < 0.55 else (WIRY, plan.paint)
            thing = one_of(family, rng, paint, rng.uniform(0.8, 2.4))
        for _ in range(6):
            at = rng.uniform(*roof) * (1, 1, 0) * min(1, (number + 1) / 6)  # the first things stand near the middle
            if plan.put(thing, at, rng.uniform(0, 2 * np.pi), roof - [[0, 0, 1], [0, 0, 0]]):
                break


def _fences(rng: Generator, paint: Palette, roof: np.ndarray) -> Iterator[np.ndarray]:
    """Along each edge a lattice or a parapet, and often cables between poles."""
    for side in range(4):
        distance, half = roof[1, side % 2], roof[1, 1 - side % 2]
        if rng.random() < 0.75:
            parts = list(structures.lattice(rng, paint, rng.uniform(0.9, 1.6), 2 * half))
        else:
            parts = [block((-half, -0.1, 0), (half, 0.1, rng.uniform(0.3, 1)), paint(), Label.WALL)]
        if rng.random() < 0.5:
            top = rng.uniform(2, 3.2)
            ends = np.array([[-half, 0, top], [half, 0, top]])
            parts.append(solid(CYLINDER, ends * (1, 1, 0.5), (0.03, 0.03, top / 2), paint(), Label.RAILING))
            parts += [structures.cable(rng, paint, *ends) for _ in range(rng.integers(1, 4))]
        yield moved(np.hstack(parts), polar(distance, side * np.pi / 2, 0), (side - 1) * np.pi / 2)


def _city(rng: Generator, drop: float) -> Iterator[np.ndarray]:
    """Buildings, trees and hills out to the horizon, on a plain that lies `drop` below the roof."""
    paint, greens = Palette(rng, period=0.5, plain=0.2), Foliage(rng, period=1.2)
    yield solid(CYLINDER, (0, 0, -drop - 0.5), (HORIZON, HORIZON, 0.5), greens(), Label.FLOOR)
    relief = rng.uniform(0, 5)
    for angle in np.linspace(0, 2 * np.pi, 16, endpoint=False):
        size = 7, rng.uniform(11, 18), drop + relief * rng.random()
        yield solid(SPHERE, polar(HORIZON - 9, angle, -drop), size, greens(), Label.FLOOR, turned(angle))
    facades = [
        replace(paint(), pattern=FACADES[rng.integers(len(FACADES))], period=log_uniform(rng, 0.15, 0.8), gloss=0)
        for _ in range(12)
    ]
    nearest, streets, wooded = log_uniform(rng, 10, 30), rng.uniform(0, np.pi), rng.uniform(0, 0.6)
    for _ in range(rng.integers(120, 320)):
        distance = rng.uniform(nearest, HORIZON - 10)
        at, breadth = polar(distance, rng.uniform(0, 2 * np.pi), -drop), rng.uniform(0.4, 1.6, 2)
        if rng.random() < wooded:
            yield solid(SPHERE, at, (*breadth, rng.uniform(1, 2.5)), greens(), Label.PLANT)
            continue
        height = drop * rng.uniform(0.2, 1) + distance * min(rng.exponential(0.04), 0.25)
        facade = facades[rng.integers(len(facades))]
        yield solid(BOX, np.add(at, (0, 0, height / 2)), (*breadth, height / 2), facade, Label.WALL, turned(streets))
