"""Sharpening labels: each pixel takes its classes' chances from neighbours of its own colour and depth.

It is pixel-adaptive mask refinement (Araslanov and Roth 2020), with the rendered depth as a second guide.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

_REACHES = 0.009, 0.022, 0.045
"""As shares of the picture's side. The last is about one of a backbone's patches, which is how soft its edges are."""
_ROUNDS = 6
_COLOUR_SCALE, _DEPTH_SCALE = 0.03, 0.06
_MOST_DEPTH_COST = 8.0


def propagated(logits: Tensor, rgb: Tensor, depth: Tensor) -> Tensor:
    """New logits [H, W, C], guided by `rgb` [H, W, 3] and `depth` [H, W, 1]."""
    height, width, _ = logits.shape
    steps = {max(1, round(reach * math.sqrt(height * width))) for reach in _REACHES}
    offsets = [(y * step, x * step) for step in sorted(steps) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y]
    margin = max(steps)

    def neighbours(image: Tensor) -> list[Tensor]:
        padded = functional.pad(image[None], (margin,) * 4, mode="replicate")[0]
        return [padded[:, margin + y :, margin + x :][:, :height, :width] for y, x in offsets]

    colours, disparity = rgb.permute(2, 0, 1).contiguous(), 1 / depth.permute(2, 0, 1)
    costs = [
        (colour - colours).abs_().mean(0) / _COLOUR_SCALE
        + ((other / disparity - 1).abs_()[0] / _DEPTH_SCALE).clamp_(max=_MOST_DEPTH_COST)
        for colour, other in zip(neighbours(colours), neighbours(disparity), strict=True)
    ]
    own, *weights = torch.stack([torch.zeros_like(costs[0]), *costs]).neg_().softmax(0)
    present = logits.argmax(-1).unique()  # the others hardly matter, and a capture may have hundreds
    chances = logits.float().softmax(-1)
    moving = chances[..., present].permute(2, 0, 1).contiguous()
    for _ in range(_ROUNDS):
        moving, around = moving * own, neighbours(moving)
        for other, weight in zip(around, weights, strict=True):
            moving.addcmul_(other, weight)
    return chances.index_copy_(-1, present, moving.permute(1, 2, 0)).clamp_(min=1e-12).log_()
