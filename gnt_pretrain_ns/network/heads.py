"""The head that tasks share. It reads each ray's tokens and, with a cost volume, the surfaces around the ray."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from gnt_pretrain_ns.geometry.sampling import TargetRays, evenly, median
from gnt_pretrain_ns.network.config import NetworkConfig
from gnt_pretrain_ns.network.cost_volume import COST_FEATURES, CostVolume, depth_nll
from gnt_pretrain_ns.network.encoders import Residual
from gnt_pretrain_ns.network.gnt import Pass
from gnt_pretrain_ns.network.witnesses import COMPARED, Lenders, Lending, Witnesses

_CHANNELS, _HIDDEN = 32, 64
_READ = 48
"""The channels that a backbone's features are reduced to."""
_FEATURE_DROPOUT = {False: 0.2, True: 0.5}
"""For depth and for classes. A backbone's features are the same in every batch, and soon learned by heart."""
_OWN_DROPOUT = 0.3
"""The share of rays whose class must come from the backbone alone. In a few scenes, colour and place would tell it."""


@dataclass(frozen=True)
class HeadContext:
    """What all rays of one camera share."""

    cost_volume: CostVolume | None
    context_features: Tensor | None
    """What the context net makes of it."""
    sources: Witnesses | None
    lenders: Lenders | None
    is_training: bool

    def map_tensors(self, change: Callable[[Tensor], Tensor]) -> "HeadContext":
        """With each learned tensor that rays read changed."""
        around, sources = self.context_features, self.sources
        if sources and sources.features is not None:
            sources = replace(sources, features=change(sources.features))
        return replace(self, context_features=None if around is None else change(around), sources=sources)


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
    lent_logits: Tensor | None = None
    """[R, channels], where views lend their labels."""

    def depth_nll(self, depths: Tensor) -> Tensor:
        """The negative log likelihood [R] of these depths under the cost volume's weights. 0 without one."""
        if self.cost_features is None:
            return torch.zeros_like(depths)
        return depth_nll(self.cost_features, self.rays.normalised_disparity(depths))


class ContextNet(nn.Module):
    """A U-Net over the cost volume's lattice, on the shape of the surface that it found."""

    def __init__(self, gathered: int) -> None:
        """It also reads so many channels from the sources' backbone features."""
        super().__init__()
        self.from_gathered = nn.Linear(gathered, _CHANNELS, bias=False) if gathered else None
        widths = (_CHANNELS, 48, 64, 64)
        self.embed = nn.Conv2d(COST_FEATURES + 12, _CHANNELS, 3, padding=1)
        pairs = list(pairwise(widths))
        self.down = nn.ModuleList(nn.Sequential(nn.Conv2d(a, b, 3, 2, 1), Residual(nn.Conv2d, b)) for a, b in pairs)
        self.shrink = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairs)
        self.up = nn.ModuleList(Residual(nn.Conv2d, a) for a, _ in pairs)

    def forward(self, cost_volume: CostVolume, sources: Witnesses | None) -> Tensor:
        """[h, w, 32]. The first channel is a log depth."""
        inputs, log_depth = _surface(cost_volume)
        levels = [self.embed(inputs.permute(2, 0, 1)[None])]
        if self.from_gathered is not None and sources is not None:
            points = (log_depth.exp().view(-1, 1) * cost_volume.lattice.directions).T
            gathered = self.from_gathered(sources.gather(points, None)[:, :_READ])
            levels[0] = levels[0] + gathered.view(1, *log_depth.shape, -1).permute(0, 3, 1, 2)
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
    def __init__(
        self, network: NetworkConfig, channels: int, *, backbone_channels: int, lends: bool, classifies: bool
    ) -> None:
        """`backbone_channels` is 0 without a backbone."""
        super().__init__()
        self.classifies = classifies
        gathered = _READ if backbone_channels else 0
        self.context_net = ContextNet(gathered) if network.matching else None
        self.sample_logit = nn.Linear(network.width, 1, bias=False)
        inputs = network.width + 4 + _CHANNELS * network.matching + gathered
        self.layers = nn.Sequential(nn.Linear(inputs, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, channels))
        self.from_backbone = nn.Linear(backbone_channels, _READ) if backbone_channels else None
        self.lending = Lending(channels) if lends else None
        # A new head starts at the GNT's own depth, so that pretraining counts from the first step.
        for weight in (self.sample_logit.weight, *self.layers[-1].parameters()):
            nn.init.zeros_(weight)

    def context(
        self, cost_volume: CostVolume | None, sources: Witnesses | None, lenders: Lenders | None, *, is_training: bool
    ) -> HeadContext:
        if self.from_backbone is not None and sources and (features := sources.features) is not None:
            kept = functional.dropout(
                features.new_ones(features.shape[-1]).float(), _FEATURE_DROPOUT[self.classifies], is_training
            )
            read = functional.linear(features.float(), self.from_backbone.weight * kept, self.from_backbone.bias)
            sources = replace(sources, features=torch.cat([0.5 * read.float(), _compared(features)], -1))
            if lenders and lenders.features is not None:
                lenders = replace(lenders, features=_compared(lenders.features))
        around = None if self.context_net is None else self.context_net(cost_volume, sources)
        return HeadContext(cost_volume, around, sources, lenders, is_training)

    def forward(self, rays: TargetRays, last: Pass, context: HeadContext) -> HeadOutput:
        weights = (self.sample_logit(last.tokens)[..., 0].float() + (last.weights + 1e-4).log()).softmax(-1)
        logs = rays.depths(last.u).log()
        smooth = log_depth = (weights * logs).sum(-1)
        spread = ((weights * (logs - log_depth[:, None]).abs()).sum(-1, keepdim=True) + 0.01).log() + 3
        inputs = [(weights[..., None] * last.tokens).sum(1), spread, _bearings(rays, log_depth.detach().exp())]
        if context.cost_volume is not None and context.context_features is not None:
            around = context.cost_volume.sample(context.context_features, rays)
            smooth = around[:, 0]
            inputs += [(5 * (smooth - log_depth)).tanh()[:, None], around[:, 1:]]
        gathered, lent_logits = self._consult(rays, last, context)
        own = torch.cat(inputs, -1)
        if gathered and self.classifies and context.is_training:
            own = own * (torch.rand_like(own[:, :1]) > _OWN_DROPOUT)
        values = self.layers(torch.cat([own, *gathered], -1)).float()
        return HeadOutput(rays, values, log_depth, smooth, last.cost_features, lent_logits)

    def _consult(self, rays: TargetRays, last: Pass, context: HeadContext) -> tuple[list[Tensor], Tensor | None]:
        """Any backbone's features [R, C], from the views that gave each ray its colour. And any lent logits."""
        weights, sources, lenders = last.weights.detach(), context.sources, context.lenders
        gathered, likeness = [], None
        if sources:
            surface, of_views = rays.points(median(last.u, weights)[:, None]), last.view_weights
            of_views = None if of_views is None else (of_views.detach().unflatten(1, weights.shape) * weights).sum(-1)
            read, compared = sources.gather(surface, of_views).tensor_split([_READ], -1)
            gathered.append(read)
            if lenders:
                likeness = functional.cosine_similarity(lenders.look_up(surface)[0], compared.detach()[None], -1)
        if self.lending is None or lenders is None:
            return gathered, None
        return gathered, self.lending(lenders, rays, last.u, weights, last.rgb.detach(), likeness)


def _compared(features: Tensor) -> Tensor:
    return functional.pad(features, (0, COMPARED - features.shape[-1])).float()  # a negative pad cuts
