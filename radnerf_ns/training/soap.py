"""The optimiser of what the decoders have in common: SOAP (Vyas et al. 2024), which is Adam in the eigenbasis of each
layer's gradients. The table's features are far from white, and Adam alone learns to read them slowly.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_MOMENTUM, _SQUARE_DECAY, _GRAM_DECAY = 0.9, 0.99, 0.95
_EPS = 1e-15
_FIRST_RENEWAL = 4
"""Fewer gradients leave most of a basis to rounding errors."""
_RIDGE = 1e-8
"""Keeps the eigenvectors of a matrix of zeros defined."""


class SharedSoap(torch.optim.Optimizer):
    """Moves all K copies of each layer [K, inputs, outputs] alike, by the sum of their gradients.

    So a decoder learns from every ray, however few are its own. The layers are padded to one size, and so take a few
    batched products together.
    """

    found_inf: Tensor
    """[], 1 to skip the next step."""

    def __init__(self, layers: Iterable[Tensor]) -> None:
        self._layers = list(layers)
        super().__init__(self._layers, {"lr": 0.0})
        first = self._layers[0]
        self._side = max(max(layer.shape[1:]) for layer in self._layers)
        self.found_inf = first.new_zeros(())
        zeros = first.new_zeros(len(self._layers), self._side, self._side)
        self.state[first] = {
            "steps": first.new_zeros(()),
            "momentum": zeros,
            "square": zeros.clone(),
            "grams": torch.stack([zeros, zeros]),  # over the inputs, and over the outputs
            "bases": torch.stack([zeros, zeros]) + torch.eye(self._side, device=first.device),
        }

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        state, is_taken = self.state[self._layers[0]], 1 - self.found_inf
        gradient = torch.stack([self._padded_gradient(layer) for layer in self._layers]).where(is_taken > 0, 0)
        (left, right), both = state["bases"], torch.stack([gradient, gradient.mT])
        state["steps"] += is_taken
        state["grams"].lerp_(both @ both.mT, is_taken * (1 - _GRAM_DECAY))
        state["momentum"].lerp_(gradient, is_taken * (1 - _MOMENTUM))
        state["square"].lerp_((left.mT @ gradient @ right).square_(), is_taken * (1 - _SQUARE_DECAY))
        steps = state["steps"].clamp(min=1)
        unbiasing = (1 - _SQUARE_DECAY**steps).sqrt() / (1 - _MOMENTUM**steps)
        # Clamped, since after a change of basis a small square may meet a large momentum.
        turned = (left.mT @ state["momentum"] @ right).div_(state["square"].sqrt() + _EPS).mul_(unbiasing).clamp_(-1, 1)
        updates = (left @ turned @ right.mT).mul_(is_taken * self.param_groups[0]["lr"])
        for layer, update in zip(self._layers, updates, strict=True):
            layer -= update[: layer.shape[1], : layer.shape[2]]

    def _padded_gradient(self, layer: Tensor) -> Tensor:
        assert layer.grad is not None
        return functional.pad(layer.grad.sum(0), (0, self._side - layer.shape[2], 0, self._side - layer.shape[1]))

    @torch.no_grad()
    def prepare(self, step: int) -> None:
        """Renews the bases before some steps, ever more seldom. It waits for the device, so no graph can hold it."""
        if step >= _FIRST_RENEWAL and step % (1 << step.bit_length() // 2) == 0:
            state = self.state[self._layers[0]]
            grams = state["grams"].cpu()  # where small eigenproblems are solved much faster
            grams = grams / (grams.amax((2, 3), keepdim=True) + _EPS**2) + _RIDGE * torch.eye(self._side)
            state["bases"].copy_(torch.linalg.eigh(grams).eigenvectors)
