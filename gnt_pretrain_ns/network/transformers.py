"""GNT's view and ray transformers (Varma et al., "Is Attention All That NeRF Needs?").

A token is one sample of a ray: [R, S, W]. What V views say of those N = R * S samples is [V, N, ...].
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

UNSEEN_LOGIT = -1e4


@dataclass(frozen=True)
class Views:
    """What the sources say of each sample."""

    features: Tensor
    """[V, N, W]"""
    differences: Tensor
    """[V, N, 4], of the ray directions."""
    seen: Tensor
    """[V, N, 1], 1 or 0."""
    penalties: Tensor
    """[V, N, 1]: 0 where seen, else UNSEEN_LOGIT."""


def mlp(inputs: int, hidden: int, outputs: int, dropout: float = 0.0) -> nn.Sequential:
    layers = nn.Linear(inputs, hidden), nn.ReLU(inplace=True), nn.Dropout(dropout), nn.Linear(hidden, outputs)
    return nn.Sequential(*layers)


class ViewAttention(nn.Module):
    """Subtraction attention across the sources of each sample, with a weight for every channel.

    With k = key(f) and p = position(d), it is out(sum over views of softmax(score(k - query(x) + p)) * (value(k) + p)).
    Successive linear maps are multiplied out first, so neither k nor p is ever formed.
    """

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.position, self.score = mlp(4, width // 8, width), mlp(width, width // 8, width)
        self.out, self.dropout = nn.Linear(width, width), nn.Dropout(dropout)

    def forward(self, x: Tensor, views: Views) -> Tensor:
        count, samples, width = views.features.shape
        features = views.features.flatten(0, 1)
        angles = self.position[0](views.differences.flatten(0, 1)).relu_()
        position, narrow, widen = self.position[3], self.score[0], self.score[3]

        hidden = functional.linear(angles, narrow.weight @ position.weight, narrow(position.bias))
        hidden = torch.addmm(hidden, features, (narrow.weight @ self.key.weight).T).view(count, samples, -1)
        hidden = (hidden - functional.linear(x.flatten(0, 1), narrow.weight @ self.query.weight)).relu_() * views.seen
        # The last bias is the same for all views, so the softmax drops it.
        logits = torch.addmm(views.penalties.flatten(0, 1), hidden.flatten(0, 1), widen.weight.T)
        values = torch.addmm(position(angles), features, (self.value.weight @ self.key.weight).T)
        weights = self.dropout(logits.view(count, samples, width).softmax(0))
        return self.out((weights * values.view_as(weights)).sum(0)).view_as(x)


class RayAttention(nn.Module):
    """Multi-head self-attention along each ray."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.query_key_value, self.out = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        mixed = functional.scaled_dot_product_attention(*self._split(x), dropout_p=self.dropout * self.training)
        return self.out(mixed.transpose(1, 2).flatten(2))

    def weights(self, x: Tensor, queries: slice) -> Tensor:
        """How much attention [R, S] each sample gets from some of them, on average."""
        query, key, _ = self._split(x)
        logits = (query[:, :, queries] * query.shape[-1] ** -0.5) @ key.mT
        return logits.float().softmax(-1).mean((1, 2))

    def _split(self, x: Tensor) -> tuple[Tensor, ...]:
        return self.query_key_value(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()


class Transformer(nn.Module):
    """An attention and a feed-forward layer, each after a norm and around a residual."""

    def __init__(self, attention: nn.Module, width: int, dropout: float) -> None:
        super().__init__()
        self.attention, self.feed_forward = attention, mlp(width, 4 * width, width, dropout)
        self.attention_norm, self.feed_forward_norm = (nn.LayerNorm(width, eps=1e-6) for _ in range(2))
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, *context: Views) -> Tensor:
        x = x + self.dropout(self.attention(self.attention_norm(x), *context))
        return x + self.dropout(self.feed_forward(self.feed_forward_norm(x)))


class Positioning(nn.Module):
    """Replaces each token by an MLP of it, its encoded position and its ray's encoded direction."""

    def __init__(self, width: int, code_width: int) -> None:
        super().__init__()
        self.mlp, self._widths = mlp(width + 2 * code_width, width, width), (width, code_width, code_width)

    def forward(self, x: Tensor, positions: Tensor, directions: Tensor) -> Tensor:
        of_token, of_position, of_direction = self.mlp[0].weight.split(self._widths, 1)
        hidden = functional.linear(x, of_token) + functional.linear(positions, of_position)
        return self.mlp[3]((hidden + functional.linear(directions, of_direction, self.mlp[0].bias)[:, None]).relu_())


def sinusoids(x: Tensor, frequencies: int) -> Tensor:
    """[..., 3 + 6 * frequencies] of [..., 3]: x, then its sine and cosine at each octave."""
    angles = x[..., None, :] * 2.0 ** torch.arange(frequencies, device=x.device)[:, None]
    return torch.cat([x, torch.cat([angles.sin(), angles.cos()], -1).flatten(-2)], -1)
