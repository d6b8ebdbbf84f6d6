"""A walk through two to four furnished rooms that are joined by doorways."""

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth import furniture
from radnerf_ns.common.synth.floor_plan import LARGE, SMALL, FloorPlan
from radnerf_ns.common.synth.lighting import lamplight
from radnerf_ns.common.synth.materials import Palette
from radnerf_ns.common.synth.scene import World, polar
from radnerf_ns.common.synth.walk import hand_held, photograph, smooth_loop

STEPS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])  # to the cell beyond each side of a room
Doors = list[dict[int, tuple[float, float]]]


def build(rng: Generator, views: int, baseline: float = 1) -> World:
    """The walk goes out to the last room and back, over and over: more views make it longer.

    Neighbours overlap as if they were `baseline` ordinary steps apart.
    """
    rooms, sides = _plan(rng)
    doors: Doors = [{} for _ in rooms]
    doorways = []
    for number, side in enumerate(sides):
        axis, half = side % 2, rng.uniform(0.5, 0.8)
        doorway = rng.uniform(rooms[number, 0, :2] + 1.2, rooms[number, 1, :2] - 1.2)
        doorway[axis] = rooms[number, int(side < 2), axis]
        doors[number][side] = doors[number + 1][(side + 2) % 4] = doorway[1 - axis] - half, doorway[1 - axis] + half
        doorways.append(doorway)
    path = smooth_loop(_waypoints(rng, rooms, doorways, sides))
    to_doorway = np.linalg.norm(path[:, None] - doorways, axis=-1).min(1)
    camera = hand_held(rng, path, freedom=np.tanh(0.3 + to_doorway**2 / 2))

    body = np.concatenate([np.insert(path[::5], 2, z, axis=1) for z in (0.3, 0.9, 1.5)])
    plan = FloorPlan(rng, Palette(rng, period=0.22, plain=0.4), body, margin=0.35)
    for room, openings in zip(rooms, doors, strict=True):
        plan.floor(room)
        plan.ceiling(room)
        plan.walls(room, openings)
    for room in rooms:
        _furnish(rng, plan, room)
    light = lamplight(rng, [(*_near_middle(rng, room), room[1, 2] - rng.uniform(0.3, 0.5)) for room in rooms])
    solids, field_of_view = plan.solids(), np.radians(rng.uniform(58, 88))
    cameras = photograph(solids, camera, field_of_view, rng.uniform(0.73, 0.8), views, baseline)
    return World(solids, light, cameras, field_of_view)


def _plan(rng: Generator) -> tuple[np.ndarray, list[int]]:
    """A chain of cells [R,2,3] of an uneven grid, and the side by which each leads to the next."""
    turns = rng.integers(-1, 2, rng.integers(1, 4))  # too few for the chain to cross itself
    sides = ((rng.integers(4) + np.cumsum(turns)) % 4).tolist()
    cells = 3 + np.cumsum([(0, 0), *STEPS[sides]], axis=0)
    lines = np.cumsum(rng.uniform(3.4, 5.4, (8, 2)), axis=0)
    lines -= lines[3]
    height = rng.uniform(2.4, 3.2)
    return np.array([[(lines[i + k, 0], lines[j + k, 1], k * height) for k in (0, 1)] for i, j in cells]), sides


def _waypoints(rng: Generator, rooms: np.ndarray, doorways: list[np.ndarray], sides: list[int]) -> np.ndarray:
    """Straight through each doorway, with a loop to turn round in the first room and in the last."""
    through = [
        doorway + reach * STEPS[side] for doorway, side in zip(doorways, sides, strict=True) for reach in (-0.7, 0.7)
    ]

    def loop(room: np.ndarray, door: np.ndarray) -> list[np.ndarray]:
        middle, way = _near_middle(rng, room), rng.choice([-1, 1])
        start = np.arctan2(*(door - middle)[::-1])
        return [middle + polar(0.55, start + way * angle, 0)[:2] for angle in np.linspace(1.3, 2 * np.pi - 1.3, 5)]

    first, last = loop(rooms[0], through[0]), loop(rooms[-1], through[-1])
    return np.array([*first[3:], *through, *last, *through[::-1], *first[:3]])


def _near_middle(rng: Generator, room: np.ndarray) -> np.ndarray:
    return room.mean(0)[:2] + rng.uniform(-0.1, 0.1, 2) * (room[1, :2] - room[0, :2])


def _furnish(rng: Generator, plan: FloorPlan, room: np.ndarray) -> None:
    """The largest things go first, while there is space for them."""
    for maker in LARGE:
        if rng.random() < (0.45 if maker is furniture.bed else 0.8):
            plan.scatter(maker, room, by_wall=maker is not furniture.table, tries=20)
    for maker in (furniture.chair, *SMALL):
        for _ in range(rng.integers(2 if maker is furniture.railing else 3)):
            plan.scatter(maker, room, by_wall=rng.random() < 0.4)
    for _ in range(rng.integers(2, 7)):
        plan.scatter(furniture.picture, room, by_wall=True)
