"""Build rooms, and put things in them clear of each other and of the cameras."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth import furniture
from radnerf_ns.common.synth.labels import Label
from radnerf_ns.common.synth.lighting import daylight, lamplight
from radnerf_ns.common.synth.materials import Palette
from radnerf_ns.common.synth.plants import plant
from radnerf_ns.common.synth.scene import BOX, Light, Vector, axes_along, block, bounds, moved, polar, solid

Maker = Callable[[Generator, Palette], Iterable[np.ndarray]]

WALL = 0.07  # thickness of a room's own side of a wall
DOOR_HEIGHT = 2.1
LARGE: tuple[Maker, ...] = (furniture.bed, furniture.sofa, furniture.cabinet, furniture.shelves, furniture.table)
SMALL: tuple[Maker, ...] = (
    furniture.chair,
    plant,
    furniture.lamp,
    furniture.ball,
    furniture.ornament,
    furniture.railing,
)


class FloorPlan:
    """A scene's solids so far. A room is its lowest and highest corner [2,3]; its sides 0-3 are +x, +y, -x and -y."""

    def __init__(self, rng: Generator, paint: Palette, path: np.ndarray, margin: float) -> None:
        """Things stay `margin` away from the points `path` [P,3]."""
        self.rng, self.paint, self.path, self.margin = rng, paint, path, margin
        self.parts: list[np.ndarray] = []
        self.taken = np.empty((0, 2, 3))  # the bounds of things and doorways

    def solids(self) -> np.ndarray:
        return np.hstack(self.parts)

    def make(self, maker: Maker) -> np.ndarray:
        return np.hstack(list(maker(self.rng, self.paint)))

    def put(self, thing: np.ndarray, at: Vector, yaw: float, room: np.ndarray, *, crowd: bool = False) -> bool:
        """Add a thing if it fits there. With `crowd` it may touch others."""
        thing = moved(thing, at, yaw)
        low, high = box = bounds(thing)
        if (
            (low[:2] < room[0, :2]).any()
            or (high > room[1]).any()
            or np.linalg.norm(self.path - self.path.clip(low, high), axis=-1).min() < self.margin
            or (not crowd and ((low < self.taken[:, 1]) & (high > self.taken[:, 0])).all(-1).any())
        ):
            return False
        self.parts.append(thing)
        self.taken = np.concatenate([self.taken, box[None]])
        return True

    def scatter(self, maker: Maker, room: np.ndarray, *, by_wall: bool, tries: int = 10) -> None:
        """Add a thing at a random free place, if one turns up."""
        thing = self.make(maker)
        back = bounds(thing)[1, 1]
        for _ in range(tries):
            at, yaw = self.rng.uniform(*room) * (1, 1, 0), self.rng.uniform(0, 2 * np.pi)
            if by_wall:
                side = int(self.rng.integers(4))
                at[side % 2], yaw = _inset(room, side, WALL + back), (side - 1) * np.pi / 2
            if self.put(thing, at, yaw, room):
                return

    def floor(self, room: np.ndarray) -> None:
        self.parts.append(block((*room[0, :2], -0.2), (*room[1, :2], 0), self.paint(), Label.FLOOR))

    def ceiling(self, room: np.ndarray) -> None:
        low, high = (*room[0, :2], room[1, 2]), (*room[1, :2], room[1, 2] + 0.2)
        self.parts.append(block(low, high, self.paint(), Label.CEILING))

    def walls(self, room: np.ndarray, doors: Mapping[int, tuple[float, float]]) -> None:
        """Four walls. `doors` gives, for a side, where its doorway starts and ends along it."""
        usual, top = self.paint(), room[1, 2]
        for side in range(4):
            material = usual if self.rng.random() < 0.6 else self.paint()
            normal, along = polar(1, side * np.pi / 2, 0), np.eye(3)[1 - side % 2]
            foot = np.eye(3)[side % 2] * _inset(room, side, WALL / 2)
            start, end = room @ along
            pieces = [(start, end, 0.0)]
            if side in doors:
                left, right = doors[side]
                pieces = [(start, left, 0), (left, right, DOOR_HEIGHT), (right, end, 0)]
                opening = np.array([foot + left * along - 0.3 * abs(normal), foot + right * along + 0.3 * abs(normal)])
                opening[1, 2] = DOOR_HEIGHT
                self.taken = np.concatenate([self.taken, opening[None]])
            for left, right, bottom in pieces:
                centre = foot + (left + right) / 2 * along + (0, 0, (top + bottom) / 2)
                size = (right - left) / 2, (top - bottom) / 2, WALL / 2
                # Its own z is its normal, so that paving becomes brickwork.
                self.parts.append(solid(BOX, centre, size, material, Label.WALL, axes=axes_along(normal, along)))

    def enclose(self, room: np.ndarray, *, indoors: bool, walled: bool = False) -> Light:
        """Make the room a hall, a courtyard or open ground, and light it."""
        self.floor(room if indoors else np.array([[-45, -45, 0], [45, 45, 0]]))
        if indoors or walled or self.rng.random() < 0.7:
            self.walls(room, {})
            for _ in range(10):
                self.scatter(furniture.picture, room, by_wall=True, tries=2)
                self.scatter(LARGE[self.rng.integers(len(LARGE))], room, by_wall=True, tries=2)
        if not indoors:
            return daylight(self.rng)
        self.ceiling(room)
        above = self.path.mean(0)[:2] + self.rng.uniform(-1.5, 1.5, 2)
        return lamplight(self.rng, [(*above.clip(room[0, :2] + 0.5, room[1, :2] - 0.5), room[1, 2] - 0.5)])


def _inset(room: np.ndarray, side: int, distance: float) -> float:
    """The x or y that lies `distance` inside a side."""
    return room[1, side] - distance if side < 2 else room[0, side - 2] + distance
