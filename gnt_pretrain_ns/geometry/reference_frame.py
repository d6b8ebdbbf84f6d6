"""Where a scene's cameras and surfaces are, and the frame that the network sees positions in."""

from dataclasses import dataclass

import numpy as np

from gnt_pretrain_ns.geometry.cameras import PerspectiveCameras, Similarity


@dataclass(frozen=True)
class DepthRange:
    """z-depths that hold for every view."""

    near: float
    typical: float
    far: float


@dataclass(frozen=True, eq=False)
class SceneGeometry:
    """In the frame that nerfstudio's commands see the scene in."""

    cameras: PerspectiveCameras
    """All the views."""
    depths: DepthRange
    up: np.ndarray
    """[3], of unit length."""
    capture_transform: Similarity
    """To the axes and unit of the capture's own files."""
    layout: str
    stated_depths: tuple[float, float] | None
    """The depth bounds in the capture's files, in this frame's unit."""


@dataclass(frozen=True)
class ReferenceFrame:
    """The axes and unit that the network works in, and the z-depths to sample in that unit."""

    transform: Similarity
    near: float
    far: float
    typical: float
    up: np.ndarray
    """[3], of unit length."""

    @staticmethod
    def of(scene: SceneGeometry, transform: Similarity, near: float, far: float) -> "ReferenceFrame":
        """`near` and `far` are in the scene's unit."""
        unit = transform.unit
        return ReferenceFrame(
            transform, near / unit, far / unit, scene.depths.typical / unit, scene.up @ transform.axes
        )
