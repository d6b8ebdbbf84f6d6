"""The kernels in plain torch: their specification, and the path on other devices.

`maps` are [V, C, H, W], and a `grid` [V, 2, N] holds x and y from -1 to 1 across each map. Normally -1 is the edge of
the first pixel, and the border repeats. With `align_corners` it is that pixel's centre, and there are zeros outside.
"""

from typing import Any, NamedTuple

from torch import Tensor
from torch.nn import functional

UNSEEN_LOGIT = -1e4


class Folded(NamedTuple):
    """A view attention's weights, multiplied out. W and the narrow width H are multiples of 16."""

    angles: Any
    """[5, H], from the direction differences and 1."""
    mix: Any
    """[W + H, W + H], from features and angles to values and keys. Last rows that are 0 may be left out."""
    widen: Any
    """[H, W], from the hidden layer to logits. Likewise."""


def lookup(maps: Tensor, grid: Tensor, align_corners: bool, *, cubic: bool = False) -> Tensor:
    """Bilinear samples [V, N, C]. Only this back end has bicubic ones."""
    mode, outside = "bicubic" if cubic else "bilinear", "zeros" if align_corners else "border"
    return functional.grid_sample(maps, grid.mT[:, None], mode, outside, align_corners=align_corners)[:, :, 0].mT


def moments(maps: Tensor, grid: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The samples' mean [N, C] over the views, with no gradient, and their variance. `weights` [V, N] sum to 1 or 0."""
    samples = lookup(maps, grid, False)
    mean = (weights[..., None] * samples.detach()).sum(0)
    return mean, (weights[..., None] * (samples - mean).square()).sum(0)


def attend(features: Tensor, differences: Tensor, seen: Tensor, queries: Tensor, folded: Folded, rate: float) -> Tensor:
    """Subtraction attention over V views [N, W], with dropout at `rate` on its weights.

    `features` are [V, N, W], `differences` [V, 4, N], `seen` [V, N] and `queries` [N, H]. Where no view sees a sample,
    all weigh the same.
    """
    width, seen = features.shape[-1], seen[..., None]
    angles = (differences.mT @ folded.angles[:4] + folded.angles[4]).relu()[..., : len(folded.mix) - width]
    mixed = features @ folded.mix[:width] + angles.to(features.dtype) @ folded.mix[width:]
    hidden = (mixed[..., width:] - queries).relu() * seen
    logits = hidden[..., : len(folded.widen)] @ folded.widen + UNSEEN_LOGIT * (1 - seen)
    return (dropout(logits.softmax(0), rate) * mixed[..., :width]).sum(0)


def dropout(values: Tensor, rate: float) -> Tensor:
    return functional.dropout(values, rate) if rate else values
