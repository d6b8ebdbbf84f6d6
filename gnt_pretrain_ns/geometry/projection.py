"""Epipolar projection: where points fall in the source views, and how those views look at them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gnt_pretrain_ns.geometry.cameras import PerspectiveCameras
from gnt_pretrain_ns.geometry.conventions import Conventions
from radnerf_ns.common.distortion import CORNER_MARGIN, distorted


@dataclass(frozen=True)
class Projector:
    """V cameras, as float32 tensors. Points are [3, N]."""

    w2c: Tensor
    """[V, 3, 3]"""
    positions: Tensor
    """[V, 3, 1]"""
    scales: Tensor
    """[V, 2, 1], from distorted plane coordinates to the grid of `kernels.reference`."""
    offsets: Tensor
    """[V, 2, 1]"""
    distortion: Tensor | None
    """[7, V, 1, 1]: k1 to k4, p1, p2, and a squared radius just beyond the image's corners."""

    @staticmethod
    def of(cameras: PerspectiveCameras, device: torch.device, *, align_corners: bool = False) -> "Projector":
        def tensor(array: np.ndarray) -> Tensor:
            return torch.tensor(array, dtype=torch.float32, device=device)

        spans, centres = (
            (cameras.sizes - 1, cameras.centres - 0.5) if align_corners else (cameras.sizes, cameras.centres)
        )
        distortion = None
        if cameras.distortion.any():
            corners = cameras.plane(cameras.sizes[:, None] * np.array([[0, 0], [0, 1], [1, 0], [1, 1]]))
            limits = CORNER_MARGIN * np.square(corners).sum(-1).max(-1)
            distortion = tensor(np.vstack([cameras.distortion.T, limits]))[..., None, None]
        columns = (cameras.positions, 2 * cameras.focals / spans, 2 * centres / spans - 1)
        positions, scales, offsets = (tensor(column)[..., None] for column in columns)
        return Projector(tensor(cameras.rotations).mT.contiguous(), positions, scales, offsets, distortion)

    def __call__(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Grid coordinates [V, 2, N], and 1 where the view sees the point, else 0 [V, N]."""
        with torch.autocast(points.device.type, enabled=False):
            local = torch.baddbmm(-self.w2c @ self.positions, self.w2c, points.expand(len(self.w2c), -1, -1))
        plane = (local[:, :2] / local[:, 2:].clamp(min=1e-8)).clamp_(-1e3, 1e3)  # points behind go far outside
        if self.distortion is not None:
            plane = distorted(plane, self.distortion)
        grid = torch.addcmul(self.offsets, plane, self.scales)
        reach = torch.maximum(*grid.abs().unbind(1))
        return grid, reach.le_(1).mul_(local[:, 2].gt_(0))

    def closeness(self) -> Tensor:
        """[V, 1], falling with the distance from the target camera, in whose frame they are."""
        apart = self.positions.norm(dim=1)
        return 1 / (apart + 0.25 * apart.mean() + 1e-9)  # a camera can be at the place of its only source

    def direction_differences(self, points: Tensor, towards_target: Tensor, conventions: Conventions) -> Tensor:
        """[V, 4, N]: the unit difference between the ways to the target and to each source, and how large it is."""
        towards_sources = self.positions - points
        towards_sources /= _length(towards_sources) + 1e-6  # a sample can lie at a camera
        differences = towards_target - towards_sources
        length = _length(differences)
        size = conventions.angle(towards_target, towards_sources, length)
        return torch.cat([differences / length.clamp(min=1e-6), size], 1)


def _length(vectors: Tensor) -> Tensor:
    return vectors.square().sum(1, keepdim=True).sqrt_()
