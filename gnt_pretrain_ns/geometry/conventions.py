"""Every geometric choice in which our GNT differs from the authors' code, side by side.

`Conventions` are ours: moving, turning or scaling a capture changes nothing. `PublishedConventions` are those that the
authors' checkpoints were trained with.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gnt_pretrain_ns.geometry.cameras import PerspectiveCameras, Similarity
from gnt_pretrain_ns.geometry.reference_frame import ReferenceFrame, SceneGeometry
from gnt_pretrain_ns.geometry.sampling import TargetRays, median


class Conventions:
    pixel_shift = 0.0
    """Added to each principal point. Rays go through the pixels' centres."""
    align_corners = False
    """How maps are looked up, as `kernels.reference` explains."""
    features_cover_exactly = True
    """Whether images are resized for the encoder so that its features cover just their field."""
    depth_queries = slice(None)
    """The samples whose last attention along the ray gives the weights for depth."""

    def calibrated(self, cameras: PerspectiveCameras) -> PerspectiveCameras:
        """The cameras as the network takes them to be."""
        return replace(cameras, centres=cameras.centres + self.pixel_shift)

    def reference_frame(self, scene: SceneGeometry, position: np.ndarray, rotation: np.ndarray) -> ReferenceFrame:
        """For a target camera: its own, with the near depth as the unit."""
        near, far = scene.depths.near, scene.depths.far
        return ReferenceFrame.of(scene, Similarity(position, rotation, near), near, far)

    def angle(self, towards_target: Tensor, towards_sources: Tensor, chord: Tensor) -> Tensor:
        """[V, 1, N], how far apart unit directions are: the log of the `chord` between them."""
        return (10 * chord + 0.01).log_()

    def positions(self, rays: TargetRays, u: Tensor, points: Tensor) -> Tensor:
        """[R, S, 3] to encode for the samples `points` [3, R * S]. They are bounded, however far a sample is."""
        return torch.cat([rays.directions[:, None, :2].expand(*u.shape, 2), 2 * u[..., None] - 1], -1)

    def depth(self, rays: TargetRays, u: Tensor, weights: Tensor) -> Tensor:
        """Each ray's z-depth [R]: the median."""
        return rays.depths(median(u, weights))


class PublishedConventions(Conventions):
    pixel_shift = 0.5
    """Rays go through integer coordinates."""
    align_corners = True
    features_cover_exactly = False
    depth_queries = slice(1)

    def reference_frame(self, scene: SceneGeometry, position: np.ndarray, rotation: np.ndarray) -> ReferenceFrame:
        """The world frame of the authors' loaders."""
        if scene.layout == "Blender":
            unit = scene.capture_transform.unit
            return ReferenceFrame.of(scene, scene.capture_transform, 2 * unit, 6 * unit)
        near, far = scene.depths.near, scene.depths.far
        if scene.stated_depths:
            near, far = 0.9 * scene.stated_depths[0], 1.6 * scene.stated_depths[1]
        transform = Similarity(scene.cameras.positions.mean(0), _mean_axes(scene.cameras), 0.75 * near / 0.9)
        return ReferenceFrame.of(scene, transform, near, far)

    def angle(self, towards_target: Tensor, towards_sources: Tensor, chord: Tensor) -> Tensor:
        """The cosine, which 16-bit floats cannot tell from 1."""
        return (towards_target * towards_sources).sum(1, keepdim=True)

    def positions(self, rays: TargetRays, u: Tensor, points: Tensor) -> Tensor:
        return points.T.unflatten(0, u.shape)

    def depth(self, rays: TargetRays, u: Tensor, weights: Tensor) -> Tensor:
        """The mean."""
        return (weights * rays.depths(u)).sum(-1)


def _mean_axes(cameras: PerspectiveCameras) -> np.ndarray:
    """LLFF's recentring: the mean camera's right, up and backward. Around a full circle, any camera's."""
    for _, down, forward in (cameras.rotations.mean(0).T, cameras.rotations[0].T):
        right = np.cross(down, forward)
        if np.linalg.norm(right) > 1e-6:
            break
    axes = np.stack([right, np.cross(right, forward), -forward], -1)
    return axes / np.linalg.norm(axes, axis=0)
