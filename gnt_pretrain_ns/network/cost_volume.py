"""The cost volume (as in MVSNet): where along a camera's rays the sources agree.

It works in the target camera's frame, on a lattice of h x w rays about four source pixels apart, with S evenly spaced
samples on each. A small 3D U-Net turns the variance of learned features across views into a distribution along each
ray, and into a few more features for the fine pass.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from gnt_pretrain_ns.geometry.projection import Projector
from gnt_pretrain_ns.geometry.sampling import TargetRays, evenly
from gnt_pretrain_ns.kernels import kernels_for
from gnt_pretrain_ns.network.convolution import VolumeConvolution, VolumeDoubling
from gnt_pretrain_ns.network.encoders import Residual

STRIDE = 4
"""Pixels between the lattice's rays."""
COST_FEATURES = 8
"""Channels of the regularised volume. The first is the sample's weight."""
_CHANNELS, _COLOUR_GAIN = 16, 4.0
_MIN_LATTICE, _MAX_LATTICE = 2**12, 2**15
"""Between these it has no more nodes than there are rays, which keeps the viewer's first small frames quick."""
_POINTS_AT_ONCE = {"cpu": 2**16, "cuda": 2**20}
_COLOUR_TOLERANCE = 0.02


@dataclass(frozen=True)
class CostVolume:
    """After regularisation."""

    window: Tensor
    """[2, 2]: the least and greatest plane coordinates that the lattice covers."""
    features: Tensor
    """[h, w, S, COST_FEATURES]"""
    lattice: TargetRays
    colours: Tensor
    """[h * w, S, 3], the mean of the sources' blurred colours."""

    def along(self, rays: TargetRays) -> Tensor:
        """The features [R, S, COST_FEATURES] for any rays in the window."""
        return self.sample(self.features.flatten(2), rays).view(len(rays), -1, COST_FEATURES)

    def sample(self, values: Tensor, rays: TargetRays) -> Tensor:
        """[R, C] of any values on the lattice [h, w, C]."""
        grid = 2 * (rays.directions[:, :2] - self.window[0]) / (self.window[1] - self.window[0]) - 1
        return kernels_for(grid.device).lookup(values.permute(2, 0, 1)[None], grid.T[None], False)[0]

    def loss(self, target: Projector, image: Tensor) -> Tensor:
        """How unlikely the target's blurred colours are under the weights. `image` [1, 4, H, W] ends with its mask."""
        grid, inside = target(self.lattice.directions.T)
        blurred = functional.avg_pool2d(image, STRIDE, 1, STRIDE // 2, count_include_pad=False)
        grid = _scaled(grid, [side / (side + 1) for side in image.shape[:1:-1]])  # pooling added a pixel
        truth = functional.grid_sample(blurred, grid.mT[:, None], padding_mode="border", align_corners=False)[0, :, 0].T
        errors = (self.colours - truth[:, None, :3]).abs_().sum(-1) / 3
        likelihood = (self.features[..., 0].flatten(0, 1) / (1 + (errors / _COLOUR_TOLERANCE).square())).sum(-1)
        return -(likelihood.log() * inside[0] * (truth[:, 3] > 0.999)).mean()


def interpolate(features: Tensor, u: Tensor) -> Tensor:
    """Features [R, S, C] at other normalised disparities [R, F]."""
    at = u[..., None] * (features.shape[1] - 1)
    low = at.floor().clamp_(max=features.shape[1] - 2)
    index = low.long().expand(-1, -1, features.shape[2])
    before, after = features.gather(1, torch.cat([index, index + 1], 1)).chunk(2, 1)
    return before.lerp(after, at - low)


def depth_nll(features: Tensor, u: Tensor) -> Tensor:
    """The negative log likelihood [R] of surfaces at `u` [R], under the weights in `features` [R, S, C]."""
    return -(interpolate(features[..., :1], u[:, None])[:, 0, 0] + 1e-4).log()


def confidence(features: Tensor, u: Tensor) -> Tensor:
    """The weight [R] that `features` [R, S, C] give to the three samples around `u` [R]."""
    samples = features.shape[1]
    apart = (torch.arange(samples, device=u.device) - (samples - 1) * u[:, None]).abs_()
    return (features[..., 0] * (2 - apart).clamp_(0, 1)).sum(1).clamp_(max=1)


class CostVolumeNet(nn.Module):
    def __init__(self, encoder_channels: int) -> None:
        super().__init__()
        self.describe = nn.Conv2d(encoder_channels, _CHANNELS - 3, 1)
        self.from_costs, self.from_coverage = nn.Linear(_CHANNELS, 16), nn.Linear(2, 16, bias=False)
        self.at_full = VolumeConvolution(16, 16, 3, padding=1)
        self.to_half = nn.Sequential(VolumeConvolution(16, 32, 2, 2), Residual(VolumeConvolution, 32, 1))
        self.to_quarter = nn.Sequential(
            VolumeConvolution(32, 48, 2, 2), Residual(VolumeConvolution, 48), Residual(VolumeConvolution, 48)
        )
        self.from_quarter, self.at_half = VolumeDoubling(48, 32), Residual(VolumeConvolution, 32, 1)
        self.from_half = VolumeDoubling(32, 16)
        self.out = nn.Linear(16, COST_FEATURES)

    def descriptors(self, images: Tensor, encoded: Tensor) -> Tensor:
        """What is matched [V, 16, H / 4, W / 4]: three channels of colour, and the rest learned."""
        colours = functional.avg_pool2d(images, STRIDE, ceil_mode=True)
        return torch.cat([_COLOUR_GAIN * colours, self.describe(encoded).float()], 1)

    def forward(self, descriptors: Tensor, projector: Projector, rays: TargetRays, samples: int) -> CostVolume:
        """Covers `rays`."""
        nodes_per_unit = _scaled(projector.scales, [side / 2 for side in descriptors.shape[:1:-1]]).mean((0, 2))
        window, (width, height), lattice = _lattice(rays, nodes_per_unit)
        size = _POINTS_AT_ONCE.get(descriptors.device.type, _POINTS_AT_ONCE["cpu"]) // samples
        parts = [
            self._compare(descriptors, projector, lattice[at : at + size], samples)
            for at in range(0, len(lattice), size)
        ]
        costs, colours = (torch.cat(part) for part in zip(*parts, strict=True))
        logits, others = (
            self._regularise(costs.view(height, width, samples, -1)).float().split([1, COST_FEATURES - 1], -1)
        )
        features = torch.cat([(4 * logits[..., 0]).softmax(-1)[..., None], others], -1)
        return CostVolume(window, features, lattice, colours.view(len(lattice), samples, 3))

    def _compare(
        self, descriptors: Tensor, projector: Projector, rays: TargetRays, samples: int
    ) -> tuple[Tensor, Tensor]:
        grid, seen = projector(rays.points(evenly(rays, samples, jitter=False)))
        closeness = projector.closeness()
        weights = seen * (closeness / closeness.sum())
        coverage = weights.sum(0)
        weights /= coverage.clamp(min=1e-9)
        mean, variance = kernels_for(grid.device).moments(descriptors, grid, weights)
        # One view agrees with itself. Its variance is 0 of a possible 0, which the epsilons turn into a cost of 1.
        possible = (1 - weights.square().sum(0)) * (coverage > 0)
        costs = (variance + 1e-3).log() - (possible + 1e-3).log()[:, None]
        embedded = self.from_costs(0.5 * costs + 2) + self.from_coverage(torch.stack([coverage, possible], -1))
        return embedded.relu_(), mean[:, :3] / _COLOUR_GAIN

    def _regularise(self, costs: Tensor) -> Tensor:
        full = costs[None].permute(0, 4, 1, 2, 3)
        full = full + self.at_full(full)
        half = self.to_half(full.relu())
        half = self.at_half(half + self.from_quarter(self.to_quarter(half)))
        return self.out((full + self.from_half(half)).relu_().permute(0, 2, 3, 4, 1).squeeze(0))


def _scaled(coordinates: Tensor, factors: list[float]) -> Tensor:
    """[V, 2, N] times a factor for x and for y. A tensor of them would be a copy from the host."""
    return torch.stack([axis * factor for axis, factor in zip(coordinates.unbind(1), factors, strict=True)], 1)


def _lattice(rays: TargetRays, nodes_per_unit: Tensor) -> tuple[Tensor, list[int], TargetRays]:
    """The window around the rays, the lattice's width and height, which are multiples of 4, and its rays."""
    least, most = rays.directions[:, :2].aminmax(dim=0)
    extent = (most - least).maximum(4 / nodes_per_unit)
    window = torch.stack([most + least - extent, most + least + extent]) / 2
    wanted = (extent * nodes_per_unit).tolist() if rays.crop is None else [side / STRIDE for side in rays.crop]
    shrink = min(1.0, math.sqrt(min(max(len(rays), _MIN_LATTICE), _MAX_LATTICE) / math.prod(wanted)))
    counts = [4 * max(1, round(count * shrink / 4)) for count in wanted]
    x, y = ((torch.arange(count, device=window.device) + 0.5) / count for count in counts)
    plane = window[0] + extent * torch.stack(torch.meshgrid(x, y, indexing="xy"), -1).view(-1, 2)
    directions = functional.pad(plane, (0, 1), value=1.0)
    return window, counts, replace(rays, origins=torch.zeros_like(directions), directions=directions)
