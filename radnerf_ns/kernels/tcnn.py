"""The hash encoding and the MLPs on tiny-cuda-nn, in half precision, reading our parameters."""

import functools
from typing import Any

import tinycudann
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from radnerf_ns.kernels import load_backend
from radnerf_ns.kernels.hash_levels import FEATURES, HashLevels
from radnerf_ns.kernels.interface import GEOMETRY, Decoders
from radnerf_ns.kernels.reference import TorchBackend, composite

BATCH_MULTIPLE, WIDTH_MULTIPLE = 256, 16
"""tiny-cuda-nn takes batches, and pads an MLP's inputs and outputs, in multiples of these."""
GRADIENT_NORM = 16.0
"""Gradients are scaled to this norm: in half precision their entries then survive, and their sums stay finite."""


class TcnnBackend(TorchBackend):
    name = "tcnn"
    # Each stream has its own workspace, and growing it synchronises: warm up on the stream that is then captured.
    is_graph_safe = True

    def __init__(self) -> None:
        # tiny-cuda-nn's bindings have none of these. The fastest at hand keep it a fair baseline.
        fastest = load_backend("auto", torch.device("cuda"))
        self.cast, self.sample = fastest.cast, fastest.sample  # type: ignore[method-assign]
        self.update_table = fastest.update_table  # type: ignore[method-assign]

    def encode(self, points: Tensor, table: Tensor, levels: HashLevels) -> Tensor:
        grid = _hash_grid(levels.count, levels.log2_rows, levels.coarsest, levels.growth)
        features = _run(grid, points, table.flatten(), levels.count * FEATURES)
        # Left point by point in memory, which is how the MLPs read it.
        return features.unflatten(1, (levels.count, FEATURES)).transpose(0, 1)

    def render(
        self,
        features: Tensor,
        ray_features: Tensor,
        edges: Tensor,
        cutoffs: Tensor,
        decoders: Decoders,
        *,
        opaque_end: bool,
    ) -> tuple[Tensor, Tensor]:
        shape = (len(edges), edges.shape[1] - 1)
        features, ray_features = features.transpose(0, 1).flatten(1), ray_features[:, None].expand(*shape, -1)
        density_mlp, density_params = _mlp_from_weights(decoders.density_in, decoders.density_out)
        colour_mlp, colour_params = _mlp_from_weights(decoders.colour_in, decoders.colour_hidden, decoders.colour_out)
        log_density, logits = [], []
        for density, colour in zip(density_params, colour_params, strict=True):
            geometry = _run(density_mlp, features, density, GEOMETRY).unflatten(0, shape)
            inputs = torch.cat([geometry, ray_features], -1).flatten(0, 1)
            log_density.append(geometry[..., 0])
            logits.append(_run(colour_mlp, inputs, colour, 3).unflatten(0, shape))
        return composite(torch.stack(log_density), torch.stack(logits).sigmoid(), edges, cutoffs, opaque_end=opaque_end)


# Only the native modules are kept. They hold no parameters, and are handed ours at each call.
@functools.cache
def _hash_grid(levels: int, log2_rows: int, coarsest: int, growth: float) -> Any:
    sizes = {"n_levels": levels, "n_features_per_level": FEATURES, "log2_hashmap_size": log2_rows}
    config = {"otype": "HashGrid", "base_resolution": coarsest, "per_level_scale": growth, **sizes}
    return tinycudann.Encoding(3, config).native_tcnn_module


@functools.cache
def _mlp(inputs: int, width: int, hidden_layers: int, outputs: int) -> Any:
    config = {"otype": "FullyFusedMLP", "activation": "ReLU", "n_neurons": width, "n_hidden_layers": hidden_layers}
    return tinycudann.Network(inputs, outputs, config).native_tcnn_module


def _mlp_from_weights(*weights: Tensor) -> tuple[Any, Tensor]:
    """The MLP for layers [K, inputs, outputs], and its parameters [K, P]: each layer as [outputs, inputs], in turn."""
    first, *hidden, last = weights
    mlp = _mlp(first.shape[1], first.shape[2], len(hidden) + 1, last.shape[2])
    # Padded inputs read 1, so their weights must be 0.
    first = functional.pad(first, (0, 0, 0, -first.shape[1] % WIDTH_MULTIPLE))
    last = functional.pad(last, (0, -last.shape[2] % WIDTH_MULTIPLE))
    return mlp, torch.cat([layer.mT.flatten(1) for layer in (first, *hidden, last)], 1)


def _run(module: Any, inputs: Tensor, params: Tensor, width: int) -> Tensor:
    """The first `width` outputs of a native module, in float32."""
    if not torch.is_grad_enabled():  # or it would keep its activations
        inputs, params = inputs.detach(), params.detach()
    return _Run.apply(inputs, params, module, width)


class _Run(torch.autograd.Function):
    """tiny-cuda-nn's own wrapper takes and returns unscaled gradients in half precision, where ours underflow."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, params: Tensor, module: Any, width: int) -> Tensor:
        count = len(inputs)
        if count % BATCH_MULTIPLE:
            inputs = functional.pad(inputs, (0, 0, 0, -count % BATCH_MULTIPLE))
        # The module reads `requires_grad` to choose what it computes.
        inputs = inputs.detach().contiguous().requires_grad_(ctx.needs_input_grad[0])
        params = params.detach().half().requires_grad_(ctx.needs_input_grad[1])
        ctx.module = module
        ctx.activations, outputs = module.fwd(inputs, params)
        ctx.save_for_backward(inputs, params, outputs)
        return outputs[:count, :width].float()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        inputs, params, outputs = ctx.saved_tensors
        count, width = d_outputs.shape
        # Of shape [1], since a product with a scalar would stay in half precision. The floor prevents 0 / 0.
        unit = torch.linalg.vector_norm(d_outputs).clamp(min=1e-20).view(1) / GRADIENT_NORM
        scaled = torch.zeros_like(outputs)
        torch.div(d_outputs, unit, out=scaled[:count, :width])
        d_inputs, d_params = ctx.module.bwd(ctx.activations, inputs, params, outputs, scaled)
        d_inputs = None if d_inputs is None else d_inputs[:count] * unit
        return d_inputs, None if d_params is None else d_params * unit, None, None


BACKEND = TcnnBackend()
