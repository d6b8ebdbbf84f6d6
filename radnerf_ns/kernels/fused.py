"""The buffers and autograd wiring that the compiled back ends share. Each supplies kernels that fill the buffers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from radnerf_ns.kernels.hash_levels import FEATURES, HashLevels
from radnerf_ns.kernels.interface import CHANNELS, Backend, Decoders, Style


class Queue(NamedTuple):
    """The work of `Backend.render`, sorted by decoder. Job c * R + r is choice c of ray r."""

    jobs: Tensor
    """[C * R] int64. Those that are skipped come last."""
    starts: Tensor
    """[K + 1] int64: decoder k has `jobs[starts[k] : starts[k + 1]]`."""


def _queue(choices: Tensor, cutoffs: Tensor, count: int) -> Queue:
    keys, jobs = choices.to(torch.uint8).masked_fill(cutoffs >= 1, count).flatten().sort(stable=True)
    return Queue(jobs, torch.searchsorted(keys, torch.arange(count + 1, dtype=keys.dtype, device=keys.device)))


@dataclass(frozen=True, kw_only=True)
class Kernels:
    """Functions that take the arguments which `FusedBackend` passes, outputs last. `d_x` is the gradient of x."""

    cast: Callable[..., None]
    sample: Callable[..., None]
    encode: Callable[..., None]
    encode_table_gradient: Callable[..., None]
    """Adds to its output."""
    encode_point_gradient: Callable[..., None]
    """Adds to its output."""
    render: Callable[..., None]
    """Its outputs start as zeros, which is right for a job that is skipped or empty."""
    render_gradients: Callable[..., None]
    """Adds to its outputs. `d_ray_features` has no rows when it is not wanted."""
    update_table: Callable[..., None]


class FusedBackend(Backend):
    def __init__(self, name: str, kernels: Kernels, *, is_graph_safe: bool) -> None:
        self.name, self.kernels, self.is_graph_safe = name, kernels, is_graph_safe

    def cast(self, lattices: Tensor, lenses: Tensor, c2w: Tensor, views: Tensor, xy: Tensor) -> tuple[Tensor, Tensor]:
        origins, directions = xy.new_empty(len(xy), 3), xy.new_empty(len(xy), 3)
        self.kernels.cast(lattices, lenses, c2w, views, xy, origins, directions)
        return origins, directions

    def sample(
        self,
        origins: Tensor,
        directions: Tensor,
        limits: Tensor,
        jitter: Tensor,
        grid: Tensor,
        *,
        samples: int,
        probes: int,
        floor: float,
    ) -> tuple[Tensor, Tensor]:
        edges, points = grid.new_empty(len(origins), samples + 1), grid.new_empty(len(origins), samples, 3)
        self.kernels.sample(origins, directions, limits, jitter, grid, probes, floor, edges, points)
        return edges, points

    def encode(self, points: Tensor, table: Tensor, levels: HashLevels) -> Tensor:
        return _Encode.apply(self.kernels, points, table, levels.scales, levels.extents)

    def render(
        self,
        features: Tensor,
        ray_features: Tensor,
        edges: Tensor,
        cutoffs: Tensor,
        choices: Tensor,
        decoders: Decoders,
        style: Style,
    ) -> tuple[Tensor, Tensor]:
        assert ray_features.shape[1] % 16 == 0, "the kernels read ray features in whole vectors"
        queue = _queue(choices, cutoffs, len(decoders.density_in))
        return _Render.apply(self.kernels, style, queue, features, ray_features, edges, cutoffs, *decoders)

    def update_table(
        self, table: Tensor, gradient: Tensor, square: Tensor, step_size: Tensor, *, decay: float, eps: float
    ) -> None:
        self.kernels.update_table(table, gradient, square, step_size.view(1), decay, eps)


class _Encode(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: Kernels, points: Tensor, table: Tensor, *scales_and_extents: Tensor) -> Tensor:
        features = points.new_empty(len(scales_and_extents[0]), len(points), FEATURES)
        kernels.encode(points, table, *scales_and_extents, features)
        ctx.kernels = kernels
        ctx.save_for_backward(points, table, *scales_and_extents)
        return features

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_features: Tensor) -> tuple[Tensor | None, ...]:
        points, table, *scales_and_extents = ctx.saved_tensors
        d_features, d_points = d_features.contiguous(), None
        if ctx.needs_input_grad[1]:
            d_points = torch.zeros_like(points)
            ctx.kernels.encode_point_gradient(points, table, *scales_and_extents, d_features, d_points)
        if ctx.needs_input_grad[2]:
            # Straight into `grad`: a returned gradient would cost three more passes over the whole table.
            if table.grad is None:
                table.grad = torch.zeros_like(table)
            ctx.kernels.encode_table_gradient(points, *scales_and_extents, d_features, table.grad)
        return None, d_points, None, None, None


class _Render(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, kernels: Kernels, style: Style, queue: Queue, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        features, ray_features, edges, cutoffs, *weights = inputs
        rendered = edges.new_zeros(*cutoffs.shape, CHANNELS)
        density = edges.new_zeros(*cutoffs.shape, edges.shape[1] - 1)
        kernels.render(features, ray_features, edges, cutoffs, queue, Decoders(*weights), style, rendered, density)
        ctx.kernels, ctx.style, ctx.queue = kernels, style, queue
        ctx.save_for_backward(rendered, density, *inputs)
        ctx.mark_non_differentiable(density)
        ctx.set_materialize_grads(False)
        return rendered, density

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_rendered: Tensor, _: None) -> tuple[Tensor | None, ...]:
        rendered, density, features, ray_features, edges, cutoffs, *weights = ctx.saved_tensors
        wants_rays = ctx.needs_input_grad[4]
        d_features, d_rays = torch.zeros_like(features), torch.zeros_like(ray_features[: None if wants_rays else 0])
        d_decoders = Decoders(*map(torch.zeros_like, weights))
        ctx.kernels.render_gradients(
            *(features, ray_features, edges, cutoffs, ctx.queue, Decoders(*weights), ctx.style),
            *(rendered, density, d_rendered.contiguous(), d_features, d_rays, d_decoders),
        )
        return None, None, None, d_features, d_rays if wants_rays else None, None, None, *d_decoders
