"""The numba kernels as differentiable functions. Maps have a multiple of 16 channels."""

from typing import Any

import torch
from torch import Tensor

from gnt_pretrain_ns.kernels import gathering
from radnerf_ns.common.launch import on_tensors


def _by_pixel(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).contiguous()


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, grid: Tensor, published: bool) -> Tensor:
        maps, grid = _by_pixel(maps), grid.contiguous()
        ctx.shape, ctx.published = maps.shape, published
        ctx.save_for_backward(grid)
        samples = maps.new_empty(len(maps), grid.shape[-1], maps.shape[-1])
        on_tensors(gathering.lookup)(maps, grid, published, samples)
        return samples

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradient = upstream.new_zeros(ctx.shape)
        on_tensors(gathering.lookup_gradient)(gradient, *ctx.saved_tensors, ctx.published, upstream.contiguous())
        return gradient.permute(0, 3, 1, 2), None, None


class _Moments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, grid: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        inputs = _by_pixel(maps), grid.contiguous(), weights.contiguous()
        mean, variance = (maps.new_empty(grid.shape[-1], maps.shape[1]) for _ in range(2))
        on_tensors(gathering.moments)(*inputs, mean, variance)
        ctx.save_for_backward(*inputs, mean)
        ctx.mark_non_differentiable(mean)
        return mean, variance

    @staticmethod
    def backward(ctx: Any, _: Tensor, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradient = torch.zeros_like(ctx.saved_tensors[0])
        on_tensors(gathering.variance_gradient)(*ctx.saved_tensors, upstream.contiguous(), gradient)
        return gradient.permute(0, 3, 1, 2), None, None


lookup = _Lookup.apply
moments = _Moments.apply
