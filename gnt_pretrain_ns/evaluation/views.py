"""A corpus's test views, as the evaluator takes them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

import numpy as np
import torch
from torch import Tensor

from gnt_pretrain_ns.corpus.corpus import Entry
from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.datamanager import CorpusDataManager
from gnt_pretrain_ns.model import GntModel
from radnerf_ns.common.captures.names import image_names
from radnerf_ns.common.metrics.evaluation import Evaluator, HeldOutView, Pictures, Scores


@dataclass
class _SceneView(HeldOutView):
    model: GntModel
    sized_scene: Scene
    scene: str
    number: int
    name: str

    def photograph(self) -> dict[str, Tensor]:
        pixels = torch.from_numpy(self.sized_scene.read(self.number))
        return {"image": pixels[..., :3] / 255, "mask": pixels[..., 3:] > 0}

    def render(self) -> dict[str, Tensor]:
        return self.model.renderer.render_view(self.sized_scene, self.number)

    def judge(self, outputs: dict[str, Tensor], mask: Tensor | None) -> tuple[np.ndarray | None, Pictures]:
        """The picture shows the truth beside the prediction."""
        if (task := self.model.task) is None:
            return None, {}
        predicted, scene = outputs[task.name][..., 0].cpu(), self.sized_scene
        if task.paths(scene)[self.number] is None:
            return None, {task.name: task.picture(predicted, predicted)}
        truth = torch.from_numpy(task.read(scene, self.number))
        known = truth.isfinite() & (True if mask is None else mask)
        tally = task.tally(predicted[known].numpy(), truth[known].numpy(), scene) if known.any() else None
        return tally, {task.name: task.picture(torch.cat([truth, predicted], 1), predicted)}


class CorpusEvaluator(Evaluator):
    def __init__(self, model: GntModel, data: CorpusDataManager) -> None:
        super().__init__(model, data.root)
        self._manager = data

    def views(self) -> tuple[Iterator[HeldOutView], int]:
        data, entries = self._manager, self._manager.corpus.scored
        count = sum(len(data.corpus.scene(entry).test) for entry in entries)
        return chain.from_iterable(self._views_of(entry, data.scene(entry)) for entry in entries), count

    def validation_views(self) -> list[HeldOutView]:
        """A few, always the same, from as many scenes as can be and at the size of training."""
        data, pixels = self._manager, self.model.sizes.network.encoder_pixels
        most = data.options.validation_views
        entries = sorted(data.corpus.scored, key=lambda entry: entry.hash)[:most]
        in_turn = zip_longest(*(self._views_of(entry, data.scene(entry).within(pixels)) for entry in entries))
        return list(islice(filter(None, chain.from_iterable(in_turn)), most))

    def pool(self, tallies: list[np.ndarray]) -> Scores:
        return self.model.task.scores(tallies)

    def _views_of(self, entry: Entry, scene: Scene) -> list[HeldOutView]:
        names = image_names(scene.images)
        return [_SceneView(self.model, scene, entry.name, view, names[view]) for view in scene.test.tolist()]
