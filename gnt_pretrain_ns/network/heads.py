"""The head that tasks share. It reads each ray's tokens and, with a cost volume, the surfaces around the ray."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from gnt_pretrain_ns.geometry.sampling import TargetRays, evenly, median
from gnt_pretrain_ns.network.config import NetworkConfig
from gnt_pretrain_ns.network.cost_volume import COST_FEATURES, CostVolume, depth_nll
from gnt_pretrain_ns.network.encoders import Residual
from gnt_pretrain_ns.network.gnt import Pass

_CHANNELS, _HIDDEN = 32, 64


@dataclass(frozen=True)
class HeadOutput:
    """What the head makes of R rays. Depths are z, in the rays' unit."""

    rays: TargetRays
    values: Tensor
    """[R, channels], for the task to interpret."""
    log_depth: Tensor
    """[R], by the head's own weights on the samples."""
    smooth_log_depth: Tensor
    """[R], by the context net, where there is a cost volume."""
    cost_features: Tensor | None

    def depth_nll(self, depths: Tensor) -> Tensor:
        """The negative log likelihood [R] of these depths under the cost volume's weights. 0 without one."""
        if self.cost_features is None:
            return torch.zeros_like(depths)
        return depth_nll(self.cost_features, self.rays.normalised_disparity(depths))


class ContextNet(nn.Module):
    """A U-Net over the cost volume's lattice, on the shape of the surface that it found."""

    def __init__(self) -> None:
        super().__init__()
        widths = (_CHANNELS, 48, 64, 64)
        self.embed = nn.Conv2d(COST_FEATURES + 12, _CHANNELS, 3, padding=1)
        pairs = list(pairwise(widths))
        self.down = nn.ModuleList(nn.Sequential(nn.Conv2d(a, b, 3, 2, 1), Residual(nn.Conv2d, b)) for a, b in pairs)
        self.shrink = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairs)
        self.up = nn.ModuleList(Residual(nn.Conv2d, a) for a, _ in pairs)

    def forward(self, cost_volume: CostVolume) -> Tensor:
        """[h, w, 32]. The first channel is a log depth."""
        inputs, log_depth = _surface(cost_volume)
        levels = [self.embed(inputs.permute(2, 0, 1)[None])]
        for down in self.down:
            levels.append(down(levels[-1].relu()))
        x = levels.pop()
        for shrink, up in zip(reversed(self.shrink), reversed(self.up), strict=True):
            skip = levels.pop()
            x = up(skip + functional.interpolate(shrink(x), skip.shape[2:], mode="bilinear"))
        x = x[0].permute(1, 2, 0).float()
        return torch.cat([log_depth[..., None] + 0.25 * x[..., :1], x[..., 1:]], -1)


def _surface(cost_volume: CostVolume) -> tuple[Tensor, Tensor]:
    """What is known at each node [h, w, COST_FEATURES + 12], and its log depth [h, w]."""
    (height, width, samples, _), rays = cost_volume.features.shape, cost_volume.lattice
    weights, others = cost_volume.features.flatten(0, 1).tensor_split([1], -1)
    found = (weights * others).sum(1)
    with torch.no_grad(), torch.autocast(found.device.type, enabled=False):
        u = evenly(rays, samples, jitter=False)
        middle = median(u, weights[..., 0])
        doubt = ((weights[..., 0] * (u - middle[:, None]).abs()).sum(1) + 0.005).log() + 3
        depths = rays.depths(middle)
        points = (depths[:, None] * rays.directions).view(height, width, 3)
        down, right = torch.gradient(points, dim=(0, 1))
        normals = functional.normalize(torch.linalg.cross(down, right), dim=-1).view(-1, 3)
        log_depth = depths.log().view(height, width)
        steps = [(20 * slope).tanh().view(-1, 1) for slope in torch.gradient(log_depth)]
        colours = 4 * (weights * cost_volume.colours).sum(1) - 2
        shape = [doubt[:, None], normals, (normals @ rays.up)[:, None], *steps, _bearings(rays, depths), colours]
    return torch.cat([found, *shape], -1).view(height, width, -1), log_depth


def _bearings(rays: TargetRays, depths: Tensor) -> Tensor:
    """[R, 3]: a point's depth and height above the camera, beside the typical depth, and its ray's slope."""
    slopes = (rays.directions * rays.up).sum(-1)
    distances = depths / rays.typical
    return torch.stack([distances.log(), (3 * slopes * distances).asinh(), 2 * slopes], -1)


class Head(nn.Module):
    def __init__(self, network: NetworkConfig, channels: int) -> None:
        super().__init__()
        self.context_net = ContextNet() if network.matching else None
        self.sample_logit = nn.Linear(network.width, 1, bias=False)
        inputs = network.width + 4 + _CHANNELS * network.matching
        self.layers = nn.Sequential(nn.Linear(inputs, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, channels))
        nn.init.zeros_(self.sample_logit.weight)

    def context_features(self, cost_volume: CostVolume | None) -> Tensor | None:
        """What all rays of a camera share."""
        return None if self.context_net is None else self.context_net(cost_volume)

    def forward(
        self, rays: TargetRays, last: Pass, cost_volume: CostVolume | None, context_features: Tensor | None
    ) -> HeadOutput:
        weights = (self.sample_logit(last.tokens)[..., 0].float() + (last.weights + 1e-4).log()).softmax(-1)
        logs = rays.depths(last.u).log()
        smooth = log_depth = (weights * logs).sum(-1)
        spread = ((weights * (logs - log_depth[:, None]).abs()).sum(-1, keepdim=True) + 0.01).log() + 3
        inputs = [(weights[..., None] * last.tokens).sum(1), spread, _bearings(rays, log_depth.detach().exp())]
        if cost_volume is not None and context_features is not None:
            around = cost_volume.sample(context_features, rays)
            smooth = around[:, 0]
            inputs += [(5 * (smooth - log_depth)).tanh()[:, None], around[:, 1:]]
        return HeadOutput(rays, self.layers(torch.cat(inputs, -1)).float(), log_depth, smooth, last.cost_features)
