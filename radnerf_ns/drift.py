"""How each training photograph is off: its appearance, such as exposure, and its pose.

Any other camera takes a blend of its neighbours' values, so no test pixel is ever fitted.
"""

from dataclasses import replace

import torch
from nerfstudio.cameras.camera_optimizers import CameraOptimizerConfig
from torch import Tensor, nn
from torch.nn import functional

from radnerf_ns.field import APPEARANCE
from radnerf_ns.rays import Rays

_FALLOFF = 2
"""A neighbour's share falls as its squared distance to this power."""
_PAIRS = 2**22
"""Of cameras, compared at once."""


class Drift(nn.Module):
    """It stores nothing for what is switched off."""

    c2w: Tensor

    def __init__(self, c2w: Tensor, poses: CameraOptimizerConfig, *, has_appearance: bool) -> None:
        super().__init__()
        self.register_buffer("c2w", c2w, persistent=False)
        self.appearance = nn.Parameter(c2w.new_zeros(len(c2w), APPEARANCE)) if has_appearance else None
        self.poses = None if poses.mode == "off" else poses.setup(num_cameras=len(c2w), device=c2w.device)

    def own(self) -> tuple[Tensor | None, Tensor | None]:
        """The training views' appearance vectors [V, APPEARANCE] and pose corrections [V, 3, 4]."""
        return self.appearance, None if self.poses is None else self.poses(slice(None))

    @torch.no_grad()
    def borrowed(self, positions: Tensor, axes: Tensor, reach: Tensor) -> tuple[Tensor | None, Tensor | None]:
        """The same for cameras at `positions` [n, 3] that look along `axes`. A move by `reach` counts as a radian."""
        known = torch.cat([self.c2w[..., 3] / reach, -self.c2w[..., 2]], -1)
        places = torch.cat([positions / reach, axes], -1).split(_PAIRS // len(known) + 1)

        def blend(values: Tensor) -> Tensor:
            parts = [_shares(part, known) @ values.flatten(1) for part in places]
            return torch.cat(parts).unflatten(1, values.shape[1:])

        appearance, corrections = (None if values is None else blend(values) for values in self.own())
        return appearance, corrections

    def penalties(self) -> dict[str, Tensor]:
        """nerfstudio's, on the size of the corrections."""
        if self.poses is None:
            return {}
        losses: dict[str, Tensor] = {}
        self.poses.get_loss_dict(losses)
        return {"pose_loss": losses["camera_opt_regularizer"]}


def with_drift(rays: Rays, views: Tensor, appearance: Tensor | None, corrections: Tensor | None) -> Rays:
    """Gives each ray the values of its view in `views` [R]. A correction acts as it does in nerfstudio."""
    if appearance is not None:
        rays = replace(rays, appearance=appearance.index_select(0, views))
    if corrections is not None:
        rotations, shifts = corrections.index_select(0, views).split(3, -1)
        directions = functional.normalize((rotations * rays.directions[:, None]).sum(-1))
        rays = replace(rays, origins=rays.origins + shifts[..., 0], directions=directions)
    return rays


def _shares(places: Tensor, known: Tensor) -> Tensor:
    # The floor gives a training view its own values, and not 0 / 0.
    distances = torch.cdist(places, known, compute_mode="donot_use_mm_for_euclid_dist").clamp(min=1e-6)
    return (-2 * _FALLOFF * distances.log()).softmax(-1)
