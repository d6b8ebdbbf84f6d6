"""Perspective cameras as float64 arrays, with OpenCV's axes: x right, y down, z forward.

Pixel (0, 0) covers [0, 1]². A point's plane coordinates are (x / z, y / z) in its camera's frame.
"""

from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Any

import numpy as np

from radnerf_ns.common.captures.bearings import undistorted
from radnerf_ns.common.captures.lens import reduced_sides, resized_intrinsics


@dataclass(frozen=True)
class Similarity:
    """A change to other axes and another unit."""

    origin: np.ndarray
    """[3], in the scene."""
    axes: np.ndarray
    """[3, 3], whose columns are the new axes in the scene."""
    unit: float
    """The length in the scene that becomes 1."""

    def points(self, points: np.ndarray) -> np.ndarray:
        """[..., 3] in the new axes and unit."""
        return (points - self.origin) @ self.axes / self.unit


@dataclass(frozen=True)
class PerspectiveCameras:
    """V cameras. Indexing by a list or an array keeps some of them."""

    rotations: np.ndarray
    """[V, 3, 3], camera to world."""
    positions: np.ndarray
    """[V, 3]"""
    focals: np.ndarray
    """[V, 2], in pixels."""
    centres: np.ndarray
    """[V, 2], the principal points."""
    distortion: np.ndarray
    """[V, 6]: k1, k2, k3, k4, p1, p2."""
    sizes: np.ndarray
    """Integers [V, 2]: width and height."""

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, views: Any) -> "PerspectiveCameras":
        return PerspectiveCameras(*(getattr(self, field.name)[views] for field in fields(self)))

    def size(self, view: int) -> tuple[int, int]:
        return int(self.sizes[view, 0]), int(self.sizes[view, 1])

    def reduced(self, factors: np.ndarray | float) -> "PerspectiveCameras":
        """The same rays, for images whose sides are divided by a factor, or by one [V, 1] for each."""
        sizes = reduced_sides(self.sizes, factors)
        focals, centres = resized_intrinsics(self.focals, self.centres, self.sizes, sizes)
        return replace(self, focals=focals, centres=centres, sizes=sizes)

    def within(self, pixels: int) -> "PerspectiveCameras":
        """With larger images reduced to about this many pixels."""
        return self.reduced(np.sqrt(np.maximum(self.sizes.prod(-1, keepdims=True) / pixels, 1)))

    def cropped(self, corners: np.ndarray, size: np.ndarray) -> "PerspectiveCameras":
        """For windows of one `size` [2] whose top left corners are at `corners` [V, 2]."""
        return replace(self, centres=self.centres - corners, sizes=np.tile(size, (len(self), 1)))

    def mirrored(self) -> "PerspectiveCameras":
        """For images flipped left to right, of a world with x negated."""
        flip = np.array([-1, 1, 1])
        return replace(
            self,
            rotations=self.rotations * np.outer(flip, flip),
            positions=self.positions * flip,
            centres=self.centres * flip[:2] + self.sizes * [1, 0],
            distortion=self.distortion * [1, 1, 1, 1, 1, -1],
        )

    def transformed(self, by: Similarity) -> "PerspectiveCameras":
        return replace(self, rotations=by.axes.T @ self.rotations, positions=by.points(self.positions))

    def plane(self, pixels: np.ndarray) -> np.ndarray:
        """Plane coordinates [V, N, 2] of pixel coordinates [V, N, 2] or [N, 2]."""
        distorted = (pixels - self.centres[:, None]) / self.focals[:, None]
        return undistorted(distorted, self.distortion)

    def directions(self, pixels: np.ndarray) -> np.ndarray:
        """World directions [V, N, 3] that reach a z-depth of 1."""
        return at_unit_depth(self.plane(pixels)) @ self.rotations.transpose(0, 2, 1)

    def image_directions(self, view: int) -> np.ndarray:
        """`directions` [height * width, 3] through the centres of all of one view's pixels."""
        lens = (tuple(part[view].tolist()) for part in (self.focals, self.centres, self.distortion, self.sizes))
        return _directions_in_camera(*lens) @ self.rotations[view].T

    def pinhole_pixels(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where points [N, 3] fall [V, N, 2] if distortion is ignored, and whether they are in the image [V, N]."""
        local = (points - self.positions[:, None]) @ self.rotations
        plane = local[..., :2] / np.maximum(local[..., 2:], 1e-12)  # points behind go far outside
        pixels = plane * self.focals[:, None] + self.centres[:, None]
        return pixels, ((pixels >= 0) & (pixels <= self.sizes[:, None])).all(-1) & (local[..., 2] > 0)


@lru_cache(maxsize=1)
def _directions_in_camera(*lens: tuple[float, ...]) -> np.ndarray:
    """Kept, since views mostly share a lens, and undistorting every pixel takes many passes."""
    camera = PerspectiveCameras(*(np.array([part]) for part in (np.eye(3), np.zeros(3), *lens)))
    return at_unit_depth(camera.plane(pixel_centres(*camera.size(0)))[0])


def at_unit_depth(plane: np.ndarray) -> np.ndarray:
    """[..., 3] from plane coordinates [..., 2]."""
    return np.concatenate([plane, np.ones_like(plane[..., :1])], -1)


def pixel_centres(width: int, height: int) -> np.ndarray:
    """[height * width, 2], row by row."""
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1).reshape(-1, 2) + 0.5
