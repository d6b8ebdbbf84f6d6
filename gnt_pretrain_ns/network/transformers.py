"""GNT's view and ray transformers (Varma et al., "Is Attention All That NeRF Needs?").

A token is one sample of a ray: [R, S, W]. What V views say of those N = R * S samples is [V, N, ...].
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from gnt_pretrain_ns.kernels import kernels_for
from gnt_pretrain_ns.kernels.reference import Folded

_MOST_UNFUSED_SAMPLES = 32
"""On shorter rays the CPU's fused attention is slower than plain products, and slower still with more threads."""


class Views(NamedTuple):
    """What the sources say of each sample."""

    features: Tensor
    """[V, N, W]"""
    differences: Tensor
    """[V, 4, N], of the ray directions."""
    seen: Tensor
    """[V, N], 1 or 0."""


class Dropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return kernels_for(values.device).dropout(values, self.p * self.training)


class Linear(nn.Linear):
    """For many rows [..., S, C]."""

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or torch.is_autocast_enabled("cpu"):
            return super().forward(x)
        # As a convolution a float32 product goes to oneDNN and not to MKL, which is half as fast on AMD processors.
        pixels = x.reshape(-1, x.shape[-2], 1, x.shape[-1]).permute(0, 3, 1, 2)
        pixels = functional.conv2d(pixels, self.weight[..., None, None], self.bias)
        return pixels.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cuda or torch.is_grad_enabled():
            return super().forward(x)
        # CUDA's kernel spends a whole block of threads on each row, however short.
        variance, mean = torch.var_mean(x := x.float(), -1, correction=0, keepdim=True)
        return torch.addcmul(self.bias, (x - mean).mul_((variance + self.eps).rsqrt_()), self.weight)


class Mlp(nn.Sequential):
    def __init__(self, inputs: int, hidden: int, outputs: int, dropout: float = 0.0) -> None:
        super().__init__(Linear(inputs, hidden), nn.ReLU(), Dropout(dropout), Linear(hidden, outputs))

    def layers(self) -> tuple[Linear, Linear]:
        first, last = (layer for layer in self if isinstance(layer, Linear))
        return first, last


class ViewAttention(nn.Module):
    """Subtraction attention across the sources of each sample, with a weight for every channel.

    With k = key(f) and p = position(d), it is out(sum over views of softmax(score(k - query(x) + p)) * (value(k) + p)).
    Successive linear maps are multiplied out first, so neither k nor p is ever formed.
    """

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.position, self.score = Mlp(4, width // 8, width), Mlp(width, width // 8, width)
        self.out, self.dropout = nn.Linear(width, width), dropout

    def forward(self, x: Tensor, views: Views) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            of_queries, folded = self._folded()
        queries = x.flatten(0, 1) @ of_queries
        attended = kernels_for(x.device).attend(*views, queries, folded, self.dropout * self.training)
        return self.out(attended).view_as(x)

    def _folded(self) -> tuple[Tensor, Folded]:
        """An angle that is always 1 carries the biases. The score's last is the same for all views, and drops out."""
        (angles, position), (narrow, widen) = self.position.layers(), self.score.layers()
        padding = 16 - narrow.out_features % 16
        of_angles = functional.pad(torch.cat([angles.weight.T, angles.bias[None]]), (0, padding))
        of_angles[4, narrow.out_features].fill_(1)  # assigning would copy from the host, which no graph can record
        keys, positions = self.key.weight.T, torch.cat([position.weight.T, position.bias[None]])
        hidden = torch.cat([keys, positions]) @ narrow.weight.T
        hidden[-1] += narrow.bias
        mix = torch.cat([torch.cat([keys @ self.value.weight.T, positions]), functional.pad(hidden, (0, padding))], 1)
        of_queries = functional.pad((narrow.weight @ self.query.weight).T, (0, padding))
        return of_queries, Folded(of_angles, mix, widen.weight.T)


class RayAttention(nn.Module):
    """Multi-head self-attention along each ray."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.query_key_value, self.out = Linear(width, 3 * width, bias=False), Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = self._split(x)
        # The CPU's fused attention is up to ten times slower in bfloat16.
        with torch.autocast("cpu", enabled=False):
            query, key, value = (parts.float() if x.is_cpu else parts).unbind()
            dropout = self.dropout * self.training
            if x.is_cpu and x.shape[1] <= _MOST_UNFUSED_SAMPLES and not dropout:
                mixed = ((query * query.shape[-1] ** -0.5) @ key.mT).softmax(-1) @ value
            else:
                mixed = functional.scaled_dot_product_attention(query, key, value, dropout_p=dropout)
        return self.out(mixed.transpose(1, 2).flatten(2))

    def weights(self, x: Tensor, queries: slice) -> Tensor:
        """How much attention [R, S] each sample gets from some of them, on average."""
        query, key, _ = self._split(x)
        logits = (query[:, :, queries] * query.shape[-1] ** -0.5) @ key.mT
        return logits.float().softmax(-1).mean((1, 2))

    def _split(self, x: Tensor) -> Tensor:
        """Queries, keys and values [3, R, heads, S, W / heads]."""
        return self.query_key_value(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)


class Transformer(nn.Module):
    """An attention and a feed-forward layer, each after a norm and around a residual."""

    def __init__(self, attention: nn.Module, width: int, dropout: float) -> None:
        super().__init__()
        self.attention, self.feed_forward = attention, Mlp(width, 4 * width, width, dropout)
        self.attention_norm, self.feed_forward_norm = (LayerNorm(width, eps=1e-6) for _ in range(2))
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, *context: Views) -> Tensor:
        x = x + self.dropout(self.attention(self.attention_norm(x), *context))
        return x + self.dropout(self.feed_forward(self.feed_forward_norm(x)))

    def ray_weights(self, x: Tensor, queries: slice) -> Tensor:
        """`RayAttention.weights` for these input tokens."""
        assert isinstance(self.attention, RayAttention)
        return self.attention.weights(self.attention_norm(x), queries)


class PositionalMlp(nn.Module):
    """Replaces each token by an MLP of it, its encoded position and its ray's encoded direction."""

    def __init__(self, width: int, code_width: int) -> None:
        super().__init__()
        self.mlp, self._widths = Mlp(width + 2 * code_width, width, width), (width, code_width, code_width)

    def forward(self, x: Tensor, positions: Tensor, directions: Tensor) -> Tensor:
        first, last = self.mlp.layers()
        of_token, of_position, of_direction = first.weight.split(self._widths, 1)
        hidden = functional.linear(x, of_token) + functional.linear(positions, of_position)
        return last((hidden + functional.linear(directions, of_direction, first.bias)[:, None]).relu_())


def sinusoids(x: Tensor, frequencies: int) -> Tensor:
    """[..., 3 + 6 * frequencies] of [..., 3]: x, then its sine and cosine at each octave."""
    angles = x[..., None, :] * 2.0 ** torch.arange(frequencies, device=x.device)[:, None]
    return torch.cat([x, torch.cat([angles.sin(), angles.cos()], -1).flatten(-2)], -1)
