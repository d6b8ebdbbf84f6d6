"""One training step: draw rays, render them, weigh the losses, and update the weights and the sampler."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from radnerf_ns.common import ranks
from radnerf_ns.common.training.graph import ReplayedStep
from radnerf_ns.common.training.resuming import Stateful
from radnerf_ns.field.appearance import AppearanceEmbedding
from radnerf_ns.field.field import CUTOFF, Field, Rendering, over_background
from radnerf_ns.field.poses import PoseRefinement
from radnerf_ns.kernels.interface import DEPTH, DISTORTION, OPACITY
from radnerf_ns.prior.maps import DepthPrior
from radnerf_ns.scene.background import BLANK_TOLERANCE
from radnerf_ns.scene.cameras import CameraTable
from radnerf_ns.training.importance import CANDIDATES, PixelErrors
from radnerf_ns.training.losses import (
    colour_loss,
    cv_loss,
    depth_mutual_loss,
    depth_prior_loss,
    mean_over_decoders,
    opacity_entropy_loss,
)
from radnerf_ns.training.optimizer import TableRMSprop
from radnerf_ns.training.pixels import PixelBatch, PixelDraw, PixelPool, golden_stride
from radnerf_ns.training.soap import SharedSoap

_EPS = 1e-15
_OWN_RATE = 0.3
"""In the sparse form, the share of the decoders' rate at which each learns from its own rays."""
_LAST_PRIOR_SHARE = 0.1
_UNCUT_EVERY = 32
"""One ray in this many keeps all its samples, so that density can grow back where it has fallen below the cutoff."""


@dataclass
class LossWeights:
    """The weight of each loss, next to the colour loss's 1."""

    depth_mutual: float = 5e-2
    """Draws each decoder's depth to the fused depth. Depth is in contracted distance."""
    cv: float = 1e-2
    """Evens out the gate's load on the decoders."""
    expert_load: float = 1e-4
    """With routing by point, evens out the load on the feature MLPs."""
    opacity_entropy: float = 0.0
    """The authors' way to clear floaters, at 1e-3. It does nothing in a scene, where every ray is opaque."""
    distortion: float = 3e-3
    """Gathers each ray's weight at one depth, which clears floaters. It rises from 0 to this over the run, because
    at the start it would lock in whatever depth came first."""
    depth_prior: float = 0.1
    """Draws each ray's weight to the depth prior, if there is one. It falls to a tenth of this over the run."""
    clearing: float = 3e-3
    """With a blank background, lowers the opacity of pixels of its colour. Fog of that colour costs nothing else."""


@dataclass
class LearningConfig:
    """How the field is trained."""

    table_lr: float = 5e-2
    """Learning rate of the hash table."""
    decoder_lr: float = 1e-2
    """Learning rate of the decoders. In the sparse form, of what they share; each moves by itself more slowly."""
    gate_lr: float = 2e-3
    """Learning rate of the gate."""
    appearance_lr: float = 2e-2
    """Learning rate of the appearance embedding."""
    pose_lr: float = 1e-4
    """Learning rate of the camera optimiser."""
    decay: Literal["linear", "cosine"] = "linear"
    """How the rates fall."""
    decay_share: float = 0.4
    """The rates hold, then fall over this last share of the run."""
    final_lr_share: float = 1 / 30
    """The share of each rate that is left at the end."""
    losses: LossWeights = field(default_factory=LossWeights)


class Learner:
    """Step n's batch depends on the seed, n and the stored errors, so a resumed run goes on as an unbroken one would.

    Several ranks each take a part of one larger batch.
    """

    def __init__(
        self,
        config: LearningConfig,
        field: Field,
        pixels: PixelPool,
        cameras: CameraTable,
        *,
        appearance_embedding: AppearanceEmbedding | None,
        pose_refinement: PoseRefinement | None,
        prior: DepthPrior | None,
        rays: int,
        seed: int,
    ) -> None:
        self.config = config
        self.field = field
        self.pixels = pixels
        self.cameras = cameras
        self.appearance_embedding = appearance_embedding
        self.pose_refinement = pose_refinement
        self.prior = prior
        device = field.table.device
        groups = {
            "decoders": (config.decoder_lr * (_OWN_RATE if field.is_sparse else 1), _weights_of(field.decoders)),
            "gate": (config.gate_lr, []),
            "appearance": (config.appearance_lr, _weights_of(appearance_embedding)),
            "poses": (config.pose_lr, _weights_of(pose_refinement)),
        }
        if field.is_sparse and field.routing.learning_rate == "decoders":  # SOAP does not move the experts
            groups["experts"] = config.decoder_lr, _weights_of(field.routing)
        else:
            groups[field.routing.learning_rate][1].extend(field.routing.parameters())
        groups = {name: (rate, weights) for name, (rate, weights) in groups.items() if weights}
        samples = rays * ranks.count() * field.sampler.samples
        adam: dict[str, Any] = {"betas": (0.9, 0.99), "eps": _EPS, "fused": True, "capturable": True}
        self.optimizers: dict[str, torch.optim.Optimizer] = {
            **{
                name: TableRMSprop(*table, field.backend, samples=samples, decay=0.99, eps=_EPS)
                for name, table in field.tables().items()
            },
            **{name: torch.optim.Adam(weights, **adam) for name, (_, weights) in groups.items()},
        }
        self._small_weights = [weight for _, weights in groups.values() for weight in weights]
        self._tables = [table for table, _ in field.tables().values()]
        rates = [config.table_lr] * len(self._tables) + [rate for rate, _ in groups.values()]
        self._soap = SharedSoap(field.decoders.values()) if field.is_sparse else None
        if self._soap is not None:
            self.optimizers["shared_decoders"] = self._soap
            rates.append(config.decoder_lr)
        self._rates = torch.tensor(rates, device=device)
        self._start = int(np.random.SeedSequence([seed % 2**64, 0]).generate_state(1)[0])
        self._stride = golden_stride(len(pixels))
        self._all_rays, self._own = rays * ranks.count(), slice(rays * ranks.rank(), rays * (ranks.rank() + 1))
        numbers = torch.arange(self._all_rays, device=device)[self._own]
        self._errors = PixelErrors(pixels.sizes) if field.is_sparse else None
        self._drawn = self._all_rays * (CANDIDATES if field.is_sparse else 1)
        self._draw = PixelDraw(pixels, torch.arange(self._drawn, device=device) * self._stride)
        self._cutoffs = CUTOFF * (numbers % _UNCUT_EVERY != 0)
        self._generator = torch.Generator(device)
        # All that changes between steps, in tensors that a recorded graph can read.
        self._progress = self._rates.new_zeros(())
        self._noise = self._rates.new_zeros(4 + field.noise_rows, self._all_rays)
        is_graph_safe = field.backend.is_graph_safe and (pose_refinement is None or pose_refinement.is_graph_safe)
        self._is_replayed = is_graph_safe and ranks.count() == 1
        self._update_step = self._new_update_step()

    def _new_update_step(self) -> Callable[[], dict[str, Tensor]]:
        return ReplayedStep(self._update) if self._is_replayed else self._update

    def stored_parts(self) -> dict[str, Stateful]:
        """What a resumed run needs besides the model."""
        return {**self.optimizers, **({} if self._errors is None else {"pixel_errors": self._errors})}

    def step(self, step: int, progress: float) -> dict[str, Tensor]:
        """Trains on batch `step`, at `progress` from 0 to 1 through the run. Returns the losses and metrics."""
        self._choose_batch(step)
        self._progress.fill_(progress)
        if self.field.sampler.refine(step * self._all_rays):
            self._update_step = self._new_update_step()  # a recorded graph would go on reading the old grid
        if self._soap is not None:
            self._soap.prepare(step)
        return self._update_step()

    def warm_up(self) -> None:
        """Compiles the kernels of a step, and changes no weight."""
        self._choose_batch(0)
        self.field.sampler.warm_up()
        gathered = [table.grad for table in self._tables]
        for table in self._tables:
            table.grad = spare = torch.zeros_like(table)
        self._backward()
        self.field.backend.update_table(spare, spare, spare, spare.new_zeros(()), decay=0.0, eps=1.0)
        for table, gradient in zip(self._tables, gathered, strict=True):
            table.grad = gradient

    def _choose_batch(self, step: int) -> None:
        self._draw.choose((self._start + step * self._drawn * self._stride) % len(self.pixels))
        self._noise.uniform_(generator=self._generator.manual_seed(self._start + step))

    def _batch(self) -> PixelBatch:
        """Every rank draws the whole batch, and takes its own part."""
        views, xy, rgba = self._draw.pixels()
        if self._errors is None:
            return PixelBatch(views[self._own], xy[self._own], rgba[self._own])
        return self._errors.choose(PixelBatch(views, xy, rgba), self._noise[3, 0], self._own)

    def _backward(self) -> tuple[PixelBatch, Rendering, Tensor, dict[str, Tensor]]:
        """Also gives each pixel's squared error [R], and the losses."""
        batch = self._batch()
        views, xy, rgba = batch.views, batch.xy, batch.rgba
        rays = self.cameras.cast(self.field.backend, views, xy)
        for of_view in filter(None, (self.appearance_embedding, self.pose_refinement)):
            rays = of_view(rays, views)
        noise = self._noise[:, self._own]
        rendering = self.field(rays, noise=noise[4:], cutoff=self._cutoffs)
        # A background that keeps changing can only be matched by getting the opacity right.
        background = noise[:3].T if self.field.sizes.background == "transparent" else self.field.background_colour
        target = background.lerp(rgba[:, :3], rgba[:, 3:])
        rgb = over_background(rendering.fused, background)
        losses = _weighted_losses(rendering, rgb, target, self.config.losses, self._progress)
        if self.prior is not None:
            distances, sureness = self.prior(views, xy)
            weight = self.config.losses.depth_prior * (math.log(_LAST_PRIOR_SHARE) * self._progress).exp()
            known = self.field.contracted(rays, distances)
            losses["depth_prior_loss"] = weight * depth_prior_loss(rendering.fused, known, sureness * rgba[:, 3])
        if self.field.sizes.background == "blank":
            is_blank = (target - background).abs().amax(-1) <= BLANK_TOLERANCE / 255
            fog = batch.mean_over_pixels(rendering.fused[:, OPACITY] * is_blank)  # it has no error to be drawn by
            losses["clearing_loss"] = self.config.losses.clearing * fog
        if self.pose_refinement is not None:
            losses["pose_loss"] = self.pose_refinement.penalty()
        for weight in self._small_weights:
            weight.grad = None
        torch.stack(list(losses.values())).sum().backward()
        squared_errors = (rgb.detach() - target).square_().mean(1)
        return batch, rendering, squared_errors, {name: loss.detach() for name, loss in losses.items()}

    def _update(self) -> dict[str, Tensor]:
        batch, rendering, squared_errors, losses = self._backward()
        for table in self._tables:
            ranks.average(_gradients_of([table]))
        ranks.average(others := _gradients_of(self._small_weights))
        # The table's gradient passes through the decoders', so theirs tells of both.
        skipped = (~torch.cat([gradient.flatten() for gradient in others]).norm().isfinite()).float()
        left = ((1 - self._progress) / self.config.decay_share).clamp(max=1)
        if self.config.decay == "cosine":
            left = (1 - (math.pi * left).cos()) / 2
        rates = self._rates * (left + (1 - left) * self.config.final_lr_share)
        for optimizer, rate in zip(self.optimizers.values(), rates, strict=True):
            optimizer.param_groups[0]["lr"] = rate
            optimizer.found_inf = skipped  # type: ignore[attr-defined]  # as torch's GradScaler tells fused Adam
            optimizer.step()
        self.field.sampler.update(ranks.gathered(rendering.samples.points), ranks.gathered(rendering.density))
        if self._errors is not None and batch.tiles is not None:
            self._errors.update(ranks.gathered(batch.tiles), ranks.gathered(squared_errors))
        return losses | {
            "skipped": skipped,
            "psnr": -10 * batch.mean_over_pixels(squared_errors).log10(),
            "gate_top_score": rendering.scores.detach().amax(0).mean(),
        }


def _weighted_losses(
    rendering: Rendering, rgb: Tensor, target: Tensor, weights: LossWeights, progress: Tensor
) -> dict[str, Tensor]:
    """The terms of the total loss, for pixels rendered as `rgb` [R, 3] and photographed as `target`."""
    rendered, fused, runs = rendering.rendered, rendering.fused, rendering.assignment.runs()
    losses = {
        "colour_loss": colour_loss(rgb, target),
        "distortion_loss": weights.distortion * progress * mean_over_decoders(rendered[..., DISTORTION], runs),
    }
    if len(rendered) > 1:
        losses["depth_mutual_loss"] = weights.depth_mutual * depth_mutual_loss(
            rendered[..., DEPTH], fused[:, DEPTH], runs
        )
        losses["cv_loss"] = weights.cv * cv_loss(ranks.summed(rendering.scores.sum(1)))
    if rendering.expert_loads is not None:
        losses["expert_load_loss"] = weights.expert_load * cv_loss(ranks.summed(rendering.expert_loads))
    if weights.opacity_entropy:
        losses["opacity_entropy_loss"] = weights.opacity_entropy * opacity_entropy_loss(fused[:, OPACITY])
    return losses


def _gradients_of(weights: Sequence[Tensor]) -> list[Tensor]:
    return [weight.grad for weight in weights if weight.grad is not None]


def _weights_of(module: torch.nn.Module | None) -> list[torch.nn.Parameter]:
    return [] if module is None else list(module.parameters())
