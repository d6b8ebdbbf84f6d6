"""The frame that the network sees positions in: the target camera's, or the one of the authors' loaders."""

from dataclasses import astuple, dataclass, replace

import numpy as np

from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.rig import Frame, Rig

PUBLISHED_PIXEL_SHIFT = 0.5
"""The authors' rays go through integer coordinates, which is to have the principal point half a pixel further on."""


@dataclass(frozen=True)
class Placement:
    """A frame, and the range of z-depths to sample in its unit."""

    frame: Frame
    near: float
    far: float
    typical: float
    up: np.ndarray
    """[3], of unit length."""


def place(scene: Scene, position: np.ndarray, rotation: np.ndarray, published: bool) -> Placement:
    """For a target camera. In its own frame, with the near depth as the unit, nothing depends on the world's."""
    near, typical, far = astuple(scene.depths)
    if not published:
        frame = Frame(position, rotation, near)
    elif scene.layout == "Blender":
        frame = scene.capture_frame
        near, far = 2 * frame.unit, 6 * frame.unit
    else:
        if scene.stated_depths:
            near, far = 0.9 * scene.stated_depths[0], 1.6 * scene.stated_depths[1]
        frame = Frame(scene.rig.positions.mean(0), _mean_axes(scene.rig), 0.75 * near / 0.9)
    return Placement(frame, near / frame.unit, far / frame.unit, typical / frame.unit, scene.up @ frame.axes)


def calibrated(rig: Rig, published: bool) -> Rig:
    """The cameras as the network takes them to be."""
    return replace(rig, centres=rig.centres + PUBLISHED_PIXEL_SHIFT) if published else rig


def _mean_axes(rig: Rig) -> np.ndarray:
    """LLFF's recentring: the mean camera's right, up and backward. Around a full circle, any camera's."""
    for _, down, forward in (rig.rotations.mean(0).T, rig.rotations[0].T):
        right = np.cross(down, forward)
        if np.linalg.norm(right) > 1e-6:
            break
    axes = np.stack([right, np.cross(right, forward), -forward], -1)
    return axes / np.linalg.norm(axes, axis=0)
