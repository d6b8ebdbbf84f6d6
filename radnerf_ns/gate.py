"""The ray-wise gate: a small MLP from a ray's origin and direction to a score for each decoder."""

import itertools
import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

_CLUSTERING_ROUNDS = 50
_SOFTNESS = 0.6
"""Of the clusters' variance. About a tenth of a path then lies between two decoders."""
_LEAST_VARIANCE = 1e-3
"""Keeps the logits finite where each cluster is one place."""


@dataclass
class GateConfig:
    """The gate that divides rays among the decoders."""

    width: int = 32
    """Width of its hidden layers."""
    layers: int = 1
    """Number of hidden layers."""
    waves: int = 32
    """Random Fourier features of the ray, given beside the ray itself. With 0 the gate can only vary slowly."""
    origin_frequency: float = 0.15
    """Typical radians that a wave turns between neighbouring cameras."""
    direction_frequency: float = 1.0
    """Typical radians that a wave turns for a radian of direction."""
    temperature: float = 1.0
    """Divides the logits."""
    initial_gain: float = 10.0
    """Multiplies the last layer's first weights, so that the decoders see different rays from the start. Only in the
    published form."""


class Gate(nn.Module):
    centre: Tensor
    spread: Tensor
    """[6] each: they bring origins and directions into [-1, 1]."""
    frequencies: Tensor
    phases: Tensor

    def __init__(self, config: GateConfig, decoders: int) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("centre", torch.zeros(6))
        self.register_buffer("spread", torch.ones(6))
        self.register_buffer("frequencies", torch.zeros(6, config.waves))
        self.register_buffer("phases", torch.rand(config.waves) * 2 * math.pi)
        widths = [6 + config.waves, *[config.width] * config.layers, decoders]
        layers = [nn.Linear(*pair) for pair in itertools.pairwise(widths)]
        layers[-1].weight.data *= config.initial_gain
        self.mlp = nn.Sequential(
            *[module for layer in layers[:-1] for module in (layer, nn.ReLU(inplace=True))], layers[-1]
        )

    def fit_cameras(self, positions: Tensor) -> None:
        """Adapts the inputs to the training cameras at `positions` [V, 3].

        The waves are long next to the cameras' spacing, so that a new view is gated like its neighbours.
        """
        low, high = positions.aminmax(dim=0)
        spread = float((high - low).max() / 2) or 1.0  # cameras on a tripod have no extent
        distinct = ((positions - low) / spread).mul(1000).round().unique(dim=0) / 1000  # a rig's cameras count once
        neighbours = torch.cdist(distinct, distinct).topk(min(3, len(distinct)), largest=False).values[:, -1]
        spacing = float(neighbours.median()) or math.inf
        self.centre[:3], self.spread[:3] = (low + high) / 2, spread
        self.frequencies.normal_()
        self.frequencies[:3] *= self.config.origin_frequency / spacing
        self.frequencies[3:] *= self.config.direction_frequency

    def forward(self, origins: Tensor, directions: Tensor) -> Tensor:
        """Scores [K, R] that add up to one for each of the rays [R, 3]."""
        # Rays last, to vectorise along them.
        inputs = (torch.cat([origins.T, directions.T]).detach() - self.centre[:, None]) / self.spread[:, None]
        waves = torch.addmm(self.phases[:, None], self.frequencies.T, inputs).sin_()
        return (self._logits(inputs, waves) / self.config.temperature).softmax(0)

    def _logits(self, inputs: Tensor, waves: Tensor) -> Tensor:
        return self.mlp(torch.cat([inputs, waves]).T).T


class RegionalGate(Gate):
    """Starts by giving each decoder the rays of one cluster of cameras. Its MLP learns to move the borders."""

    slopes: Tensor
    offsets: Tensor
    """[K, 3] and [K, 1]. Squared distances from the clusters' centres differ only by terms linear in the origin."""

    def __init__(self, config: GateConfig, decoders: int) -> None:
        super().__init__(replace(config, initial_gain=0), decoders)
        self.register_buffer("slopes", torch.zeros(decoders, 3))
        self.register_buffer("offsets", torch.zeros(decoders, 1))

    def fit_cameras(self, positions: Tensor) -> None:
        super().fit_cameras(positions)
        positions = (positions.to(self.centre) - self.centre[:3]) / self.spread[:3]
        centres = cluster_centres(positions, len(self.slopes))
        softness = _SOFTNESS * torch.cdist(positions, centres).amin(1).square().mean().clamp(min=_LEAST_VARIANCE)
        self.slopes.copy_(2 * centres / softness)
        self.offsets.copy_(-centres.square().sum(1, keepdim=True) / softness)

    def _logits(self, inputs: Tensor, waves: Tensor) -> Tensor:
        return super()._logits(inputs, waves) + torch.addmm(self.offsets, self.slopes, inputs[:3])


def cluster_centres(positions: Tensor, count: int) -> Tensor:
    """[count, 3] by k-means, started from `positions` [V, 3] that are far apart."""
    centres = positions.mean(0, keepdim=True)
    for found in range(1, count + 1):
        centres = torch.cat([centres, positions[torch.cdist(positions, centres).amin(1).argmax(), None]])[-found:]
    for _ in range(_CLUSTERING_ROUNDS):
        nearest = torch.cdist(positions, centres).argmin(1)[:, None].expand(-1, 3)
        centres = centres.scatter_reduce(0, nearest, positions, "mean", include_self=False)
    return centres
