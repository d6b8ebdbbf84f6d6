"""Two yards on either side of a tall wall, like the sides of the train in Rad-NeRF's interference experiment.

Cameras and things are all lower than the wall, so a ray that crosses it goes on rising and meets only the sky.
"""

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth import furniture
from radnerf_ns.common.synth.floor_plan import SMALL, WALL, FloorPlan
from radnerf_ns.common.synth.materials import Palette
from radnerf_ns.common.synth.plants import plant
from radnerf_ns.common.synth.scene import Light, World, bounds, direction, look_at, moved

YARD = np.array([[0, -6, 0], [6, 6, 3.2]])  # side A; side B is turned half round, so they share the wall at x = 0
FIELD_OF_VIEW = np.radians(60)


def build(rng: Generator, views: int) -> World:
    """The first `views // 2` views are of side A, which the sun faces. The rest are of side B, in the wall's shade."""
    solids = np.hstack([_yard(rng), moved(_yard(rng), (0, 0, 0), np.pi)])
    sun = direction(elevation=rng.uniform(0.7, 1), azimuth=rng.uniform(-0.7, 0.7))
    light = Light(sun, sunlight=(1.1, 0.95, 0.7), skylight=(0.6, 0.68, 0.85), groundlight=(0.5, 0.48, 0.42))
    cameras = []
    for count, half_turn in (views // 2, (1, 1, 1)), (views - views // 2, (-1, -1, 1)):
        for eye in _loop(count):
            aim = rng.normal((0.5, 0.4 * eye[1], 1.1), 0.04)
            cameras.append(
                look_at(
                    np.multiply(rng.normal(eye, 0.03), half_turn),
                    np.multiply(aim, half_turn),
                    roll=rng.normal(0, 0.015),
                )
            )
    return World(solids, light, np.stack(cameras), FIELD_OF_VIEW)


def _loop(count: int) -> np.ndarray:
    """Points [count,3] along the wall, far and high one way and near and low back. Closed, so no view is at an end."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    along, away = np.sin(angles), np.cos(angles)
    return np.stack([4.2 + 0.4 * away - 0.8 * along**2, 2.8 * along, 1.6 + 0.45 * away], -1)


def _yard(rng: Generator) -> np.ndarray:
    """Side A's solids, in a palette of their own with nothing plain."""
    plan = FloorPlan(rng, Palette(rng, period=0.25, plain=0), _loop(100), margin=1.2)
    plan.floor(YARD)
    plan.walls(YARD, {})

    def against_wall(thing: np.ndarray, lift: float) -> None:
        for y in rng.uniform(-4.5, 4.5, 10):
            if plan.put(thing, (WALL + bounds(thing)[1, 1], y, lift), np.pi / 2, YARD):
                return

    for maker in furniture.shelves, furniture.cabinet, furniture.sofa, furniture.shelves:
        against_wall(plan.make(maker), lift=0)
    for _ in range(16):
        against_wall(plan.make(furniture.picture), lift=rng.uniform(-0.3, 1.2))
        against_wall(plan.make(furniture.ornament), lift=rng.uniform(0.8, 2.5))
    before_wall = np.array([[0, -4.5, 0], [2.6, 4.5, YARD[1, 2]]])
    makers = (furniture.table, plant, plant, *SMALL)
    for _ in range(24):
        plan.scatter(makers[rng.integers(len(makers))], before_wall, by_wall=False)
    return plan.solids()
