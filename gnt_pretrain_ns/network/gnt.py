"""GNT: from source photographs and rays to colours."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from gnt_pretrain_ns.geometry import sampling
from gnt_pretrain_ns.geometry.conventions import Conventions, PublishedConventions
from gnt_pretrain_ns.geometry.projection import Projector
from gnt_pretrain_ns.geometry.sampling import TargetRays
from gnt_pretrain_ns.kernels import kernels_for, reference
from gnt_pretrain_ns.network.blending import Blend, Statistics
from gnt_pretrain_ns.network.config import NetworkConfig, Sampling
from gnt_pretrain_ns.network.cost_volume import COST_FEATURES, CostVolume, CostVolumeNet, interpolate
from gnt_pretrain_ns.network.encoders import ENCODERS
from gnt_pretrain_ns.network.transformers import (
    LayerNorm,
    Mlp,
    PositionalMlp,
    RayAttention,
    Transformer,
    ViewAttention,
    Views,
    sinusoids,
)

_UNIFORM_SHARE = 0.125
"""Of the samples that the cost volume places, so that the fine pass can overrule it."""


@dataclass(frozen=True)
class Encoded:
    """V source photographs. All maps of a view cover the same field."""

    images: Tensor
    """[V, 3, H, W], or [V, 4, H, W] with a mask."""
    features: Tensor
    descriptors: Tensor | None
    """For the cost volume."""


@dataclass(frozen=True)
class Context:
    """What all rays of one target camera share."""

    encoded: Encoded
    projector: Projector
    cost_volume: CostVolume | None

    def map_tensors(self, change: Callable[[Tensor], Tensor]) -> "Context":
        """With each learned tensor that rays read changed."""
        return Context(
            replace(self.encoded, features=change(self.encoded.features)),
            self.projector,
            self.cost_volume and replace(self.cost_volume, features=change(self.cost_volume.features)),
        )


@dataclass(frozen=True)
class Pass:
    """One run of the transformers over R rays of S samples."""

    rgb: Tensor
    """[R, 3], not clamped."""
    u: Tensor
    """[R, S]"""
    weights: Tensor
    """[R, S], from the last attention along the ray. They sum to 1."""
    tokens: Tensor
    """[R, S, W], from the last block."""
    cost_features: Tensor | None = None
    """[R, coarse samples, COST_FEATURES], from the cost volume."""
    view_weights: Tensor | None = None
    """[V, R * S], where colours are blended."""


class Gnt(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.conventions = PublishedConventions() if config.published else Conventions()
        width, dropout = config.width, config.dropout
        self.encoder = ENCODERS[config.encoder](config.encoder_width, config.features)
        self.embed = Statistics(config.features, width) if config.statistics else Mlp(3 + config.features, width, width)
        if config.matching:
            self.cost_volume_net = CostVolumeNet(self.encoder.coarse_channels)
            self.from_cost_features = nn.Linear(COST_FEATURES, width, bias=False)
        blocks = range(config.blocks)
        self.view_transformers = nn.ModuleList(
            Transformer(ViewAttention(width, dropout), width, dropout) for _ in blocks
        )
        self.positional_mlps = nn.ModuleList(PositionalMlp(width, 3 + 6 * config.frequencies) for _ in blocks[::2])
        self.ray_transformers = nn.ModuleList(
            Transformer(RayAttention(width, config.heads, dropout), width, dropout) for _ in blocks
        )
        self.norm, self.colour = LayerNorm(width), nn.Linear(width, 3)
        if config.blending:
            self.blend = Blend(width)
            nn.init.zeros_(self.colour.weight)
        nn.init.constant_(self.colour.bias, 0 if config.blending else 0.5)

    def encode(self, images: Tensor) -> Encoded:
        """Photographs of one size, in [0, 1]."""
        rgb = images[:, :3]
        if (size := self._encoder_size(*images.shape[2:])) != images.shape[2:]:
            rgb = functional.interpolate(rgb, size, mode="bicubic", antialias=True)
        rgb = rgb.contiguous(memory_format=torch.channels_last)
        features, coarse = self.encoder(rgb)
        descriptors = self.cost_volume_net.descriptors(rgb, coarse) if self.config.matching else None
        return Encoded(images, features.float(), descriptors)

    def _encoder_size(self, height: int, width: int) -> tuple[int, ...]:
        shrink = min(1.0, math.sqrt(self.config.encoder_pixels / (height * width)))
        multiple = self.encoder.stride if self.conventions.features_cover_exactly else self.encoder.needed_multiple
        sides = (multiple * round(side * shrink / multiple) for side in (height, width))
        return tuple(max(side, self.encoder.least_side) for side in sides)

    def context(self, encoded: Encoded, projector: Projector, rays: TargetRays, counts: Sampling) -> Context:
        """For these rays, or any part of them."""
        if not self.config.matching:
            return Context(encoded, projector, None)
        return Context(encoded, projector, self.cost_volume_net(encoded.descriptors, projector, rays, counts.coarse))

    def forward(self, context: Context, rays: TargetRays, counts: Sampling) -> list[Pass]:
        """Each pass, of which the last gives the picture."""
        if context.cost_volume is not None:
            cost_features = context.cost_volume.along(rays)
            u = sampling.by_weight(cost_features[..., 0].detach(), counts.fine, _UNIFORM_SHARE, self.training)
            weights, others = interpolate(cost_features, u).tensor_split([1], -1)
            hints = torch.cat([0.5 * (counts.coarse * weights + 0.01).log(), others], -1)
            return [replace(self._run(context, rays, u, hints), cost_features=cost_features)]
        coarse = self._run(context, rays, sampling.evenly(rays, counts.coarse, self.training))
        if not counts.fine:
            return [coarse]
        u = sampling.by_weight(coarse.weights.detach(), counts.fine, 0.5, self.training)
        return [coarse, self._run(context, rays, u)]

    def _run(self, context: Context, rays: TargetRays, u: Tensor, cost_features: Tensor | None = None) -> Pass:
        config, conventions = self.config, self.conventions
        points = rays.points(u)
        headings = functional.normalize(rays.directions, dim=-1)
        grid, seen = context.projector(points)
        towards_target = -headings.T.repeat_interleave(u.shape[1], 1)
        differences = context.projector.direction_differences(points, towards_target, conventions)
        colours = reference.lookup(context.encoded.images, grid, conventions.align_corners, cubic=config.blending).mT
        if colours.shape[1] == 4:
            colours, seen = colours[:, :3], seen * (colours[:, 3] > 0.5)
        features = kernels_for(grid.device).lookup(context.encoded.features, grid, conventions.align_corners)

        dtype = torch.get_autocast_dtype(u.device.type) if torch.is_autocast_enabled(u.device.type) else u.dtype
        if config.statistics:
            features, tokens = self.embed(colours, features.to(dtype), differences, seen)
        else:
            features = self.embed(torch.cat([colours.mT, features], -1))
            tokens = features.amax(0)
        tokens = tokens.unflatten(0, u.shape)
        if cost_features is not None:
            tokens = tokens + self.from_cost_features(cost_features)
        # The CPU's kernel reads float32, so the features are converted once and not in each block.
        views = Views(features.float() if features.is_cpu else features, differences, seen)

        codes = [sinusoids(x, config.frequencies).to(dtype) for x in (conventions.positions(rays, u, points), headings)]
        for block, (across, along) in enumerate(zip(self.view_transformers, self.ray_transformers, strict=True)):
            attended = across(tokens, views)
            if block % 2 == 0:
                attended = self.positional_mlps[block // 2](attended, *codes)
            tokens = along(attended)
        tokens = self.norm(tokens)

        if config.blending:
            blended, weights, of_views = self.blend(tokens, views._replace(features=features), colours)
            summary = (weights[..., None] * tokens).sum(1)
            return Pass(blended + 0.1 * self.colour(summary).float(), u, weights, tokens, view_weights=of_views)
        with torch.no_grad():
            weights = cast(Transformer, along).ray_weights(attended, conventions.depth_queries)
        summary = tokens.float().mean(1)
        with torch.autocast(u.device.type, enabled=False):
            return Pass(self.colour(summary), u, weights, tokens)
