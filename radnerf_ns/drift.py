"""How each training photograph is off: its appearance, such as exposure, and its pose.

Any other camera takes a blend of its neighbours' values, so no test pixel is ever fitted.
"""

from dataclasses import replace

import torch
from nerfstudio.cameras.camera_optimizers import CameraOptimizerConfig
from torch import Tensor, nn
from torch.nn import functional

from radnerf_ns.cameras import axes_of
from radnerf_ns.field import APPEARANCE
from radnerf_ns.proximity import shares_by_distance
from radnerf_ns.rays import Rays

_REACH = 4
"""A move by this many near planes, about the distance to the surfaces, counts as much as a turn by a radian."""
_CAMERAS_AT_ONCE = 256


class Drift(nn.Module):
    """It stores nothing for what is switched off."""

    c2w: Tensor

    def __init__(self, c2w: Tensor, poses: CameraOptimizerConfig, *, has_appearance: bool) -> None:
        super().__init__()
        self.register_buffer("c2w", c2w, persistent=False)
        self.appearance = nn.Parameter(c2w.new_zeros(len(c2w), APPEARANCE)) if has_appearance else None
        self.poses = None if poses.mode == "off" else poses.setup(num_cameras=len(c2w), device=c2w.device)
        self.is_graph_safe = poses.mode != "SE3"  # which copies from the host

    def forward(self, rays: Rays, views: Tensor) -> Rays:
        """Gives rays of training `views` [R] their own values. A correction acts as it does in nerfstudio."""
        if self.appearance is not None:
            rays = replace(rays, appearance=self.appearance.index_select(0, views))
        if self.poses is not None:
            turns, shifts = self.poses(views).split(3, -1)
            directions = (turns * rays.directions[:, None]).sum(-1)
            rays = replace(rays, origins=rays.origins + shifts[..., 0], directions=directions)
        return rays

    def penalties(self) -> dict[str, Tensor]:
        """nerfstudio's, on the size of the corrections."""
        if self.poses is None:
            return {}
        losses: dict[str, Tensor] = {}
        self.poses.get_loss_dict(losses)
        return {"pose_loss": losses["camera_opt_regularizer"]}

    @torch.no_grad()
    def appearance_at(self, position: Tensor | None, axis: Tensor | None, near: Tensor) -> Tensor | None:
        """[APPEARANCE] for a camera at `position` [3] that looks along `axis`, or for no one camera the mean."""
        if self.appearance is None:
            return None
        if position is None or axis is None:
            return self.appearance.mean(0)
        return self._shares(position[None], axis[None], near)[0] @ self.appearance

    @torch.no_grad()
    def refined(self, c2w: Tensor, near: Tensor) -> Tensor:
        """The capture's poses [n, 3, 4] with the camera optimiser's corrections."""
        assert self.poses is not None
        own = self.poses.get_correction_matrices().flatten(1)
        parts = [self._shares(part[..., 3], axes_of(part), near) @ own for part in c2w.split(_CAMERAS_AT_ONCE)]
        turns, shifts = torch.cat(parts).view(-1, 3, 4).split(3, -1)
        return torch.cat([functional.normalize(turns @ c2w[..., :3], dim=1), c2w[..., 3:] + shifts], -1)

    def _shares(self, positions: Tensor, axes: Tensor, near: Tensor) -> Tensor:
        known = torch.cat([self.c2w[..., 3] / (_REACH * near), axes_of(self.c2w)], -1)
        return shares_by_distance(torch.cat([positions / (_REACH * near), axes], -1), known)
