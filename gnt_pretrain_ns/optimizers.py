"""The two recipes for updating the weights: the authors' Adam, and Muon, which learns more from each step."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

Recipe = Literal["muon", "published"]

_WARM_UP = 0.02
_LEAST_MATRIX_SIDE = 8
"""Thinner layers take colours or give them, and orthogonal updates do not suit them."""


def rate_share(recipe: Recipe, progress: float) -> float:
    """The share of the peak learning rate at `progress` from 0 to 1."""
    if recipe == "published":
        return 0.5 ** int(5 * progress)
    return min(1.0, 0.05 + progress / _WARM_UP) * (1 + math.cos(math.pi * progress)) / 2


class Updater:
    """Updates groups of parameters, each at its own peak rate."""

    def __init__(self, recipe: Recipe, groups: list[tuple[list[nn.Parameter], float]]) -> None:
        self.recipe, self._peaks = recipe, [rate for _, rate in groups]
        # torch's Muon takes only matrices, so it gets views of the convolutions' weights.
        self._matrices: dict[Tensor, Tensor] = {
            weight: weight.detach().flatten(1)
            for weights, _ in groups
            for weight in weights
            if recipe == "muon" and weight.ndim > 1 and min(weight.shape[:2]) >= _LEAST_MATRIX_SIDE
        }
        others = [{"params": [weight for weight in weights if weight not in self._matrices]} for weights, _ in groups]
        betas = (0.9, 0.99) if recipe == "muon" else (0.9, 0.999)
        self.optimizers: dict[str, torch.optim.Optimizer] = {"adam": torch.optim.Adam(others, betas=betas, fused=True)}
        if self._matrices:
            matrices = [[self._matrices[w] for w in weights if w in self._matrices] for weights, _ in groups]
            self.optimizers["muon"] = torch.optim.Muon(
                [{"params": group} for group in matrices], weight_decay=0.05, adjust_lr_fn="match_rms_adamw"
            )

    def step(self, progress: float) -> None:
        for weight, matrix in self._matrices.items():
            matrix.grad = None if weight.grad is None else weight.grad.flatten(1)
        for optimizer in self.optimizers.values():
            for group, peak in zip(optimizer.param_groups, self._peaks, strict=True):
                group["lr"] = peak * rate_share(self.recipe, progress)
            optimizer.step()
