"""A network with, after finetuning, a task and its head."""

from dataclasses import dataclass, replace

import torch

from gnt_pretrain_ns.geometry.projection import Projector
from gnt_pretrain_ns.geometry.sampling import TargetRays
from gnt_pretrain_ns.network.config import Sampling
from gnt_pretrain_ns.network.gnt import Context, Encoded, Gnt, Pass
from gnt_pretrain_ns.network.heads import Head, HeadOutput
from gnt_pretrain_ns.tasks import Task


@dataclass(frozen=True)
class Predictor:
    network: Gnt
    task: Task | None = None
    head: Head | None = None

    @property
    def device(self) -> torch.device:
        return self.network.colour.weight.device

    def context(self, encoded: Encoded, projector: Projector, rays: TargetRays, counts: Sampling) -> Context:
        """What these rays of one camera share."""
        context = self.network.context(encoded, projector, rays, counts)
        if self.head is None:
            return context
        return replace(context, context_features=self.head.context_features(context.cost_volume))

    def __call__(self, context: Context, rays: TargetRays, counts: Sampling) -> tuple[list[Pass], HeadOutput | None]:
        passes = self.network(context, rays, counts)
        return passes, None if self.head is None else self.head(
            rays, passes[-1], context.cost_volume, context.context_features
        )
