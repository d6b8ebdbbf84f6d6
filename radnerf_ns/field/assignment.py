"""From the gate's scores to the decoders that run on each ray, and their weights in its colour."""

from dataclasses import dataclass

import torch
from torch import Tensor

_LEAST_SHARE = 0.1
"""Of the two best scores. The second's weight rises from 0 here, so a picture has no seam where it starts to run."""
_PAIRED_EVERY = 32
"""In training, one ray in this many runs both of its decoders."""


@dataclass(frozen=True, kw_only=True)
class Assignment:
    choices: Tensor
    """[C, R] int64, decoders."""
    weights: Tensor
    """[C, R], adding up to one for each ray."""
    paired: Tensor | None = None
    """[P], the rays on which the second of two choices runs. With None, every choice runs on every ray."""

    def runs(self) -> Tensor:
        """[C, R], True where a choice has a rendering."""
        return self.weights.detach() > (-1 if self.paired is None else 0)


def every_decoder(scores: Tensor) -> Assignment:
    """As published, for `scores` [K, R]."""
    choices = torch.arange(len(scores), device=scores.device)[:, None].expand_as(scores)
    return Assignment(choices=choices, weights=scores)


def best_two(scores: Tensor, noise: Tensor | None) -> Assignment:
    """The best decoder by `scores` [K, R], mixed with the second best where the two come close.

    Training gives uniform `noise` [R], and gets static shapes: a fixed share of the rays run both, from which the gate
    and the depth-mutual loss learn, and each other ray draws one of its two by their weights.
    """
    best, first = scores.max(0, keepdim=True)
    next_best, second = scores.scatter(0, first, -1.0).max(0, keepdim=True)
    weight = ((next_best / (best + next_best))[0] - _LEAST_SHARE).relu() * (0.5 / (0.5 - _LEAST_SHARE))
    choices = torch.cat([first, second])
    if noise is None:
        paired = weight.nonzero()[:, 0]
    else:
        group = min(_PAIRED_EVERY, len(weight))
        starts = torch.arange(len(weight) // group, device=weight.device) * group
        paired = starts + weight[: len(starts) * group].view(-1, group).argmax(1)
        is_paired = torch.zeros_like(noise, dtype=torch.bool).index_fill_(0, paired, True)
        choices = choices.flip(0).where((noise < weight) & ~is_paired, choices)
        weight = weight * is_paired
    return Assignment(choices=choices, weights=torch.stack([1 - weight, weight]), paired=paired)
