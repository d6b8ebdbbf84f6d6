"""Which training views can serve as sources for a camera, and in what order."""

import numpy as np

from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.geometry.cameras import at_unit_depth

_MIN_OVERLAP = 0.2
_MIN_COSINE = np.cos(np.radians(70))
_SAME_PLACE = 1e-4
"""As a share of the near depth. Poses pass through float32."""
_CONSIDERED = 1024
"""The nearest views that are tested for overlap, which bounds the cost in a long capture."""
_GRID = np.stack(np.meshgrid(*[np.linspace(0.1, 0.9, 4)] * 2), -1).reshape(-1, 2)
_DEPTHS = np.array([0.6, 1, 2])[:, None, None]
"""Overlap is the share of points that a view sees, of those on this grid at these multiples of the typical depth."""


def candidates(
    scene: Scene, position: np.ndarray, rotation: np.ndarray, window: np.ndarray, *, with_own: bool = False
) -> np.ndarray:
    """Views by the distance between cameras, without those at this place or that look away from what it sees.

    `window` [2, 2] holds the least and greatest plane coordinates that the camera sees. If no view overlaps with it,
    the two that come closest to doing so are given. `with_own` keeps those at this place.
    """
    apart = np.linalg.norm(scene.cameras.positions[scene.train] - position, axis=-1) / scene.depths.near
    order = np.argsort(apart.round(4), kind="stable")  # rounded, so that float noise does not break a rig's ties
    elsewhere = order if with_own else order[apart[order] > _SAME_PLACE]
    views = scene.train[(elsewhere if len(elsewhere) else order)[:_CONSIDERED]]
    cameras = scene.cameras[views]

    rays = at_unit_depth(window[0] + _GRID * (window[1] - window[0])) @ rotation.T
    offsets = (scene.depths.typical * _DEPTHS * rays).reshape(-1, 3)
    sights = position + offsets - cameras.positions[:, None]
    lengths = np.linalg.norm(sights, axis=-1) * np.linalg.norm(offsets, axis=-1)
    from_same_side = (sights * offsets).sum(-1) > _MIN_COSINE * lengths
    overlap = (cameras.pinhole_pixels(position + offsets)[1] & from_same_side).mean(-1)
    useful = overlap >= _MIN_OVERLAP
    if useful.sum() < 2:
        facing = cameras.rotations[:, :, 2] @ rotation[:, 2]
        useful[np.argsort(-(overlap + 0.01 * facing).round(6), kind="stable")[:2]] = True
    return views[useful]
