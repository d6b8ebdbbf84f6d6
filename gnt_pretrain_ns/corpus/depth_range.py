"""How near and how far a scene's surfaces are, from features matched between its photographs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gnt_pretrain_ns.geometry.cameras import PerspectiveCameras
from gnt_pretrain_ns.geometry.reference_frame import DepthRange
from radnerf_ns.common.captures.features import IMAGE_SIDE
from radnerf_ns.common.captures.images import read_rgba
from radnerf_ns.common.captures.triangulation import (
    is_foreground,
    may_miss_foreground,
    triangulate,
    triangulate_foreground,
)

_MIN_POINTS = 12


def find_depth_range(cameras: PerspectiveCameras, paths: Sequence[Path]) -> DepthRange:
    """With margins. The far one is wide: it costs little inverse depth, and distant points have no parallax."""
    cameras = cameras.within(IMAGE_SIDE**2)

    class Images(dict[int, np.ndarray]):
        def __missing__(self, view: int) -> np.ndarray:
            return read_rgba(paths[view], cameras.size(view))

    def directions(view: int, pixels: np.ndarray) -> np.ndarray:
        rays = cameras[[view]].directions(pixels)[0]
        return rays / np.linalg.norm(rays, axis=-1, keepdims=True)

    anchors = int(np.clip(len(cameras) // 8, 6, 24))
    axes = cameras.rotations[:, :, 2]
    distances = triangulate(Images(), cameras.positions, directions, axes=axes, anchors=anchors)[1]
    if len(distances) < _MIN_POINTS:
        typical = _distance_from_spacing(cameras.positions)
        return DepthRange(typical / 4, typical, 100 * typical)
    least, typical, most = np.quantile(distances, [0.02, 0.5, 0.98]).tolist()
    if may_miss_foreground(distances, cameras.positions):
        distances = np.append(distances, triangulate_foreground(Images(), cameras.positions, directions, axes)[1])
        least, typical = np.quantile(distances[is_foreground(distances)], [0.02, 0.5]).tolist()
    return DepthRange(0.5 * max(least, typical / 8), typical, 20 * most)


def _distance_from_spacing(positions: np.ndarray) -> float:
    """A guess for scenes with nothing to match: people step about an eighth of the distance between photographs."""
    apart = np.linalg.norm(positions[:: len(positions) // 64 + 1, None] - positions, axis=-1)
    steps = np.where(apart > 0, apart, np.inf).min(-1)
    return 8 * float(np.median(steps)) if apart.any() else 1.0
