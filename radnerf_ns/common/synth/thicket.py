"""Dense leaves, twigs and wires at many depths, seen from one side or along an arc, at any baseline."""

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth.assortment import BULKY, LEAFY, WIRY, one_of
from radnerf_ns.common.synth.dome import Dome
from radnerf_ns.common.synth.floor_plan import FloorPlan
from radnerf_ns.common.synth.imperfections import draw_imperfections
from radnerf_ns.common.synth.materials import Foliage, log_uniform, varied_palette
from radnerf_ns.common.synth.scene import World, moved, polar

MOST_SOLIDS = 2400  # bounds the time to render
CLEARANCE = 0.35  # round the cameras, as a share of their distance from the subject


def build(rng: Generator, views: int) -> World:
    """The cameras look along -x. They are drawn last, so that their number leaves the scene as it is."""
    radius, arc = log_uniform(rng, 1, 2.5), log_uniform(rng, 0.2, 2.2)
    field_of_view, lowest = np.radians(rng.uniform(40, 72)), rng.uniform(-0.1, 0.5)
    elevations = lowest, lowest + min(arc * rng.uniform(0.3, 0.7), 0.6)
    target = np.array([0, 0, radius * rng.uniform(0.35, 0.55)])
    dome = Dome(target, radius, arc, elevations, depth=min(arc * rng.uniform(0.05, 0.25), 0.15))
    eyes = dome.eyes()

    paint = varied_palette(rng, period=0.1 * radius)
    leaf_paint = Foliage(rng, period=0.05 * radius) if rng.random() < 0.65 else paint
    leafy, things = rng.choice([0.3, 0.8, 1]), list[np.ndarray]()
    for number in range(rng.integers(7, 22)):
        # The first thing is the subject. Later ones stand further out, and mostly behind it, but a few in front.
        at = polar(0.42 * radius * number**0.6, rng.normal(np.pi, 0.7 + arc / 2), 0)
        if number % 5 == 4:
            at = polar(radius * rng.uniform(0.25, 0.6), rng.uniform(-1.5, 1.5), 0)
        height = target[2] * rng.uniform(1.2, 2.4) + 0.15 * float(np.linalg.norm(at))
        family, palette = (LEAFY, leaf_paint) if rng.random() < leafy else (2 * WIRY + BULKY, paint)
        thing = moved(one_of(family, rng, palette, height), at, rng.uniform(0, 2 * np.pi))
        things.append(_pruned(thing, eyes, CLEARANCE * radius))
        if sum(map(len, things)) > MOST_SOLIDS:
            break

    plan = FloorPlan(rng, paint, eyes, margin=CLEARANCE * radius)
    room = np.array([[-1], [1]]) * radius * rng.uniform(1.8, 4, (2, 3))
    room[:, 2] = 0, max(eyes[:, 2].max() + 1, rng.uniform(2.6, 5))
    light = plan.enclose(room, indoors=rng.random() < 0.2)
    solids, imperfections = np.hstack([plan.solids(), *things]), draw_imperfections(rng)
    cameras = dome.cameras(rng, views, shake=rng.uniform(0.01, 0.05))
    return World(solids, light, cameras, field_of_view, imperfections=imperfections)


def _pruned(solids: np.ndarray, eyes: np.ndarray, margin: float) -> np.ndarray:
    """Without the solids that may come within `margin` of `eyes` [P,3]."""
    return solids[np.linalg.norm(solids["centre"][:, None] - eyes, axis=-1).min(1) > solids["bound"] + margin]
