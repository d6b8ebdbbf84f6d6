"""What is divided among the K: rays, as in Rad-NeRF, or as in the paper's baselines images, cameras or samples.

To add a routing, subclass `Routing`, and name it in `RoutingName` and `_ROUTINGS`.
"""

import itertools
from typing import Any, Literal

import torch
from torch import Tensor, nn

from radnerf_ns.field.proximity import shares_by_distance
from radnerf_ns.field.rays import Rays
from radnerf_ns.gate import Gate, GateConfig, RegionalGate, cluster_centres

RoutingName = Literal["ray", "image", "point", "block"]


def fuse(weights: Tensor, values: Tensor) -> Tensor:
    """The mixture [R, C], by `weights` [n, R], of what n decoders rendered [n, R, C]."""
    return (weights[..., None] * values).sum(0)


class Routing(nn.Module):
    """This base divides nothing: one decoder takes every ray."""

    noise_per_sample = 0
    """How many random numbers `route_features` takes in training."""
    learning_rate: Literal["gate", "decoders"] = "gate"
    """Whose its weights train at."""

    def __init__(self, count: int, gate: GateConfig, *, features: int, width: int, is_sparse: bool = False) -> None:
        """`count` is K, `features` the hash grid's for a sample, and `width` that of the decoders."""
        super().__init__()

    @staticmethod
    def mlp_counts(count: int) -> tuple[int, int]:
        """How many density MLPs and colour MLPs the field has for this K. The second are its decoders."""
        return count, count

    def fit_cameras(self, positions: Tensor) -> None:
        """Adapts to the training cameras at `positions` [V, 3]."""

    def scores(self, rays: Rays) -> Tensor:
        """[decoders, R], adding up to one for each ray."""
        return torch.ones_like(rays.origins[None, :, 0])

    def route_features(self, features: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """What the decoders get for the hash grid's features [L, R * S, 4], and the loads [K] of any experts.

        `noise` [S * noise_per_sample, R] is uniform, and None outside training.
        """
        return features, None


class RayRouting(Routing):
    """Rad-NeRF: the gate reads each ray."""

    def __init__(self, count: int, gate: GateConfig, *, is_sparse: bool = False, **sizes: Any) -> None:
        super().__init__(count, gate, **sizes)
        self.gate = (RegionalGate if is_sparse else Gate)(gate, count)

    def fit_cameras(self, positions: Tensor) -> None:
        self.gate.fit_cameras(positions)

    def scores(self, rays: Rays) -> Tensor:
        return self.gate(rays.origins, rays.directions)


class ImageRouting(RayRouting):
    """The gate reads each ray's camera, so a whole image shares its scores."""

    def scores(self, rays: Rays) -> Tensor:
        return self.gate(rays.origins, rays.axes)


class BlockRouting(Routing):
    """Block-NGP: K colour MLPs, with fixed scores by nearness to the centres of K clusters of cameras."""

    centres: Tensor

    def __init__(self, count: int, gate: GateConfig, **sizes: Any) -> None:
        super().__init__(count, gate, **sizes)
        self.register_buffer("centres", torch.zeros(count, 3))

    @staticmethod
    def mlp_counts(count: int) -> tuple[int, int]:
        return 1, count

    def fit_cameras(self, positions: Tensor) -> None:
        self.centres.copy_(cluster_centres(positions, len(self.centres)))

    def scores(self, rays: Rays) -> Tensor:
        return shares_by_distance(rays.origins.detach(), self.centres).T


class PointRouting(Routing):
    """Switch-NGP: before one decoder, each sample's features go through one of K MLPs. A noisy top-1 gate picks it."""

    learning_rate = "decoders"

    def __init__(self, count: int, gate: GateConfig, *, features: int, width: int, **_: Any) -> None:
        super().__init__(count, gate, features=features, width=width)
        self.noise_per_sample = count
        self.gate = nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, count))
        self.layers = nn.ParameterList(
            torch.randn(count, *shape) * (2 / shape[0]) ** 0.5
            for shape in itertools.pairwise((features, width, width, features))
        )

    @staticmethod
    def mlp_counts(count: int) -> tuple[int, int]:
        return 1, 1

    def route_features(self, features: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        x = features.transpose(0, 1).flatten(1)
        logits = self.gate(x).T
        scores = logits.softmax(0)
        # With Gumbel noise an expert is picked as often as its score says, so the scores' sum is the expected load.
        noisy = logits if noise is None else logits - (-noise.T.reshape(len(x), -1).T.log()).log()
        picked = noisy.max(0, keepdim=True).indices
        first, second, last = self.layers
        # Every expert runs, so that shapes are static. The score stays a factor, or colour would not train the gate.
        outputs = ((x @ first).relu() @ second).relu() @ last
        x = (outputs * (scores * torch.zeros_like(scores).scatter_(0, picked, 1))[..., None]).sum(0)
        return x.unflatten(1, (len(features), -1)).transpose(0, 1).contiguous(), scores.sum(1)


_ROUTINGS: dict[RoutingName, type[Routing]] = {
    "ray": RayRouting,
    "image": ImageRouting,
    "point": PointRouting,
    "block": BlockRouting,
}


def routing_class(name: RoutingName, count: int) -> type[Routing]:
    """With one decoder, a routing that only scores rays has nothing to decide, and no gate is built."""
    routing = _ROUTINGS[name]
    return Routing if count == 1 and routing.route_features is Routing.route_features else routing
