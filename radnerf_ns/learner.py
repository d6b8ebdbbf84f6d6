"""One training step: draw rays, render them, weigh the losses, and update the weights and the sampler."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from radnerf_ns.bounds import BLANK_TOLERANCE
from radnerf_ns.cameras import CameraTable
from radnerf_ns.common import ranks
from radnerf_ns.field import CUTOFF, Field, Rendering, over_background
from radnerf_ns.graph import ReplayedStep
from radnerf_ns.kernels.interface import DEPTH, OPACITY, SPREAD
from radnerf_ns.losses import colour_loss, cv_loss, depth_mutual_loss
from radnerf_ns.optimizer import TableRMSprop
from radnerf_ns.pixels import PixelPool, golden_stride

_EPS = 1e-15
_UNCUT_EVERY = 32
"""One ray in this many keeps all its samples, so that density can grow back where it has fallen below the cutoff."""


@dataclass
class LossWeights:
    """The weight of each loss, next to the colour loss's 1."""

    depth_mutual: float = 5e-2
    """Draws each decoder's depth to the fused depth. Depth is in contracted distance."""
    cv: float = 1e-2
    """Evens out the gate's load on the decoders."""
    distortion: float = 3e-3
    """Gathers each ray's weight at one depth, which clears floaters. It rises from 0 to this over the run, because
    at the start it would lock in whatever depth came first."""
    clearing: float = 1e-3
    """With a blank background, lowers the opacity of pixels of its colour. Fog of that colour costs nothing else."""


@dataclass
class LearningConfig:
    """How the field is trained."""

    table_lr: float = 3e-2
    """Learning rate of the hash table."""
    decoder_lr: float = 5e-3
    """Learning rate of the decoders."""
    gate_lr: float = 2e-3
    """Learning rate of the gate."""
    decay_share: float = 0.4
    """The rates hold, then fall in a straight line over this last share of the run."""
    final_lr_share: float = 1 / 30
    """The share of each rate that is left at the end."""
    losses: LossWeights = field(default_factory=LossWeights)


class Learner:
    """Step n's batch depends on the seed and n alone, so a resumed run goes on as an unbroken one would.

    Several ranks each take a part of one larger batch.
    """

    def __init__(
        self, config: LearningConfig, field: Field, pixels: PixelPool, cameras: CameraTable, *, rays: int, seed: int
    ) -> None:
        self.config, self.field, self.pixels, self.cameras, self.seed = config, field, pixels, cameras, seed
        device = field.table.device
        adam: dict[str, Any] = {"betas": (0.9, 0.99), "eps": _EPS, "fused": True, "capturable": True}
        self.optimizers: dict[str, torch.optim.Optimizer] = {
            "table": TableRMSprop(field.table, field.backend, decay=0.99, eps=_EPS),
            "decoders": torch.optim.Adam(field.decoders.parameters(), **adam),
            "gate": torch.optim.Adam(field.gate.parameters(), **adam),
        }
        self._rates = torch.tensor([config.table_lr, config.decoder_lr, config.gate_lr], device=device)
        self._stride = golden_stride(len(pixels))
        self._all_rays, self._own = rays * ranks.count(), slice(rays * ranks.rank(), rays * (ranks.rank() + 1))
        numbers = torch.arange(self._all_rays, device=device)[self._own]
        self._strides, self._cutoffs = numbers * self._stride, CUTOFF * (numbers % _UNCUT_EVERY != 0)
        self._generator = torch.Generator(device)
        # All that changes between steps, in tensors that a recorded graph can read.
        self._first_pick, self._progress = self._strides.new_zeros(()), self._rates.new_zeros(())
        self._noise = self._rates.new_zeros(4, self._all_rays)
        is_replayed = field.backend.is_graph_safe and ranks.count() == 1
        self._update_step = ReplayedStep(self._update) if is_replayed else self._update

    def step(self, step: int, progress: float) -> dict[str, Tensor]:
        """Trains on batch `step`, at `progress` from 0 to 1 through the run. Returns the losses and metrics."""
        self._choose_batch(step)
        self._progress.fill_(progress)
        return self._update_step()

    def warm_up(self) -> None:
        """Compiles the kernels of a step, and changes no weight."""
        self._choose_batch(0)
        self._backward()
        table = self.field.table
        assert table.grad is not None
        table.grad.zero_()
        self.field.backend.update_table(table, table.grad, self._progress, decay=0.0, eps=1.0)

    def _choose_batch(self, step: int) -> None:
        start, noise_seed = (
            int(np.random.SeedSequence([self.seed % 2**64, n]).generate_state(1)[0]) for n in (0, step + 1)
        )
        self._first_pick.fill_((start + step * self._all_rays * self._stride) % len(self.pixels))
        self._noise.uniform_(generator=self._generator.manual_seed(noise_seed))

    def _backward(self) -> tuple[Rendering, dict[str, Tensor]]:
        views, xy, rgba = self.pixels((self._first_pick + self._strides) % len(self.pixels))
        rays = self.cameras.cast(self.field.backend, views, xy)
        noise = self._noise[:, self._own]
        rendering = self.field(*rays, jitter=noise[0], cutoff=self._cutoffs)
        # A background that keeps changing can only be matched by getting the opacity right.
        background = noise[1:].T if self.field.config.background == "transparent" else self.field.ground
        target = background.lerp(rgba[:, :3], rgba[:, 3:])
        losses = _weighted_losses(rendering, target, background, self.config.losses, self._progress)
        if self.field.config.background == "blank":
            is_ground = (target - background).abs().amax(-1) <= BLANK_TOLERANCE / 255
            losses["clearing_loss"] = self.config.losses.clearing * (rendering.fused[:, OPACITY] * is_ground).mean()
        self.optimizers["decoders"].zero_grad()
        self.optimizers["gate"].zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        return rendering, {name: loss.detach() for name, loss in losses.items()}

    def _update(self) -> dict[str, Tensor]:
        rendering, losses = self._backward()
        table, *others = (weight.grad for weight in self.field.parameters() if weight.grad is not None)
        ranks.average([table])
        ranks.average(others)
        # The table's gradient passes through the decoders', so theirs tells of both.
        skipped = (~torch.nn.utils.get_total_norm(others, foreach=True).isfinite()).float()
        left = ((1 - self._progress) / self.config.decay_share).clamp(max=1)
        rates = self._rates * (left + (1 - left) * self.config.final_lr_share)
        for optimizer, rate in zip(self.optimizers.values(), rates, strict=True):
            optimizer.param_groups[0]["lr"] = rate
            optimizer.found_inf = skipped  # type: ignore[attr-defined]  # as torch's GradScaler tells fused Adam
            optimizer.step()
        self.field.sampler.update(ranks.gathered(rendering.samples.points), ranks.gathered(rendering.density.amax(0)))
        return losses | {
            "skipped": skipped,
            "psnr": -10 * losses["colour_loss"].log10(),
            "gate_top_score": rendering.scores.detach().amax(0).mean(),
        }


def _weighted_losses(
    rendering: Rendering, target: Tensor, background: Tensor, weights: LossWeights, progress: Tensor
) -> dict[str, Tensor]:
    """The terms of the total loss, for pixels of colour `target` [R, 3] in front of `background`."""
    rendered, fused = rendering.rendered, rendering.fused
    return {
        "colour_loss": colour_loss(over_background(fused, background), target),
        "depth_mutual_loss": weights.depth_mutual * depth_mutual_loss(rendered[..., DEPTH], fused[:, DEPTH]),
        "cv_loss": weights.cv * cv_loss(ranks.summed(rendering.scores.sum(1))),
        "distortion_loss": weights.distortion * progress * rendered[..., SPREAD].mean(),
    }
