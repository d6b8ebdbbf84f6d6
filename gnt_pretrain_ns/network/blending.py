"""Shortcuts that let a small network learn in minutes: statistics across views going in, and a blend coming out."""

import torch
from torch import Tensor, nn

from gnt_pretrain_ns.network.transformers import Views

_COLOUR_GAIN = 8.0


class Statistics(nn.Module):
    """Makes the views' features and the first tokens from how each view differs from their mean."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.from_colour, self.from_features = nn.Linear(4, width, bias=False), nn.Linear(features, width)
        self.from_moments = nn.Linear(2 * features + 6, width)

    def forward(self, colours: Tensor, features: Tensor, differences: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
        """Features [V, N, W] and tokens [N, W], from colours [V, 3, N], features [V, N, C], [V, 4, N] and [V, N]."""
        weights = (seen + 1e-4) * (-differences[:, 3]).exp()  # by the inverse angle, and defined where none sees
        weights = (weights / weights.sum(0))[:, None]
        mean_colour = (weights * colours).sum(0)
        colours = _COLOUR_GAIN * (colours - mean_colour)
        colour_variance = (weights * colours.square()).sum(0)
        colours = torch.cat([colours, differences[:, 3:]], 1).to(features.dtype).mT.contiguous()

        weights = weights[:, 0, :, None].to(features.dtype)
        mean = (weights * features).sum(0)
        features = features - mean
        variance = (weights * features.square()).sum(0)
        of_views = (self.from_features(features) + self.from_colour(colours)).relu_()
        of_colour = torch.cat([4 * mean_colour - 2, 0.5 * (colour_variance + 1e-3).log() + 1]).T.to(mean.dtype)
        moments = torch.cat([mean, 0.5 * (variance + 1e-3).log() + 1, of_colour], -1)
        return of_views, self.from_moments(moments)


class Blend(nn.Module):
    """Weighs each sample's views, and each ray's samples."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_view, self.from_token = nn.Linear(width, 16, bias=False), nn.Linear(width, 16)
        self.view_logit, self.sample_logit = nn.Linear(16, 1, bias=False), nn.Linear(width, 1, bias=False)

    def forward(self, tokens: Tensor, views: Views, colours: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The blend [R, 3] of `colours` [V, 3, N], the samples' weights [R, S], and each sample's views' [V, N]."""
        hidden = (self.from_view(views.features) + self.from_token(tokens.flatten(0, 1))).relu_()
        logits = 2 * self.view_logit(hidden)[..., 0].float() - views.differences[:, 3] + 20 * views.seen
        weights = (2 * self.sample_logit(tokens)[..., 0]).float().softmax(-1)
        of_views = logits.softmax(0)
        of_samples = (of_views[:, None] * colours).sum(0).unflatten(1, weights.shape)
        return (of_samples * weights).sum(-1).T, weights, of_views
