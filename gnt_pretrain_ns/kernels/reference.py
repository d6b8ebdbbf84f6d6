"""The kernels in plain torch: their specification, and the path on any device but the CPU.

`maps` are [V, C, H, W], and a `grid` [V, 2, N] holds x and y from -1 to 1 across each map. Normally -1 is the edge of
the first pixel, and the border repeats. If `published` it is that pixel's centre, and there are zeros outside.
"""

from torch import Tensor
from torch.nn import functional


def lookup(maps: Tensor, grid: Tensor, published: bool, *, cubic: bool = False) -> Tensor:
    """Bilinear samples [V, N, C]. Only this back end has bicubic ones."""
    mode, outside = "bicubic" if cubic else "bilinear", "zeros" if published else "border"
    return functional.grid_sample(maps, grid.mT[:, None], mode, outside, align_corners=published)[:, :, 0].mT


def moments(maps: Tensor, grid: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The samples' mean [N, C] over the views, with no gradient, and their variance. `weights` [V, N] sum to 1 or 0."""
    samples = lookup(maps, grid, False)
    mean = (weights[..., None] * samples.detach()).sum(0)
    return mean, (weights[..., None] * (samples - mean).square()).sum(0)
