"""Muon (Jordan et al. 2024), with Adam's update size and weight decay (Liu et al. 2025).

torch's own computes in bfloat16 everywhere, which is ten times slower than float32 on a CPU that lacks it.
"""

import math
from collections import defaultdict

import torch
from torch import Tensor, nn

from radnerf_ns.common.devices import has_fast_bfloat16

WEIGHT_DECAY = 0.05
_MOMENTUM = 0.95
_ADAM_RMS = 0.2
_ITERATIONS, _QUINTIC = 5, (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.Optimizer):
    """A convolution's weight counts as the matrix of its first dimension by all the others."""

    def __init__(self, groups: list[list[nn.Parameter]]) -> None:
        super().__init__([{"params": weights} for weights in groups], {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            alike = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    alike[weight.shape].append(weight)
            for weights in alike.values():
                self._update(weights, group["lr"])

    def _update(self, weights: list[Tensor], rate: Tensor | float) -> None:
        updates = orthogonalised(torch.stack([self._nesterov_direction(weight) for weight in weights]))
        updates = updates.float() * (rate * _ADAM_RMS * math.sqrt(max(updates.shape[1:])))
        kept = 1 - rate * WEIGHT_DECAY
        for weight, update in zip(weights, updates, strict=True):
            weight.mul_(kept).sub_(update.reshape(weight.shape))

    def _nesterov_direction(self, weight: Tensor) -> Tensor:
        assert weight.grad is not None
        gradient, state = weight.grad.flatten(1), self.state[weight]
        if not state:
            state["momentum_buffer"] = torch.zeros_like(gradient)
        return gradient.lerp(state["momentum_buffer"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)


def orthogonalised(matrices: Tensor) -> Tensor:
    """[B, m, n] with the same singular vectors, and singular values near 1, by Newton-Schulz iterations."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    linear, cubic, quintic = _QUINTIC
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    x = x.bfloat16() if has_fast_bfloat16(x.device) else x
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x
