"""One training step. Rays go through the transformers a few at a time, so memory does not grow with their number."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from tyro.conf import Suppress

from gnt_pretrain_ns.corpus.batch import Batch
from gnt_pretrain_ns.network.cost_volume import depth_nll
from gnt_pretrain_ns.network.gnt import Pass
from gnt_pretrain_ns.network.precision import computing_in
from gnt_pretrain_ns.rendering.predictor import Predictor
from gnt_pretrain_ns.rendering.tensors import as_images, rays_at_once
from gnt_pretrain_ns.training.inputs import Inputs
from gnt_pretrain_ns.training.recipes import RECIPES, RecipeName, Updater
from gnt_pretrain_ns.training.sizing import Sizes
from radnerf_ns.common import ranks
from radnerf_ns.common.training.graph import ReplayedByShape, moved

_FURTHEST_MISS = 2.0
"""In the cost volume's samples. Beyond it a sample is of another surface, however far."""


@dataclass
class LearningConfig:
    """How the network is trained. What is left open follows the network."""

    recipe: RecipeName | None = None
    """muon: Muon with a cosine decay, on a robust colour loss. published: Adam with a rate that halves at each fifth
    of the run, on the squared error."""
    encoder_lr: float | None = None
    """Peak learning rate of the encoder."""
    transformer_lr: float | None = None
    """Peak learning rate of the rest."""
    accumulation: int = 1
    """Batches whose gradients are averaged for each step. Each has its own scene and target."""
    freeze_backbone: bool | None = None
    """Train only the task's head, and not the GNT. The default for labels, from trained weights with a 2D backbone."""
    head_lr: float = 3e-3
    """Peak learning rate of the task's head."""
    matching_weight: float = 0.01
    """Weight of the cost volume's own loss, next to the colour loss's 1."""
    depth_weight: float = 0.0
    """Weight of the loss by which a cost volume learns from depth maps, where training views have them."""
    task_weight: float = 0.02
    """Weight of the task's loss."""
    is_pretrained: Suppress[bool] = False
    """Whether the run starts from trained weights, which lowers the default rates."""


class Learner:
    def __init__(self, config: LearningConfig, sizes: Sizes, predictor: Predictor, dtype: torch.dtype) -> None:
        self.config = config
        self.recipe = RECIPES[sizes.recipe]
        self.counts = sizes.counts(training=True)
        self.predictor = predictor
        self.dtype = dtype
        network, head = predictor.network, predictor.head
        network.requires_grad_(not sizes.freeze_backbone)
        rest = [weight for name, weight in network.named_parameters() if not name.startswith("encoder.")]
        groups = [(list(network.encoder.parameters()), sizes.encoder_lr), (rest, sizes.transformer_lr)]
        groups = [] if sizes.freeze_backbone else groups
        groups += [] if head is None else [(list(head.parameters()), config.head_lr)]
        self.updater = Updater(self.recipe, groups)
        # The larger networks keep a card busy by themselves.
        is_replayed = predictor.device.type == "cuda" and network.config.matching and not network.config.dropout
        self._replayed = ReplayedByShape(self._backward, predictor.device) if is_replayed else None

    def step(self, batches: Sequence[Batch], progress: float) -> dict[str, Tensor]:
        """Trains on these batches and on those of the other ranks. Returns the losses and metrics."""
        self.updater.gradient.zero_()
        results = [self.backward(batch) for batch in batches]
        ranks.average([self.updater.gradient.div_(len(batches))])
        logged = {name: torch.stack([result[name] for result in results]).mean() for name in results[0]}
        return logged | self.updater.step(progress)

    def backward(self, batch: Batch) -> dict[str, Tensor]:
        """Adds a batch's gradient to the weights'."""
        torch.manual_seed(batch.noise_seed)  # for dropout and the samples' jitter
        inputs = Inputs.of(batch, self.predictor)
        return self._replayed(inputs) if self._replayed else self._backward(moved(inputs, self.predictor.device))

    def _backward(self, inputs: Inputs) -> dict[str, Tensor]:
        predictor, network, device = self.predictor, self.predictor.network, self.predictor.device
        rays, truth, target = inputs.rays, inputs.truth, as_images(inputs.target_pixels)
        columns, rows = inputs.pixels.T
        colours = target[0, :3, rows, columns].T
        ray_weights = predictor.task.ray_weights(truth) if predictor.task and truth is not None else None
        known = 1 if truth is None else truth.isfinite().sum().clamp(min=1)
        with computing_in(self.dtype, device):
            encoded = network.encode(as_images(inputs.source_pixels))
            context = predictor.share(encoded, inputs.sources, rays, self.counts, inputs.testimony)

        cut = _GraphCut()
        totals: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=device))
        shared = context.map_tensors(cut)
        size = rays_at_once(network.config, self.counts, len(inputs.source_pixels), device, training=True)
        for start in range(0, len(rays), size):
            chunk = slice(start, start + size)
            with computing_in(self.dtype, device):
                passes, output = predictor(shared, rays[chunk], self.counts)
            errors = torch.stack([(each.rgb - colours[chunk]).square().mean(-1) for each in passes])
            losses = {"colour_loss": self.recipe.colour_penalty(errors).mean(0).sum() / len(rays)}
            if inputs.depths is not None:
                misses = _surface_losses(passes[-1], rays.normalised_disparity(inputs.depths[chunk]))
                losses["surface_loss"] = self.config.depth_weight * misses.sum() / len(rays)
            if predictor.task and output and truth is not None and ray_weights is not None:
                weighted = ray_weights[chunk] * predictor.task.losses(output, truth[chunk].nan_to_num(1))
                losses[f"{predictor.task.name}_loss"] = self.config.task_weight * weighted.sum()
                scores = predictor.task.ray_scores(predictor.task.predict(output).detach(), truth[chunk])
                totals[predictor.task.batch_score] += scores.where(truth[chunk].isfinite(), 0).sum() / known
            torch.stack(list(losses.values())).sum().backward()
            for name, value in (losses | {"error": errors[-1].sum() / len(rays)}).items():
                totals[name] += value.detach()

        others = []
        if (cost_volume := context.network.cost_volume) is not None and cost_volume.features.requires_grad:
            others.append(self.config.matching_weight * cost_volume.loss(inputs.target, target))
            totals["matching_loss"] = others[0].detach()
        cut.backward(others)
        return {"psnr": -10 * totals.pop("error").log10(), **totals}


def _surface_losses(last: Pass, u: Tensor) -> Tensor:
    """How far [R] the cost volume's weights and the samples' are from surfaces at `u` [R]. 0 where that is NaN."""
    assert last.cost_features is not None
    is_known, u = u.isfinite(), u.nan_to_num()
    planes_apart = ((last.u - u[:, None]).abs() * last.cost_features.shape[1]).clamp(max=_FURTHEST_MISS)
    return is_known * (depth_nll(last.cost_features, u) + 0.5 * (last.weights * planes_apart).sum(1))


class _GraphCut:
    """Stands copies in for tensors. They collect gradients over many backward passes, which go on in just one."""

    def __init__(self) -> None:
        self._pairs: list[tuple[Tensor, Tensor]] = []

    def __call__(self, tensor: Tensor) -> Tensor:
        self._pairs.append((tensor, tensor.detach().requires_grad_(tensor.requires_grad)))
        return self._pairs[-1][1]

    def backward(self, losses: list[Tensor]) -> None:
        """Together with losses that were taken before the cut."""
        reached = [(tensor, copy.grad) for tensor, copy in self._pairs if copy.grad is not None]
        if reached := reached + [(loss, torch.ones_like(loss)) for loss in losses if loss.requires_grad]:
            tensors, gradients = zip(*reached, strict=True)
            torch.autograd.backward(tensors, gradients)
