"""What whole views tell a head about the surface on each ray: a backbone's features, and lent labels."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gnt_pretrain_ns.geometry.projection import Projector
from gnt_pretrain_ns.geometry.sampling import TargetRays
from gnt_pretrain_ns.kernels import kernels_for, reference

COMPARED = 64
"""So many of a backbone's own channels tell whether two views show the same thing."""
_CUES, _HIDDEN = 6, 16
_MOST_LOG_VOTE = 12.0


@dataclass(frozen=True, kw_only=True)
class Witnesses:
    projector: Projector
    features: Tensor | None
    """[V, h, w, C], where there is a backbone."""

    def look_up(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Their features [V, N, C] at `points` [3, N], and 1 where they see them [V, N]."""
        assert self.features is not None
        grid, seen = self.projector(points)
        return kernels_for(grid.device).lookup(self.features.permute(0, 3, 1, 2), grid, False), seen

    def gather(self, points: Tensor, weights: Tensor | None) -> Tensor:
        """The mean features [N, C], by the first V of `weights` [.., N], or else by the nearness of the cameras."""
        features, seen = self.look_up(points)
        weights = (seen + 1e-3) * (self.projector.closeness() if weights is None else weights[: len(seen)] + 1e-6)
        return (features * (weights / weights.sum(0))[..., None]).sum(0)


@dataclass(frozen=True, kw_only=True)
class Lenders(Witnesses):
    images: Tensor
    """[L, 3, H, W]"""
    labels: Tensor
    """[L, H, W] int64. The number of classes stands for unknown."""


class Lending(nn.Module):
    """Each lender votes, at each sample, for the label that it has there, as far as it seems to see the same surface.

    It reads nothing that tells classes apart, so it cannot learn the few labelled frames by heart.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.hidden, self.out = nn.Linear(_CUES, _HIDDEN), nn.Linear(_HIDDEN, 1)
        for weight in self.out.parameters():
            nn.init.zeros_(weight)

    def forward(
        self, lenders: Lenders, rays: TargetRays, u: Tensor, weights: Tensor, rgb: Tensor, likeness: Tensor | None
    ) -> Tensor:
        """Logits [R, classes], for samples `u` [R, S] with `weights`, and rays that were rendered as `rgb` [R, 3].

        `likeness` [L, R] is the cosine between the backbone's features in each lender and in the sources.
        """
        points = rays.points(u)
        grid, seen = lenders.projector(points)
        colours = reference.lookup(lenders.images, grid, False).unflatten(1, u.shape)
        sights = (points - lenders.projector.positions).unflatten(2, u.shape)
        own = points.unflatten(1, u.shape) - rays.origins.T[..., None]
        far, near = (x.square().sum(-3).sqrt() + 1e-6 for x in (sights, own))
        cues = torch.broadcast_tensors(
            ((colours - rgb[:, None]).abs().mean(-1) + 0.01).log() + 3,
            0.5 * (1.001 - (sights * own).sum(1) / (far * near)).log() + 2,
            (far / near).log(),
            torch.zeros_like(rgb[:, :1]) if likeness is None else (1.01 - likeness[..., None]).log() + 1,
            0.5 * (weights + 1e-3).log() + 1,
            ((weights * (u - (weights * u).sum(1, keepdim=True)).abs()).sum(1, keepdim=True) + 0.003).log() + 4,
        )
        # Where only one frame is labelled there is nothing to learn from, so the guess must be sound by itself.
        guess = 3 - 1.5 * cues[0] - 0.5 * cues[1] - 2 * cues[3]
        log_votes = guess + 2 * self.out(self.hidden(torch.stack(cues, -1)).relu_())[..., 0].float()
        votes = log_votes.clamp(max=_MOST_LOG_VOTE).exp() * weights * seen.unflatten(1, u.shape)
        labels, shares = _corners(lenders.labels, grid)
        labels, votes = (x.view(-1, *u.shape).transpose(0, 1).flatten(1) for x in (labels, shares * votes.flatten(1)))
        return votes.new_zeros(len(u), self.classes + 1).scatter_add(1, labels, votes)[:, :-1].log1p()


def _corners(images: Tensor, grid: Tensor) -> tuple[Tensor, Tensor]:
    """The four pixels [4, L, N] of `images` [L, H, W] around each point of a grid, and their bilinear shares."""
    axes = []
    for coordinate, side in zip(grid.unbind(1), images.shape[:0:-1], strict=True):
        at = ((coordinate + 1) * (side / 2) - 0.5).nan_to_num_().clamp_(0, side - 1)
        axes.append([(at.long(), 1 - at.frac()), (at.ceil().long(), at.frac())])
    corners = [(images.flatten(1).gather(1, y * images.shape[2] + x), a * b) for x, a in axes[0] for y, b in axes[1]]
    values, shares = zip(*corners, strict=True)
    return torch.stack(values), torch.stack(shares)
