"""A network with, after finetuning, a task and its head."""

from dataclasses import dataclass, replace

import torch

from gnt_pretrain_ns.network.config import Sampling
from gnt_pretrain_ns.network.gnt import Context, Encoded, Gnt, Pass
from gnt_pretrain_ns.network.head import Head, Reading
from gnt_pretrain_ns.network.projection import Projector
from gnt_pretrain_ns.network.sampling import Rays
from gnt_pretrain_ns.tasks import Task


@dataclass(frozen=True)
class Predictor:
    network: Gnt
    task: Task | None = None
    head: Head | None = None

    @property
    def device(self) -> torch.device:
        return self.network.colour.weight.device

    def context(self, encoded: Encoded, projector: Projector, rays: Rays, counts: Sampling) -> Context:
        """What these rays of one camera share."""
        context = self.network.context(encoded, projector, rays, counts)
        return context if self.head is None else replace(context, surveyed=self.head.survey(context.volume))

    def __call__(self, context: Context, rays: Rays, counts: Sampling) -> tuple[list[Pass], Reading | None]:
        passes = self.network(context, rays, counts)
        return passes, None if self.head is None else self.head(rays, passes[-1], context.volume, context.surveyed)
