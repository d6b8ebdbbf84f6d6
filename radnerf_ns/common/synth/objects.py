"""An orbit, or part of one, round things on the ground, on a table or on a wall."""

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth import furniture, garden
from radnerf_ns.common.synth.floor_plan import LARGE, SMALL, WALL, FloorPlan
from radnerf_ns.common.synth.materials import Palette, log_uniform
from radnerf_ns.common.synth.plants import plant
from radnerf_ns.common.synth.scene import World, bounds, direction, look_at, polar

GARDEN_SHARE = 0.15


def build(rng: Generator, views: int, baseline: float = 1) -> World:
    """The cameras are drawn last, so that their number leaves the scene as it is. `baseline` stretches the orbit."""
    # A generator of its own, so that the choice does not shift the draws that follow.
    if rng.spawn(1)[0].random() > 1 - GARDEN_SHARE:
        return garden.build(rng, views)
    on_wall, indoors = rng.random() < 0.35, rng.random() < 0.5
    radius, field_of_view = log_uniform(rng, 1, 3.5), np.radians(rng.uniform(40, 75))
    arc = min(baseline * rng.uniform(0.8, 2.2), 2.6) if on_wall else min(baseline * rng.uniform(1.2, 8), 2 * np.pi)
    target = np.array([0, 0, rng.uniform(1, 1.5) if on_wall else rng.uniform(0.5, 0.8)])
    rise, wave, waves = rng.uniform(0, 0.3 if on_wall else 0.7), rng.uniform(0.03, 0.15), rng.integers(1, 4)

    def orbit(share: float) -> np.ndarray:
        swing = np.sin(2 * np.pi * waves * share)
        elevation = rise + wave * (0.5 + swing)
        elevation += (baseline - 1) * wave * (1 + swing)  # upwards, away from the floor
        return target + radius * direction(arc * (share - 0.5), elevation)

    path = np.array([orbit(share) for share in np.linspace(0, 1, 100)])
    room = np.array([[-1], [1]]) * (radius + rng.uniform(1, 3 if indoors else 8, (2, 3)))
    room[:, 2] = 0, max(path[:, 2].max() + 0.8, rng.uniform(2.6, 4))
    plan = FloorPlan(rng, Palette(rng, period=0.1 * radius**0.7, plain=0.25), path, margin=0.3 * radius)
    if on_wall:
        room[0, 0] = -0.3
        _hang(rng, plan, room, target, radius)
    else:
        _gather(rng, plan, room, radius)
    for _ in range(rng.integers(6, 18)):
        plan.scatter((LARGE + SMALL)[rng.integers(len(LARGE + SMALL))], room, by_wall=False)
    light = plan.enclose(room, indoors=indoors, walled=on_wall)

    cameras = []
    for share in np.arange(views) / views:
        eye, aim = orbit(share) + radius * rng.uniform(-0.03, 0.03, 3), rng.normal(target, 0.015 * radius)
        cameras.append(look_at(eye, aim, roll=rng.normal(0, 0.02)))
    return World(plan.solids(), light, np.stack(cameras), field_of_view)


def _gather(rng: Generator, plan: FloorPlan, room: np.ndarray, radius: float) -> None:
    """A centrepiece at the origin, and smaller things round it."""
    subjects = furniture.table, furniture.table, plant, furniture.chair, furniture.sofa if radius > 2 else plant
    for _ in range(10):
        if plan.put(plan.make(subjects[rng.integers(len(subjects))]), (0, 0, 0), rng.uniform(0, 2 * np.pi), room):
            break
    for _ in range(rng.integers(6, 20)):
        at = polar(radius * rng.uniform(0.2, 0.9), rng.uniform(0, 2 * np.pi), 0)
        plan.put(plan.make(SMALL[rng.integers(len(SMALL))]), at, rng.uniform(0, 2 * np.pi), room)


def _hang(rng: Generator, plan: FloorPlan, room: np.ndarray, target: np.ndarray, radius: float) -> None:
    """Ornaments, plants and pictures on the wall behind `target`, the first of them in the middle."""
    for number in range(rng.integers(2, 10)):
        size = radius * rng.uniform(0.3, 0.5) / (1 + (number > 0))
        choices = [furniture.ornament(rng, plan.paint, size / 2), plant(rng, plan.paint, size)]
        if number > 0:  # a picture is too flat to be the subject
            choices.append(furniture.picture(rng, plan.paint))
        thing = np.hstack(list(choices[rng.integers(len(choices))]))
        low, high = bounds(thing)
        y, z = target[1:] + (number > 0) * radius * rng.uniform(-1, 1, 2) * (0.7, 0.3)
        plan.put(thing, (room[0, 0] + WALL + high[1], y, z - (low[2] + high[2]) / 2), np.pi / 2, room)
