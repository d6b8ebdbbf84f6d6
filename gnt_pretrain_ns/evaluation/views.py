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
from gnt_pretrain_ns.geometry.cameras import pixel_centres
from gnt_pretrain_ns.model import GntModel
from gnt_pretrain_ns.tasks import Task
from radnerf_ns.common.captures.names import image_names
from radnerf_ns.common.metrics.evaluation import GLANCE_VIEWS, Evaluator, HeldOutView, Lattice, Pictures, Scores

# What a CPU does in about a second.
_RAY_WORK = 2**28
"""Of rays x samples x sources x width x blocks."""
_ENCODER_WORK = 2**32
"""Of pixels x sources x the square of the encoder's width."""
_MOST_RAYS = 2**16
"""Enough that a cost volume has all its nodes, as it does for the whole picture."""
_GPU_SPEED_UP = 32


@dataclass
class _SceneView(HeldOutView):
    model: GntModel
    sized_scene: Scene
    scene: str
    number: int
    name: str
    is_reduced: bool

    def photograph(self) -> dict[str, Tensor]:
        pixels = torch.from_numpy(self.sized_scene.read(self.number, to_score=True))
        return {"image": pixels[..., :3] / 255, "mask": pixels[..., 3:] > 0}

    def render(self) -> dict[str, Tensor]:
        return self.model.renderer.render_view(self.sized_scene, self.number)

    def judge(self, outputs: dict[str, Tensor], mask: Tensor | None) -> tuple[np.ndarray | None, Pictures]:
        """The picture shows the truth beside the prediction."""
        if (task := self.model.task) is None:
            return None, {}
        predicted, truth = outputs[task.name][..., 0].cpu(), self._truth()
        if truth is None:
            return None, {task.name: task.picture(predicted, predicted)}
        picture = task.picture(torch.cat([truth, predicted], 1), predicted)
        return self._tally(task, predicted, truth, mask), {task.name: picture}

    def sample(self, lattice: Lattice, mask: Tensor) -> tuple[Tensor, np.ndarray | None]:
        scene, task = self.sized_scene, self.model.task
        camera = self.model.network.conventions.calibrated(scene.cameras[[self.number]])
        width, height = camera.size(0)
        pixels = pixel_centres(width, height).reshape(height, width, 2)[lattice].reshape(-1, 2)
        rays = camera.positions, camera.directions(pixels)[0], camera.rotations[0]
        outputs = self.model.renderer.render(scene, *rays, shape=tuple(mask.shape))
        rgb, truth = outputs["rgb"].view(*mask.shape, 3), self._truth()
        if task is None or truth is None:
            return rgb, None
        return rgb, self._tally(task, outputs[task.name].view(mask.shape).cpu(), truth[lattice], mask)

    @property
    def has_truth(self) -> bool:
        return bool(self.model.task and self.model.task.paths(self.sized_scene)[self.number])

    def _truth(self) -> Tensor | None:
        task = self.model.task
        return torch.from_numpy(task.read(self.sized_scene, self.number)) if task and self.has_truth else None

    def _tally(self, task: Task, predicted: Tensor, truth: Tensor, mask: Tensor | None) -> np.ndarray | None:
        known = truth.isfinite() & (True if mask is None else mask)
        return task.tally(predicted[known].numpy(), truth[known].numpy(), self.sized_scene) if known.any() else None


class CorpusEvaluator(Evaluator):
    def __init__(self, model: GntModel, data: CorpusDataManager) -> None:
        super().__init__(model, data.root)
        self._manager = data

    def views(self) -> tuple[Iterator[HeldOutView], int]:
        data, entries = self._manager, self._manager.corpus.scored
        count = sum(len(data.corpus.scene(entry).test) for entry in entries)
        return chain.from_iterable(map(self._views_of, entries)), count

    def validation_views(self) -> list[HeldOutView]:
        """At the size of training."""
        return self._a_few(self._manager.options.validation_views, self.model.sizes.network.encoder_pixels)

    def glance_views(self) -> tuple[list[HeldOutView], int]:
        """Reduced only if the encoder would take too long."""
        sizes, speed = self.model.sizes, _GPU_SPEED_UP if self.model.device.type == "cuda" else 1
        network, counts = sizes.network, sizes.counts(training=False)
        samples = counts.fine if network.matching else counts.coarse + counts.fine
        rays = min(_RAY_WORK // (samples * sizes.num_sources * network.width * network.blocks), _MOST_RAYS)
        pixels = _ENCODER_WORK // (sizes.num_sources * network.encoder_width**2)
        return self._a_few(GLANCE_VIEWS, speed * pixels), speed * max(rays, 1)

    def pool(self, tallies: list[np.ndarray]) -> Scores:
        return self.model.task.scores(tallies)

    def _a_few(self, most: int, pixels: int) -> list[HeldOutView]:
        """Always the same, and from as many scenes as can be. Those with the task's truth come first."""
        entries = sorted(self._manager.corpus.scored, key=lambda entry: entry.hash)[:most]
        each = (sorted(self._views_of(entry, pixels), key=lambda view: not view.has_truth) for entry in entries)
        in_turn = zip_longest(*each)
        return list(islice(filter(None, chain.from_iterable(in_turn)), most))

    def _views_of(self, entry: Entry, pixels: int | None = None) -> list[_SceneView]:
        """With larger images reduced to about this many pixels."""
        whole = self._manager.scene(entry)
        scene, names = whole.within(pixels) if pixels else whole, image_names(whole.images)
        is_reduced = (scene.cameras.sizes != whole.cameras.sizes).any(-1).tolist()
        return [
            _SceneView(self.model, scene, entry.name, view, names[view], is_reduced[view])
            for view in scene.test.tolist()
        ]
