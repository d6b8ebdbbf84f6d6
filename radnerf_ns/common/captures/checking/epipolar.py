"""How far matched features lie from where their cameras allow them to be.

Errors are in pixels of an image whose longer side is IMAGE_SIDE, so they mean the same for any photograph and any lens.
"""

from collections.abc import Sequence

import numpy as np

from radnerf_ns.common.captures.bearings import bearings
from radnerf_ns.common.captures.checking.pairs import Pair
from radnerf_ns.common.captures.features import IMAGE_SIDE
from radnerf_ns.common.captures.lens import Lens

_QUANTILE = 0.4
"""A pair is judged by its better matches, since some are false or on things that move."""
_TINY = 1e-30


class Evidence:
    """P pairs, seen through the capture's lenses, against which any poses can be tried."""

    def __init__(self, pairs: Sequence[Pair], lenses: Sequence[Lens]) -> None:
        self._views = np.array([pair.views for pair in pairs]).T
        own = [lenses[view] for view in self._views.ravel()]
        xy = np.stack([pair.xy for pair in pairs], 1).reshape(len(own), 1, -1, 2)
        steps = np.array([max(lens.size) / IMAGE_SIDE for lens in own])[:, None, None, None] * np.eye(3, 2, -1)[:, None]
        rays = bearings(own, (xy + steps).reshape(len(own), -1, 2)).reshape(2, len(pairs), 3, -1, 3)
        self._rays = rays[:, :, 0]
        """[2, P, K, 3]"""
        self._slopes = rays[:, :, 1:] - rays[:, :, :1]
        """[2, P, 2, K, 3]: how a ray changes for a pixel to the right, and for one down."""

    def errors(self, c2w: np.ndarray) -> np.ndarray:
        """[P] under the poses [V, 3, 4]: Sampson's distance, and how far a match is beyond the point at infinity."""
        to_world, positions = c2w[self._views, :, :3].swapaxes(-1, -2), c2w[self._views, :, 3]
        (first, second), slopes = self._rays @ to_world, self._slopes @ to_world[:, :, None]
        baseline = _unit(positions[1] - positions[0])[:, None]
        normals = np.stack([np.cross(second, baseline), np.cross(baseline, first)])
        gradient = np.sqrt(np.square((slopes * normals[:, :, None]).sum(-1)).sum((0, 2)) / 2)
        across = np.abs((normals[1] * second).sum(-1)) / (gradient + _TINY)
        # A nearer point is seen further round from the baseline. One that is less far round lies behind the cameras.
        excess = np.arccos((first * baseline).sum(-1).clip(-1, 1)) - np.arccos((second * baseline).sum(-1).clip(-1, 1))
        pixel_angle = np.sqrt(np.linalg.norm(np.cross(slopes[1, :, 0], slopes[1, :, 1]), axis=-1))
        return np.quantile(
            np.nan_to_num(np.hypot(across, excess.clip(0) / (pixel_angle + _TINY)), nan=1e9), _QUANTILE, 1
        )


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + _TINY)
