"""Telling the sky, which a field paints on whatever shell is at hand, by its lack of parallax."""

import torch
from torch import Tensor
from torch.nn import functional

from radnerf_ns.scene.projection import Projection

_FAR = 1e4
_PATCH = 9
_MOST_MISS = 0.1
"""Where another view is hidden, it misses by any amount."""
_SKY_MISS, _SKY_SHARE = 0.04, 0.95
"""At infinity the sky misses by less than this, and by less than this share of what it does at its depth."""
_OPEN_SHARE = 0.2


def shows_sky(colours: Tensor, upward: int) -> bool:
    """Whether the pixels [N, 3] that `is_sky` finds among so many above the horizon are that.

    Patches of a plain ceiling pass too, but they are few and in a lamp's colours.
    """
    return len(colours) > _OPEN_SHARE * upward or bool((colours[:, 2] >= colours[:, 0]).float().mean() > 0.5)


def is_sky(
    photograph: Tensor, origin: Tensor, points: Tensor, up: Tensor, others: Tensor, cameras: Projection
) -> Tensor:
    """[h, w], for a photograph and its `points`, [h, w, 3] each. `others` [V, h, w, 3] are those of the `cameras`."""
    directions = functional.normalize(points - origin, dim=-1)
    at_depth, at_infinity = (
        _misses(photograph, each, others, cameras) for each in (points, origin + _FAR * directions)
    )
    is_compared = (at_depth + at_infinity).isfinite()
    sums = torch.stack(
        [each.where(is_compared, 0).sum(0) for each in (at_depth, at_infinity, torch.ones_like(at_depth))]
    )
    near, far, count = functional.avg_pool2d(sums, _PATCH, 1, _PATCH // 2)
    return (directions @ up > 0) & (far < _SKY_MISS * count) & (far < _SKY_SHARE * near)


def _misses(photograph: Tensor, points: Tensor, others: Tensor, cameras: Projection) -> Tensor:
    """[V, h, w]: how far off each other photograph's colour is at the points. NaN outside it."""
    grids = cameras(points.flatten(0, 1).T).mT.unflatten(1, points.shape[:2])
    seen = functional.grid_sample(others.permute(0, 3, 1, 2), grids, "bilinear", "border", False)
    misses = (seen - photograph.permute(2, 0, 1)).abs().mean(1).clamp(max=_MOST_MISS)
    return misses.where(grids.abs().amax(-1) < 1, torch.nan)
