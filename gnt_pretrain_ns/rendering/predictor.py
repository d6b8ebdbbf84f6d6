"""A network with, after finetuning, a task, its head and its backbone."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from gnt_pretrain_ns.backbone import Backbone
from gnt_pretrain_ns.corpus.decoded import DecodedImages
from gnt_pretrain_ns.corpus.witnesses import WitnessViews
from gnt_pretrain_ns.geometry.projection import Projector
from gnt_pretrain_ns.geometry.sampling import TargetRays
from gnt_pretrain_ns.network.config import Sampling
from gnt_pretrain_ns.network.gnt import Context, Encoded, Gnt, Pass
from gnt_pretrain_ns.network.heads import Head, HeadContext, HeadOutput
from gnt_pretrain_ns.network.witnesses import Lenders, Witnesses
from gnt_pretrain_ns.rendering.tensors import HOST, as_images, stacked
from gnt_pretrain_ns.tasks import Task

_DECODED_BYTES = 2**29


@dataclass(frozen=True)
class Testimony:
    """`WitnessViews` as tensors, as far as a head reads them."""

    sources: Witnesses | None = None
    lenders: Lenders | None = None


@dataclass(frozen=True)
class Shared:
    """By all rays of one camera."""

    network: Context
    head: HeadContext | None

    def map_tensors(self, change: Callable[[Tensor], Tensor]) -> "Shared":
        """With each learned tensor that rays read changed."""
        return Shared(self.network.map_tensors(change), self.head and self.head.map_tensors(change))


@dataclass(frozen=True)
class Predictor:
    network: Gnt
    task: Task | None = None
    head: Head | None = None
    backbone: Backbone | None = None
    decoded: DecodedImages = field(default_factory=lambda: DecodedImages(_DECODED_BYTES))
    """The backbone's features, and in rendering what is lent."""

    @property
    def device(self) -> torch.device:
        return self.network.colour.weight.device

    def testimony(self, views: WitnessViews | None) -> Testimony:
        """On the host."""
        if views is None or self.task is None:
            return Testimony()
        sources = lenders = None
        if self.backbone:
            projector = Projector.of(views.cameras[views.sources], HOST)
            sources = Witnesses(projector=projector, features=self._features(views, views.sources))
        if len(views.lenders):
            pixels, labels = (
                _as_seen(views, torch.from_numpy(np.stack(each))) for each in (views.lent_pixels, views.lent_labels)
            )
            lenders = Lenders(
                projector=Projector.of(views.cameras[views.lenders], HOST),
                features=self._features(views, views.lenders),
                images=as_images(pixels[..., :3]),
                labels=labels.where(labels.isfinite() & (pixels[..., 3] > 0), self.task.channels).long(),
            )
        return Testimony(sources, lenders)

    def _features(self, views: WitnessViews, numbers: np.ndarray) -> Tensor | None:
        if self.backbone is None:
            return None
        maps = [torch.from_numpy(self.decoded(self.backbone.features, views.scene, view)) for view in numbers]
        return _as_seen(views, stacked([each[None].permute(0, 3, 1, 2) for each in maps]).permute(0, 2, 3, 1))

    def share(
        self, encoded: Encoded, projector: Projector, rays: TargetRays, counts: Sampling, testimony: Testimony
    ) -> Shared:
        context = self.network.context(encoded, projector, rays, counts)
        if self.head is None:
            return Shared(context, None)
        witnesses = testimony.sources, testimony.lenders
        return Shared(context, self.head.context(context.cost_volume, *witnesses, is_training=self.network.training))

    def __call__(self, shared: Shared, rays: TargetRays, counts: Sampling) -> tuple[list[Pass], HeadOutput | None]:
        passes = self.network(shared.network, rays, counts)
        return passes, None if self.head is None else self.head(rays, passes[-1], shared.head)


def _as_seen(views: WitnessViews, images: Tensor) -> Tensor:
    """[V, H, W, ...], flipped if the cameras are."""
    return images.flip(2) if views.is_mirrored else images
