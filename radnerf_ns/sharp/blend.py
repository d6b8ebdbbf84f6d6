"""Blending photographs into a field's picture, as far as they agree with it and with each other.

Pictures are [C, H, W]. What V sources show of one is [V, C, H, W], through `grids` [V, 2, H, W] that run from -1 to 1
across each photograph.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

_CELL = 8
"""Pixels a side over which flow and trust are estimated."""
_FLOW_DAMPING, _MOST_FLOW = 1e-2, 2.0
_LEAST_MISS, _OCCLUSION = 0.03, 0.15
"""Differences from the field's colour: one that is as good as none, and one that tells of another surface."""
_DOUBT, _LONE_DOUBT = 0.9, 0.5
"""The share of the sources' scatter that counts as noise, and of a lone source's detail."""
_MOST_TRUST = 0.87
"""A wrong depth misplaces all sources alike, which their scatter does not show."""
_KEPT_DETAIL = 0.6


def blended(rgb: Tensor, photographs: Sequence[Tensor], grids: Tensor, weights: Tensor) -> Tensor:
    """`photographs` are [4, h, w] each, with a mask last. `weights` [V, 1, H, W] say how well each is placed."""
    seen, usable = _looked_up(photographs, grids, "bilinear").split(3, 1)
    weights = weights * usable
    gains = _exposure_gains(seen, rgb, weights)
    grids = _aligned(grids, _grey(gains * seen), _grey(rgb[None]), weights > 0)
    details = _looked_up([each[:3] for each in photographs], grids, "bicubic").mul_(gains).sub_(rgb)
    # A field that is blurred still has the right mean, so a source that differs in that sees another surface.
    misses = _smoothed(_grey(_smoothed(_pooled(details, 2)).square_()))
    is_visible = (-misses / _OCCLUSION**2).exp()
    presence = (weights * _enlarged(is_visible, rgb)).sum(0).clamp_(max=1)
    weights *= _enlarged(is_visible * (_LEAST_MISS**2 + misses).rsqrt(), rgb)
    weights /= weights.sum(0).clamp_(min=1e-20)
    detail = (weights * details).sum(0)
    return rgb.addcmul(presence * _trust(details, detail, weights), _without_blur(detail, rgb)).clamp_(0, 1)


def _trust(details: Tensor, detail: Tensor, weights: Tensor) -> Tensor:
    """A Wiener filter's gain [1, H, W] for the mean `detail`, whose noise shows in how the sources differ."""
    scatter = (weights * _grey((details - detail).square_())).sum(0)
    scatter, alone, power = _local_means(torch.stack([scatter, weights.square().sum(0), _grey(detail.square())]))
    noise = alone * (_DOUBT * scatter + 0.05 * _LONE_DOUBT * power) / (1.05 - alone)
    return _enlarged(_MOST_TRUST * (1 - noise / (power + 1e-7)).clamp_(0, 1)[None], detail)[0]


def _without_blur(detail: Tensor, rgb: Tensor) -> Tensor:
    """Takes out most of what would only cancel the field's own fine detail, as a mean of resampled pictures does."""
    fine = rgb - _smoothed(rgb)
    along, power = _local_means(_grey(torch.stack([detail * fine, fine * fine])))
    return detail - _KEPT_DETAIL * _enlarged((along / (power + 1e-6)).clamp_(max=0)[None], rgb)[0] * fine


def _exposure_gains(seen: Tensor, rgb: Tensor, weights: Tensor) -> Tensor:
    """[V, 3, 1, 1], which bring each source to the field's exposure."""
    seen, rgb, weights = seen[..., ::4, ::4], rgb[..., ::4, ::4], weights[..., ::4, ::4].clamp(max=1)
    theirs, own = ((weights * each).sum((2, 3), keepdim=True) + 1e-3 for each in (seen, rgb))
    return own / theirs


def _aligned(grids: Tensor, seen: Tensor, own: Tensor, is_seen: Tensor) -> Tensor:
    """Grids that make up for errors of depth and pose: one Lucas-Kanade step of grey sources towards the field."""
    seen = _smoothed(seen)
    down, right = torch.gradient((seen + own) / 2, dim=(2, 3))
    down, right, error = down * is_seen, right * is_seen, own - seen
    products = torch.cat([right * right, right * down, down * down, right * error, down * error], 1)
    xx, xy, yy, xe, ye = _local_means(products).unbind(1)
    xx, yy = xx + _FLOW_DAMPING, yy + _FLOW_DAMPING
    flow = torch.stack([yy * xe - xy * ye, xx * ye - xy * xe], 1) / (xx * yy - xy * xy)[:, None]
    flow = flow.clamp_(-_MOST_FLOW, _MOST_FLOW)
    # The slopes of a grid at a depth edge are those of no surface, so each source's median stands for them.
    coarse = grids[..., ::_CELL, ::_CELL] / _CELL
    slopes = [coarse.diff(dim=axis).flatten(2).median(2).values[..., None, None] for axis in (3, 2)]
    return grids + _enlarged(slopes[0] * flow[:, :1] + slopes[1] * flow[:, 1:], own)


def _looked_up(photographs: Sequence[Tensor], grids: Tensor, mode: str) -> Tensor:
    each = zip(photographs, grids.permute(0, 2, 3, 1), strict=True)
    return torch.cat([functional.grid_sample(image[None], grid[None], mode, "border", False) for image, grid in each])


def _grey(pictures: Tensor) -> Tensor:
    return pictures.mean(-3, keepdim=True)


def _local_means(pictures: Tensor) -> Tensor:
    return _smoothed(_pooled(pictures, _CELL))


def _pooled(pictures: Tensor, cell: int) -> Tensor:
    return functional.avg_pool2d(pictures, cell, ceil_mode=True)


def _smoothed(pictures: Tensor) -> Tensor:
    """By the binomial filter of three taps."""
    padded = functional.pad(pictures, (1, 1, 1, 1), mode="replicate")
    rows = torch.add(padded[..., :-2, :] + padded[..., 2:, :], padded[..., 1:-1, :], alpha=2)
    return torch.add(rows[..., :-2] + rows[..., 2:], rows[..., 1:-1], alpha=2).div_(16)


def _enlarged(pictures: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(pictures, like.shape[-2:], mode="bilinear")
