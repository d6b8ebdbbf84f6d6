"""The paper's other ways to divide a scene: by where the camera stands (Block-NGP), and by sample (Switch-NGP)."""

import itertools

import torch
from torch import Tensor, nn

from radnerf_ns.proximity import shares_by_distance
from radnerf_ns.rays import Rays

_CLUSTERING_ROUNDS = 50


class BlockGate(nn.Module):
    """Fixed scores, by nearness to the centres of K clusters of cameras."""

    centres: Tensor

    def __init__(self, blocks: int) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(blocks, 3))

    def fit_cameras(self, positions: Tensor) -> None:
        """k-means of `positions` [V, 3], started from cameras that are far apart."""
        centres = positions.mean(0, keepdim=True)
        for count in range(1, len(self.centres) + 1):
            centres = torch.cat([centres, positions[torch.cdist(positions, centres).amin(1).argmax(), None]])[-count:]
        for _ in range(_CLUSTERING_ROUNDS):
            nearest = torch.cdist(positions, centres).argmin(1)[:, None].expand(-1, 3)
            centres = centres.scatter_reduce(0, nearest, positions, "mean", include_self=False)
        self.centres.copy_(centres)

    def forward(self, rays: Rays) -> Tensor:
        """Scores [K, R]."""
        return shares_by_distance(rays.origins.detach(), self.centres).T


class Switch(nn.Module):
    """Sends each sample's features through one of K MLPs, which a noisy top-1 gate picks."""

    def __init__(self, experts: int, features: int, width: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, experts))
        self.layers = nn.ParameterList(
            torch.randn(experts, *shape) * (2 / shape[0]) ** 0.5
            for shape in itertools.pairwise((features, width, width, features))
        )

    def forward(self, features: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        """New features [L, N, 4] and the experts' loads [K]. `noise` [K, N] is uniform, and None outside training."""
        x = features.transpose(0, 1).flatten(1)
        logits = self.gate(x).T
        scores = logits.softmax(0)
        # With Gumbel noise an expert is picked as often as its score says, so the scores' sum is the expected load.
        picked = (logits if noise is None else logits - (-noise.log()).log()).max(0, keepdim=True).indices
        first, second, last = self.layers
        # Every expert runs, so that shapes are static. The score stays a factor, or colour would not train the gate.
        outputs = ((x @ first).relu() @ second).relu() @ last
        x = (outputs * (scores * torch.zeros_like(scores).scatter_(0, picked, 1))[..., None]).sum(0)
        return x.unflatten(1, (len(features), -1)).transpose(0, 1).contiguous(), scores.sum(1)
