"""GNT: from source photographs and rays to colours."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from gnt_pretrain_ns.kernels import kernels_for, reference
from gnt_pretrain_ns.network import matching, sampling
from gnt_pretrain_ns.network.blending import Blend, Statistics
from gnt_pretrain_ns.network.config import NetworkConfig, Sampling
from gnt_pretrain_ns.network.encoder import LightUNet, ResUNet
from gnt_pretrain_ns.network.projection import Projector
from gnt_pretrain_ns.network.sampling import Rays
from gnt_pretrain_ns.network.transformers import (
    Mlp,
    Positioning,
    RayAttention,
    Transformer,
    ViewAttention,
    Views,
    sinusoids,
)

_UNIFORM_SHARE = 0.125
"""Of the samples that the matching pass places, so that the fine pass can overrule it."""


@dataclass(frozen=True)
class Encoded:
    """V source photographs. All maps of a view cover the same field."""

    images: Tensor
    """[V, 3, H, W], or [V, 4, H, W] with a mask."""
    features: Tensor
    descriptors: Tensor | None
    """For the matching pass."""


@dataclass(frozen=True)
class Context:
    """What all rays of one target camera share."""

    encoded: Encoded
    projector: Projector
    volume: matching.Volume | None
    surveyed: Tensor | None = None
    """What a task's head makes of the volume."""

    def map_tensors(self, change: Callable[[Tensor], Tensor]) -> "Context":
        """With each learned tensor that rays read changed."""
        return Context(
            replace(self.encoded, features=change(self.encoded.features)),
            self.projector,
            self.volume and replace(self.volume, findings=change(self.volume.findings)),
            None if self.surveyed is None else change(self.surveyed),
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
    findings: Tensor | None = None
    """[R, coarse samples, FINDINGS], of the matching pass."""


class Gnt(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config, width, dropout = config, config.width, config.dropout
        self.encoder = (LightUNet if config.encoder == "light" else ResUNet)(config.encoder_width, config.features)
        self.embed = Statistics(config.features, width) if config.statistics else Mlp(3 + config.features, width, width)
        if config.matching:
            self.matcher = matching.Matcher(self.encoder.coarse_channels)
            self.from_findings = nn.Linear(matching.FINDINGS, width, bias=False)
        blocks = range(config.blocks)
        self.view_transformers = nn.ModuleList(
            Transformer(ViewAttention(width, dropout), width, dropout) for _ in blocks
        )
        self.positionings = nn.ModuleList(Positioning(width, 3 + 6 * config.frequencies) for _ in blocks[::2])
        self.ray_transformers = nn.ModuleList(
            Transformer(RayAttention(width, config.heads, dropout), width, dropout) for _ in blocks
        )
        self.norm, self.colour = nn.LayerNorm(width), nn.Linear(width, 3)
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
        descriptors = self.matcher.descriptors(rgb, coarse) if self.config.matching else None
        return Encoded(images, features.float(), descriptors)

    def _encoder_size(self, height: int, width: int) -> tuple[int, ...]:
        shrink = min(1.0, math.sqrt(self.config.encoder_pixels / (height * width)))
        # Otherwise the features cover a little more than the image. The authors' code leaves it so.
        multiple = 8 if self.config.encoder == "light" else 1 if self.config.published else 16
        sides = (multiple * round(side * shrink / multiple) for side in (height, width))
        return tuple(max(side, self.encoder.least_side) for side in sides)

    def context(self, encoded: Encoded, projector: Projector, rays: Rays, counts: Sampling) -> Context:
        """For these rays, or any part of them."""
        volume = self.matcher(encoded.descriptors, projector, rays, counts.coarse) if self.config.matching else None
        return Context(encoded, projector, volume)

    def forward(self, context: Context, rays: Rays, counts: Sampling) -> list[Pass]:
        """Each pass, of which the last gives the picture."""
        if context.volume is not None:
            findings = context.volume.along(rays)
            u = sampling.by_weight(findings[..., 0].detach(), counts.fine, _UNIFORM_SHARE, self.training)
            weights, others = matching.interpolate(findings, u).tensor_split([1], -1)
            hints = torch.cat([0.5 * (counts.coarse * weights + 0.01).log(), others], -1)
            return [replace(self._run(context, rays, u, hints), findings=findings)]
        coarse = self._run(context, rays, sampling.evenly(rays, counts.coarse, self.training))
        if not counts.fine:
            return [coarse]
        u = sampling.by_weight(coarse.weights.detach(), counts.fine, 0.5, self.training)
        return [coarse, self._run(context, rays, u)]

    def _run(self, context: Context, rays: Rays, u: Tensor, findings: Tensor | None = None) -> Pass:
        config, points = self.config, rays.points(u)
        headings = functional.normalize(rays.directions, dim=-1)
        grid, seen = context.projector(points)
        towards_target = -headings.T.repeat_interleave(u.shape[1], 1)
        differences = context.projector.direction_differences(points, towards_target, config.published)
        colours = reference.lookup(context.encoded.images, grid, config.published, cubic=config.blending).mT
        if colours.shape[1] == 4:
            colours, seen = colours[:, :3], seen * (colours[:, 3] > 0.5)
        features = kernels_for(grid.device).lookup(context.encoded.features, grid, config.published)

        dtype = torch.get_autocast_dtype(u.device.type) if torch.is_autocast_enabled(u.device.type) else u.dtype
        if config.statistics:
            features, tokens = self.embed(colours, features.to(dtype), differences, seen)
        else:
            features = self.embed(torch.cat([colours.mT, features], -1))
            tokens = features.amax(0)
        tokens = tokens.unflatten(0, u.shape)
        if findings is not None:
            tokens = tokens + self.from_findings(findings)
        # The CPU's kernel reads float32, so the features are converted once and not in each block.
        views = Views(features.float() if features.is_cpu else features, differences, seen)

        if config.published:
            places = points.T.unflatten(0, u.shape)
        else:  # bounded however far the sample is
            places = torch.cat([rays.directions[:, None, :2].expand(*u.shape, 2), 2 * u[..., None] - 1], -1)
        codes = [sinusoids(x, config.frequencies).to(dtype) for x in (places, headings)]
        for block, (across, along) in enumerate(zip(self.view_transformers, self.ray_transformers, strict=True)):
            attending = across(tokens, views)
            if block % 2 == 0:
                attending = self.positionings[block // 2](attending, *codes)
            tokens = along(attending)
        tokens = self.norm(tokens)

        if config.blending:
            blended, weights = self.blend(tokens, views._replace(features=features), colours)
            summary = (weights[..., None] * tokens).sum(1)
            return Pass(blended + 0.1 * self.colour(summary).float(), u, weights, tokens)
        with torch.no_grad():
            weights = cast(Transformer, along).ray_weights(attending, slice(1 if config.published else None))
        summary = tokens.float().mean(1)
        with torch.autocast(u.device.type, enabled=False):
            return Pass(self.colour(summary), u, weights, tokens)
