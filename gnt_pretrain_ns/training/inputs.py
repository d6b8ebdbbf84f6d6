"""A batch as tensors, which are all that a step reads. They start on the host."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gnt_pretrain_ns.corpus.batch import Batch
from gnt_pretrain_ns.geometry.projection import Projector
from gnt_pretrain_ns.geometry.sampling import TargetRays
from gnt_pretrain_ns.rendering.predictor import Predictor, Testimony
from gnt_pretrain_ns.rendering.tensors import HOST, as_pixels, as_rays


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """Under the names of a `Batch`."""

    source_pixels: Tensor
    sources: Projector
    target_pixels: Tensor
    target: Projector
    pixels: Tensor
    rays: TargetRays
    truth: Tensor | None
    depths: Tensor | None
    testimony: Testimony

    @staticmethod
    def of(batch: Batch, predictor: Predictor) -> "Inputs":
        directions = batch.directions
        rays = as_rays(np.repeat(batch.target.positions, len(directions), 0), directions, batch.reference, HOST)
        truth, depths = (None if each is None else torch.from_numpy(each) for each in (batch.truth, batch.depths))
        return Inputs(
            source_pixels=as_pixels(batch.source_pixels),
            sources=Projector.of(batch.sources, HOST, align_corners=predictor.network.conventions.align_corners),
            target_pixels=torch.from_numpy(batch.target_pixels[None]),
            target=Projector.of(batch.target, HOST),
            pixels=torch.from_numpy(batch.pixels),
            rays=replace(rays, crop=batch.target.size(0)),
            truth=truth,
            depths=depths,
            testimony=predictor.testimony(batch.witnesses),
        )
