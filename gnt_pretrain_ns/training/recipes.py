"""The two recipes for updating the weights: the authors' Adam, and Muon, which learns more from each step."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from gnt_pretrain_ns.training.muon import Muon
from radnerf_ns.common.training.graph import ReplayedStep

RecipeName = Literal["muon", "published"]

_WARM_UP = 0.02
_ROBUST_SCALE = 0.1
"""Colour errors beyond this count linearly: they are mostly of what no source sees."""
_LEAST_MATRIX_SIDE = 8
"""Thinner layers take colours or give them, and orthogonal updates do not suit them."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    uses_muon: bool
    adam_betas: tuple[float, float]
    rate_share: Callable[[float], float]
    """The share of the peak learning rate at a progress from 0 to 1."""
    colour_penalty: Callable[[Tensor], Tensor]
    """Of squared errors."""
    max_gradient_norm: float


def _warmed_cosine(progress: float) -> float:
    return min(1.0, 0.05 + progress / _WARM_UP) * (1 + math.cos(math.pi * progress)) / 2


def _charbonnier(squared_errors: Tensor) -> Tensor:
    """The squared error near 0, and linear far from it."""
    return 2 * _ROBUST_SCALE * ((squared_errors + _ROBUST_SCALE**2).sqrt() - _ROBUST_SCALE)


RECIPES: dict[RecipeName, Recipe] = {
    "muon": Recipe(
        uses_muon=True,
        adam_betas=(0.9, 0.99),
        rate_share=_warmed_cosine,
        colour_penalty=_charbonnier,
        max_gradient_norm=0.05,
    ),
    "published": Recipe(
        uses_muon=False,
        adam_betas=(0.9, 0.999),
        rate_share=lambda progress: 0.5 ** int(5 * progress),
        colour_penalty=lambda squared_errors: squared_errors,
        max_gradient_norm=math.inf,
    ),
}


class Updater:
    """Updates groups of parameters, each at its own peak rate. It never waits for the device."""

    def __init__(self, recipe: Recipe, groups: list[tuple[list[nn.Parameter], float]]) -> None:
        self.recipe = recipe
        self._peaks = [rate for _, rate in groups]
        matrices = [[w for w in weights if recipe.uses_muon and _is_matrix(w)] for weights, _ in groups]
        for_muon = {weight for weights in matrices for weight in weights}
        others = [{"params": [weight for weight in weights if weight not in for_muon]} for weights, _ in groups]
        adam = torch.optim.Adam(others, betas=recipe.adam_betas, fused=True)
        self.optimizers: dict[str, torch.optim.Optimizer] = {"adam": adam}
        if for_muon:
            self.optimizers["muon"] = Muon(matrices)
        weights = [weight for weights, _ in groups for weight in weights]
        sizes = [weight.numel() for weight in weights]
        self.gradient = weights[0].new_zeros(sum(sizes))
        """Every weight's `grad` is a view of it."""
        for weight, part in zip(weights, self.gradient.split(sizes), strict=True):
            weight.grad = part.view_as(weight)
        self._rate_share = self.gradient.new_zeros(())
        self._update_step = ReplayedStep(self._update) if self.gradient.is_cuda else self._update

    def step(self, progress: float) -> dict[str, Tensor]:
        """`skipped` is 1 if the gradient was not finite, and the weights have stayed."""
        self._rate_share.fill_(self.recipe.rate_share(progress))
        return self._update_step()

    def _update(self) -> dict[str, Tensor]:
        norm = self.gradient.norm()
        skipped = (~norm.isfinite()).float()
        self.gradient.mul_((self.recipe.max_gradient_norm / (norm + 1e-6)).clamp(max=1)).nan_to_num_(0, 0, 0)
        for optimizer in self.optimizers.values():
            for group, peak in zip(optimizer.param_groups, self._peaks, strict=True):
                # Each time, since loading a checkpoint replaces the groups.
                group.update(lr=peak * self._rate_share * (1 - skipped), capturable=True)
            optimizer.found_inf = skipped  # type: ignore[attr-defined]  # as torch's GradScaler tells fused Adam
            optimizer.step()
        return {"skipped": skipped}


def _is_matrix(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(weight.shape[:2]) >= _LEAST_MATRIX_SIDE
