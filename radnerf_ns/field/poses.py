"""Pose refinement: nerfstudio's camera optimiser, and what its corrections mean for cameras that it never saw."""

from dataclasses import replace

import torch
from nerfstudio.cameras.camera_optimizers import CameraOptimizerConfig
from torch import Tensor, nn
from torch.nn import functional

from radnerf_ns.field.proximity import shares_of_views
from radnerf_ns.field.rays import Rays, axes_of

_CAMERAS_AT_ONCE = 256


class PoseRefinement(nn.Module):
    train_c2w: Tensor

    def __init__(self, config: CameraOptimizerConfig, train_c2w: Tensor) -> None:
        super().__init__()
        self.register_buffer("train_c2w", train_c2w, persistent=False)
        self.camera_optimizer = config.setup(num_cameras=len(train_c2w), device=train_c2w.device)
        self.is_graph_safe = config.mode != "SE3"  # which copies from the host

    def forward(self, rays: Rays, views: Tensor) -> Rays:
        """Corrects rays of training `views` [R], as nerfstudio does."""
        turns, shifts = self.camera_optimizer(views).split(3, -1)
        directions = (turns * rays.directions[:, None]).sum(-1)
        return replace(rays, origins=rays.origins + shifts[..., 0], directions=directions)

    def penalty(self) -> Tensor:
        """nerfstudio's, on the size of the corrections."""
        losses: dict[str, Tensor] = {}
        self.camera_optimizer.get_loss_dict(losses)
        return losses["camera_opt_regularizer"]

    @torch.no_grad()
    def refined(self, c2w: Tensor, near: Tensor) -> Tensor:
        """Any of the capture's poses [n, 3, 4], corrected."""
        own = self.camera_optimizer.get_correction_matrices().flatten(1)
        parts = [
            shares_of_views(part[..., 3], axes_of(part), self.train_c2w, near) @ own
            for part in c2w.split(_CAMERAS_AT_ONCE)
        ]
        turns, shifts = torch.cat(parts).view(-1, 3, 4).split(3, -1)
        return torch.cat([functional.normalize(turns @ c2w[..., :3], dim=1), c2w[..., 3:] + shifts], -1)
