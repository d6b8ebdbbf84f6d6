"""Where points fall in nerfstudio's cameras, which can only cast rays."""

import math
from dataclasses import dataclass, fields

import torch
from nerfstudio.cameras.cameras import Cameras, CameraType
from torch import Tensor

from radnerf_ns.common.captures.bearings import undistorted
from radnerf_ns.common.distortion import CORNER_MARGIN, distorted

_PERSPECTIVE, _FISHEYE, _PANORAMA = (
    kind.value for kind in (CameraType.PERSPECTIVE, CameraType.FISHEYE, CameraType.EQUIRECTANGULAR)
)
_OUTSIDE = 1e3


@dataclass(frozen=True, kw_only=True)
class Projection:
    """V cameras. One that is not perspective, a fisheye or equirectangular sees nothing."""

    kinds: Tensor
    """[V, 1, 1]"""
    w2c: Tensor
    """[V, 3, 3], to OpenCV's axes."""
    positions: Tensor
    """[V, 3, 1]"""
    scales: Tensor
    offsets: Tensor
    """[V, 2, 1] each, from distorted coordinates to those that run from -1 to 1 across the image."""
    distortion: Tensor
    """[V, 7], as for `distorted`."""

    @staticmethod
    def of(cameras: Cameras, device: torch.device) -> "Projection":
        c2w, kinds = cameras.camera_to_worlds.cpu().float(), cameras.camera_type.cpu()
        sizes, focals, centres = (
            torch.cat(pair, -1).cpu().float()
            for pair in ((cameras.width, cameras.height), (cameras.fx, cameras.fy), (cameras.cx, cameras.cy))
        )
        terms = (
            torch.zeros(len(c2w), 6) if cameras.distortion_params is None else cameras.distortion_params[:, :6].cpu()
        )
        terms = terms.float() * (kinds != _PANORAMA)
        corners = (sizes[:, None] * torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]]) - centres[:, None]) / focals[:, None]
        limits = CORNER_MARGIN * torch.from_numpy(undistorted(corners.numpy(), terms.numpy())).square().sum(-1).amax(-1)
        return Projection(
            kinds=kinds[..., None].to(device),
            w2c=(c2w[:, :3, :3] * torch.tensor([1, -1, -1])).mT.to(device),
            positions=c2w[:, :3, 3:].to(device),
            scales=(2 * focals / sizes)[..., None].to(device),
            offsets=(2 * centres / sizes - 1)[..., None].to(device),
            distortion=torch.cat([terms, limits[:, None]], 1).to(device),
        )

    def __getitem__(self, views: Tensor | list[int]) -> "Projection":
        return Projection(**{field.name: getattr(self, field.name)[views] for field in fields(self)})

    def __call__(self, points: Tensor) -> Tensor:
        """Coordinates [V, 2, N] of `points` [3, N] or [V, 3, N], which run from -1 to 1 across each image."""
        local = torch.baddbmm(-self.w2c @ self.positions, self.w2c, points.expand(len(self.w2c), -1, -1))
        across, ahead = local[:, :2], local[:, 2:]
        plane = (across / ahead.clamp(min=1e-8)).clamp_(-_OUTSIDE, _OUTSIDE).masked_fill_(ahead <= 0, _OUTSIDE)
        if (self.kinds != _PERSPECTIVE).any():
            radius, (x, y, z) = across.norm(dim=1, keepdim=True).clamp_(min=1e-12), local.unbind(1)
            panorama = torch.stack([x.atan2(z), y.atan2(x.hypot(z))], 1) / math.pi
            others = panorama.where(self.kinds == _PANORAMA, _OUTSIDE)
            others = (across * radius.atan2(ahead) / radius).where(self.kinds == _FISHEYE, others)
            plane = plane.where(self.kinds == _PERSPECTIVE, others)
        if self.distortion[:, :6].any():
            plane = distorted(plane, self.distortion.T[..., None, None])
        return torch.addcmul(self.offsets, plane, self.scales)
