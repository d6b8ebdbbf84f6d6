"""Labels as shapes, painted at whatever size is wanted.

Points are (x, y) in pixels of the `drawn` size, from the image's top left corner. A shape `covers` the pixels
[height, width] of another `size` whose centres it holds.
"""

from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import cv2
import numpy as np

from radnerf_ns.common.captures.annotations import UNLABELLED, under_centres
from radnerf_ns.common.captures.lens import Size
from radnerf_ns.common.captures.limits import MAX_IMAGE_PIXELS
from radnerf_ns.common.captures.values import numbers, whole_number

_STROKE_WIDTH = 0.01
"""Of the longer side. LabelMe's own 10 pixels would be a hair on a phone's photograph."""
_FURTHEST = 1e6
"""No point of a drawing is so many pixels out, and OpenCV's integers hold those that are nearer."""


@dataclass(frozen=True, eq=False)
class Polygon:
    points: np.ndarray

    @property
    def area(self) -> float:
        return cv2.contourArea(self.points.astype(np.float32))

    def covers(self, drawn: Size, size: Size) -> np.ndarray:
        """By the even-odd rule. OpenCV and Pillow also fill the outline, which fattens shapes at a reduced size."""
        starts = self.points * size / drawn - 0.5
        ends = np.roll(starts, 1, axis=0)
        heights = np.arange(size[1])[:, None]
        rows, edges = np.nonzero((starts[:, 1] <= heights) != (ends[:, 1] <= heights))
        (x0, y0), (x1, y1) = starts[edges].T, ends[edges].T
        columns = np.ceil(x0 + (rows - y0) / (y1 - y0) * (x1 - x0)).clip(0, size[0]).astype(int)
        crossings = np.zeros((size[1], size[0] + 1), bool)
        np.logical_xor.at(crossings, (rows, columns), True)
        return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


@dataclass(frozen=True, eq=False)
class Stroke:
    """Through its points, or a dot if it has one. It is at least a pixel wide at any size."""

    points: np.ndarray

    def covers(self, drawn: Size, size: Size) -> np.ndarray:
        pixels = np.floor(self.points * size / drawn).astype(np.int32)
        canvas = np.zeros(size[::-1], np.uint8)
        width = max(round(_STROKE_WIDTH * max(size)), 1)
        cv2.polylines(canvas, [np.vstack([pixels, pixels[-1:]])], False, [1], width)
        return canvas > 0


@dataclass(frozen=True, eq=False)
class Runs:
    """A mask, read down each column in turn, as COCO stores it."""

    changes: np.ndarray
    """The positions at which it turns on and off, in order."""
    size: Size
    corner: tuple[int, int] = (0, 0)
    """Where its top left pixel lies."""

    @property
    def area(self) -> float:
        return float(np.diff(self.changes, append=self.size[0] * self.size[1])[::2].sum())

    def covers(self, drawn: Size, size: Size) -> np.ndarray:
        x, y = (under_centres(size[axis], drawn[axis]) - self.corner[axis] for axis in range(2))
        x, y = x[:, None], y[None]
        is_on = np.searchsorted(self.changes, x * self.size[1] + y, side="right") % 2 == 1
        return (is_on & (x >= 0) & (x < self.size[0]) & (y >= 0) & (y < self.size[1])).T


Shape = Polygon | Stroke | Runs


@dataclass(frozen=True)
class Drawing:
    """A `Layer`."""

    path: Path
    photograph: PurePath
    size: Size
    shapes: list[tuple[str, Shape]]
    """Each after its class. Later ones lie on top."""
    is_upright = True

    @property
    def classes(self) -> list[str]:
        return [name for name, _ in self.shapes]

    def read(self, size: Size) -> np.ndarray:
        labels = np.full(size[::-1], UNLABELLED)
        for index, (_, shape) in enumerate(self.shapes):
            labels[shape.covers(self.size, size)] = index
        return labels


def as_points(value: Any, name: str) -> np.ndarray:
    """[N, 2], from the JSON value called `name`: pairs, or x and y in turn."""
    found = numbers(value, name)
    if not found.size or found.size % 2 or found.shape[1:] not in ((), (2,)) or not (abs(found) < _FURTHEST).all():
        raise ValueError(f"{name} must hold an x and a y, in pixels, for each point")
    return found.reshape(-1, 2)


def as_size(entry: dict[str, Any], width: str, height: str) -> Size:
    """From a JSON object that has it under these names."""
    size = whole_number(entry[width], width), whole_number(entry[height], height)
    if min(size) < 1 or size[0] * size[1] > MAX_IMAGE_PIXELS:
        raise ValueError(f"{width} and {height} are {size[0]} and {size[1]}, which is no photograph's size")
    return size
