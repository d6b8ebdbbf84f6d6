"""The ray-wise soft gate: a small MLP from a ray's origin and direction to a score for each decoder."""

import itertools
import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn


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
    """Multiplies the last layer's first weights, so that the decoders see different rays from the start."""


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
        logits = self.mlp(torch.cat([inputs, waves]).T)
        return (logits.T / self.config.temperature).softmax(0)
