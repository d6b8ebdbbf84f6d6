"""What a ray shows, under the names that nerfstudio's viewer and commands offer. Each has 1 or 3 channels."""

import colorsys
from functools import cache

import torch
from torch import Tensor

from radnerf_ns.field import Field, over_background
from radnerf_ns.kernels.interface import OPACITY
from radnerf_ns.rays import Rays


@cache
def decoder_colours(count: int) -> Tensor:
    """[count, 3], evenly spaced hues."""
    return torch.tensor([colorsys.hsv_to_rgb((0.08 + k / count) % 1, 0.8, 0.95) for k in range(count)])


@torch.no_grad()
def render_rays(field: Field, rays: Rays, background: Tensor, *, fused_only: bool) -> dict[str, Tensor]:
    """`rgb`, `depth`, `accumulation` and `gate`; unless `fused_only`, also the rest, and each decoder's own."""
    rendering, origins, directions = field(rays, fused_only=fused_only), rays.origins, rays.directions
    scores, fused = rendering.scores, rendering.fused[None]
    layers = fused if fused_only else torch.cat([fused, rendering.rendered])
    colours, depths = (
        over_background(layers, background).clamp(0, 1),
        field.distances(origins, directions, layers)[..., None],
    )
    outputs = {
        "rgb": colours[0],
        "depth": depths[0],
        "accumulation": fused[0, :, OPACITY, None].clamp(0, 1),
        "gate": scores.T @ decoder_colours(len(scores)).to(scores.device, non_blocking=True),
    }
    if not fused_only:
        outputs["normals"] = (field.normals(origins + depths[0] * directions, scores) / 2 + 0.5).clamp(0, 1)
        outputs["disagreement"] = ((depths[1:].amax(0) - depths[1:].amin(0)) / depths[0].clamp(min=1e-9)).clamp(max=1)
        for k, score in enumerate(scores):
            outputs |= {f"gate_{k}": score[:, None], f"rgb_{k}": colours[k + 1], f"depth_{k}": depths[k + 1]}
    return outputs
