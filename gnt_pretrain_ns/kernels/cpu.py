"""The numba kernels as differentiable functions. Maps have a multiple of 16 channels."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from gnt_pretrain_ns.kernels import bilinear, view_attention
from gnt_pretrain_ns.kernels.dropout import drop
from gnt_pretrain_ns.kernels.reference import Folded
from radnerf_ns.common.cpu.launch import THREADS, on_tensors


def _by_pixel(maps: Tensor) -> Tensor:
    return maps.permute(0, 2, 3, 1).contiguous()


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, grid: Tensor, align_corners: bool) -> Tensor:
        maps, grid = _by_pixel(maps), grid.contiguous()
        ctx.shape, ctx.align_corners = maps.shape, align_corners
        ctx.save_for_backward(grid)
        samples = maps.new_empty(len(maps), grid.shape[-1], maps.shape[-1])
        on_tensors(bilinear.lookup)(maps, grid, align_corners, samples)
        return samples

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradient = upstream.new_zeros(ctx.shape)
        on_tensors(bilinear.lookup_gradient)(gradient, *ctx.saved_tensors, ctx.align_corners, upstream.contiguous())
        return gradient.permute(0, 3, 1, 2), None, None


class _Moments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, grid: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        inputs = _by_pixel(maps), grid.contiguous(), weights.contiguous()
        mean, variance = (maps.new_empty(grid.shape[-1], maps.shape[1]) for _ in range(2))
        on_tensors(bilinear.moments)(*inputs, mean, variance)
        ctx.save_for_backward(*inputs, mean)
        ctx.mark_non_differentiable(mean)
        return mean, variance

    @staticmethod
    def backward(ctx: Any, _: Tensor, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradient = torch.zeros_like(ctx.saved_tensors[0])
        on_tensors(bilinear.variance_gradient)(*ctx.saved_tensors, upstream.contiguous(), gradient)
        return gradient.permute(0, 3, 1, 2), None, None


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rate: float, *tensors: Tensor) -> Tensor:
        ctx.noise = _seed(rate), rate
        ctx.save_for_backward(*tensors)
        out = tensors[0].new_empty(tensors[0].shape[1:])
        on_tensors(view_attention.attend)(
            view_attention.Inputs._make(tensors[:4]), Folded(*tensors[4:]), *ctx.noise, out
        )
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        inputs, folded = view_attention.Inputs(*ctx.saved_tensors[:4]), Folded(*ctx.saved_tensors[4:])
        rows = 5, folded.mix.shape[1], folded.angles.shape[1]
        padded = [functional.pad(matrix, (0, 0, 0, n - len(matrix))) for matrix, n in zip(folded, rows, strict=True)]
        transposed = Folded(*(matrix.T.contiguous() for matrix in padded))
        d_folded = Folded(*(matrix.new_zeros(THREADS, *matrix.shape) for matrix in padded))
        d_features, d_queries = (torch.empty_like(ctx.saved_tensors[index]) for index in (0, 3))
        gradients = d_features, d_queries, d_folded
        on_tensors(view_attention.attend_gradients)(
            inputs, folded, transposed, *ctx.noise, upstream.contiguous(), *gradients
        )
        d_matrices = (d.sum(0)[: len(matrix)] for d, matrix in zip(d_folded, folded, strict=True))
        return None, d_features, None, None, d_queries, *d_matrices


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, rate: float) -> Tensor:
        ctx.noise = _seed(rate), rate
        return _Dropout.backward(ctx, values)[0]

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        kept = torch.empty(upstream.shape)
        on_tensors(drop)(upstream.float().contiguous().view(-1), *ctx.noise, kept.view(-1))
        return kept.to(upstream.dtype), None


def _seed(rate: float) -> int:
    return int(torch.randint(2**31, ())) if rate else 0


def attend(features: Tensor, differences: Tensor, seen: Tensor, queries: Tensor, folded: Folded, rate: float) -> Tensor:
    tensors = (tensor.float().contiguous() for tensor in (features, differences, seen, queries, *folded))
    return _Attend.apply(float(rate), *tensors)


def dropout(values: Tensor, rate: float) -> Tensor:
    return _Dropout.apply(values, rate) if rate else values


lookup = _Lookup.apply
moments = _Moments.apply
