"""One training step. Rays go through the transformers a few at a time, so memory does not grow with their number."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from gnt_pretrain_ns.corpus.batches import Batch
from gnt_pretrain_ns.network.config import Sampling
from gnt_pretrain_ns.network.gnt import Context, Gnt
from gnt_pretrain_ns.network.precision import computing_in
from gnt_pretrain_ns.network.projection import Projector
from gnt_pretrain_ns.optimizers import Recipe, Updater
from gnt_pretrain_ns.tensors import as_images, as_rays, rays_at_once
from radnerf_ns.common import ranks

_ROBUST_SCALE = 0.1
"""Colour errors beyond this count linearly: they are mostly of what no source sees."""
_MAX_GRADIENT_NORM = 0.05


@dataclass
class LearningConfig:
    """How the network is trained. What is left open follows the network."""

    recipe: Recipe | None = None
    """muon: Muon with a cosine decay, on a robust colour loss. published: Adam with a rate that halves at each fifth
    of the run, on the squared error."""
    encoder_lr: float | None = None
    """Peak learning rate of the encoder."""
    transformer_lr: float | None = None
    """Peak learning rate of the rest."""
    accumulation: int = 1
    """Batches whose gradients are averaged for each step. Each has its own scene and target."""
    matching_weight: float = 0.01
    """Weight of the matching pass's own loss, next to the colour loss's 1."""


class Learner:
    def __init__(self, config: LearningConfig, network: Gnt, counts: Sampling, dtype: torch.dtype) -> None:
        assert config.recipe and config.encoder_lr is not None and config.transformer_lr is not None
        self.config, self.network, self.counts, self.dtype = config, network, counts, dtype
        self.device = network.colour.weight.device
        encoder = list(network.encoder.parameters())
        rest = [weight for name, weight in network.named_parameters() if not name.startswith("encoder.")]
        self.updater = Updater(config.recipe, [(encoder, config.encoder_lr), (rest, config.transformer_lr)])

    def step(self, batches: Sequence[Batch], progress: float) -> dict[str, Tensor]:
        """Trains on these batches and on those of the other ranks. Returns the losses and metrics."""
        self.network.zero_grad()
        logged: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=self.device))
        for batch in batches:
            for name, value in self.backward(batch, share=1 / len(batches)).items():
                logged[name] += value / len(batches)
        weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        for weight in weights:  # so that all ranks send the same, whatever their batches reached
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
        ranks.average([weight.grad for weight in weights if weight.grad is not None])
        limit = _MAX_GRADIENT_NORM if self.config.recipe == "muon" else torch.inf
        is_finite = nn.utils.clip_grad_norm_(weights, limit, foreach=True).isfinite()
        if is_finite:
            self.updater.step(progress)
        return logged | {"skipped": (~is_finite).float()}

    def backward(self, batch: Batch, share: float) -> dict[str, Tensor]:
        """Adds `share` of a batch's gradient to the weights'."""
        network, device, published = self.network, self.device, self.network.config.published
        torch.manual_seed(batch.noise_seed)  # for dropout and the samples' jitter
        rays = as_rays(batch.target.positions, batch.directions, batch.placement, device)
        target = as_images(batch.target_pixels[None], device, keep_mask=True)
        colours = target[0, :3].flatten(1).T[torch.from_numpy(batch.picks).to(device)]
        with computing_in(self.dtype, device):
            encoded = network.encode(as_images(batch.source_pixels, device))
            context = network.context(encoded, Projector.of(batch.sources, published, device), rays, self.counts)

        shared, leaves, context_of_leaves = _cut_graph(context)
        size = rays_at_once(network.config, self.counts, len(batch.sources), device)
        error, colour_loss = torch.zeros((), device=device), torch.zeros((), device=device)
        for start in range(0, len(rays), size):
            chunk = slice(start, start + size)
            with computing_in(self.dtype, device):
                passes = network(context_of_leaves, rays[chunk], self.counts)
            errors = torch.stack([(each.rgb - colours[chunk]).square().mean(-1) for each in passes])
            loss = (_robust(errors) if self.config.recipe == "muon" else errors).mean(0).sum() / len(rays)
            (share * loss).backward()
            error += errors[-1].detach().sum() / len(rays)
            colour_loss += loss.detach()

        logged, gradients = {"colour_loss": colour_loss, "psnr": -10 * error.log10()}, [leaf.grad for leaf in leaves]
        if context.volume is not None:
            loss = self.config.matching_weight * context.volume.loss(Projector.of(batch.target, False, device), target)
            logged["matching_loss"] = loss.detach()
            shared, gradients = [*shared, share * loss], [*gradients, None]
        torch.autograd.backward(shared, gradients)
        return logged


def _robust(squared_errors: Tensor) -> Tensor:
    """The squared error near 0, and linear far from it."""
    return 2 * _ROBUST_SCALE * ((squared_errors + _ROBUST_SCALE**2).sqrt() - _ROBUST_SCALE)


def _cut_graph(context: Context) -> tuple[list[Tensor], list[Tensor], Context]:
    """The tensors that all rays read, copies of them that collect gradients, and the context made of those."""
    shared = [context.encoded.features, *([] if context.volume is None else [context.volume.findings])]
    leaves = [tensor.detach().requires_grad_() for tensor in shared]
    volume = context.volume and replace(context.volume, findings=leaves[1])
    return shared, leaves, replace(context, encoded=replace(context.encoded, features=leaves[0]), volume=volume)
