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
from radnerf_ns.kernels.interface import Decoders
from radnerf_ns.kernels.reference import TorchBackend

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

    def _geometry(self, features: Tensor, choices: Tensor, decoders: Decoders) -> Tensor:
        return _run_chosen(features.movedim(0, -2).flatten(-2)[None], choices, *decoders[:2])

    def _logits(self, inputs: Tensor, choices: Tensor, decoders: Decoders) -> Tensor:
        return _run_chosen(inputs, choices, *decoders[2:])


def _run_chosen(inputs: Tensor, choices: Tensor, *layers: Tensor) -> Tensor:
    """From `inputs` [C or 1, R, n, I] to [C, R, n, O]. Its batches cannot follow each ray's own choice."""
    mlp, params = _mlp_from_weights(*layers)
    width = layers[-1].shape[2]
    if choices.shape[1] == 1:
        pairs = zip(inputs.expand(len(choices), -1, -1, -1), params.index_select(0, choices[:, 0]), strict=True)
        return torch.stack([_run(mlp, x.flatten(0, 1), own, width).unflatten(0, x.shape[:2]) for x, own in pairs])
    outputs = torch.stack([_run(mlp, inputs.flatten(0, 2), own, width) for own in params])
    outputs = outputs.unflatten(1, inputs.shape[:3]).expand(-1, len(choices), -1, -1, -1)
    return outputs.take_along_dim(choices[None, ..., None, None], 0)[0]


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
