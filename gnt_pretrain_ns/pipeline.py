"""A corpus and its GNT."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tyro.conf import Suppress

from gnt_pretrain_ns.backbone import NONE
from gnt_pretrain_ns.corpus.corpus import Corpus
from gnt_pretrain_ns.corpus.curriculum import Stage, stage_at
from gnt_pretrain_ns.corpus.witnesses import FEATURED_SOURCES
from gnt_pretrain_ns.datamanager import CorpusDataManager, CorpusDataManagerConfig
from gnt_pretrain_ns.evaluation.views import CorpusEvaluator
from gnt_pretrain_ns.learner import Learner
from gnt_pretrain_ns.model import GntModel, GntModelConfig
from gnt_pretrain_ns.tasks import TASKS, Task
from gnt_pretrain_ns.training import sizing
from gnt_pretrain_ns.training.request import GntRequest
from gnt_pretrain_ns.training.sizing import Sizes
from gnt_pretrain_ns.viewer.panel import SourcePanel
from gnt_pretrain_ns.weights.pretrained import Pretrained
from radnerf_ns.common import ranks
from radnerf_ns.common.captures.names import a_few
from radnerf_ns.common.errors import InputError, note_once
from radnerf_ns.common.pipeline import SteppingPipeline, SteppingPipelineConfig
from radnerf_ns.common.training.budget import Budget
from radnerf_ns.common.training.request import given_values, with_resolved


@dataclass
class GntPipelineConfig(SteppingPipelineConfig):
    """A corpus and its GNT."""

    _target: type = field(default_factory=lambda: GntPipeline)
    datamanager: CorpusDataManagerConfig = field(default_factory=CorpusDataManagerConfig)
    model: GntModelConfig = field(default_factory=GntModelConfig)
    default_steps: Suppress[int] = 250_000


class GntPipeline(SteppingPipeline):
    config: GntPipelineConfig
    datamanager: CorpusDataManager
    model: GntModel
    panel: SourcePanel
    _trained_scenes: frozenset[str] = frozenset()
    _trained_paths: frozenset[str] = frozenset()

    def __init__(
        self, config: GntPipelineConfig, device: torch.device, test_mode: str, request: GntRequest | None
    ) -> None:
        sizes, config = _resolved(config, request, on_gpu=device.type == "cuda")
        sizing.check(config)
        data = config.datamanager.setup(device=device, test_mode=test_mode)
        budget = (request and request.budget) or Budget(config.default_steps, None)
        has_steps = request is not None and budget.progress(0, 0) < 1
        classes = config.model.classes if request is None else _classes(request, data, has_steps=has_steps)
        config = replace(config, datamanager=data.options, model=replace(config.model, classes=classes))
        scene, box = data.scene(data.active), data.train_dataset.scene_box
        model = config.model.setup(scene_box=box, sizes=sizes, scene=scene, device=device)
        super().__init__(config, data, model, test_mode)
        self.sizes = sizes
        self._has_steps = has_steps
        self.evaluator = CorpusEvaluator(model, data)
        self.panel = SourcePanel(model, data)
        if request is None:
            model.warm_up()
            return
        if request.pretrained:
            self._start_from(request.pretrained, with_head=request.keeps_head and request.classes == classes)
        self.budget, self._origin = budget, request.origin
        self.learner = Learner(config.model.learning, sizes, model.renderer.predictor, model.renderer.dtype)
        self.optimizers = self.learner.updater.optimizers
        reads_depth = sizes.network.matching and config.model.learning.depth_weight > 0
        self.batches = data.batches(sizes, model.network.conventions, model.task, request.seed, reads_depth=reads_depth)

    def _start_from(self, pretrained: Pretrained, *, with_head: bool) -> None:
        self._inherit(pretrained.trained_paths, pretrained.view_split)
        try:
            self.model.network.load_state_dict(pretrained.weights)
            if self.model.head is not None and with_head:
                self.model.head.load_state_dict(pretrained.head)
        except RuntimeError as error:
            raise InputError(f"The pretrained weights do not fit their own network: {str(error)[:500]}") from None

    def _inherit(self, paths: frozenset[str], view_split: dict[str, Any] | None) -> None:
        """Remembers what earlier runs trained on, and says so if it is scored as unseen."""
        corpus, self._trained_paths = self.datamanager.corpus, paths
        seen = [entry for entry in corpus.scored if str(entry.path) in paths]
        said = f"These weights were trained on {len(seen)} of the scored scenes"
        names = a_few([entry.name for entry in seen])
        if seen and corpus.is_zero_shot:
            note_once(f"{said}, which are not unseen: {names}")
        elif view_split != asdict(self.datamanager.split) and any(len(corpus.scene(entry).test) for entry in seen):
            note_once(f"{said} with another split, so their test views may not be unseen: {names}")

    def describe_training(self) -> str:
        sizes, corpus = self.sizes, self.datamanager.corpus
        network, parameters = sizes.network, sum(weight.numel() for weight in self.model.parameters())
        scored = f"{len(corpus.scored):,} held out" if corpus.is_zero_shot else "their test views held out"
        floats = str(self.learner.dtype).removeprefix("torch.")
        return (
            f"Training {sizes.task} for {self.budget} on {self.device.type}, in {floats}.\n"
            f"  starting from {self._origin}\n"
            f"  scenes: {len(corpus.train):,} to train on, and {scored}\n{self._describe_task()}"
            f"  width {network.width}, depth {network.blocks}, {network.encoder} encoder: {parameters:,} parameters\n"
            f"  {self.rays_per_step()} rays a step, {sizes.num_sources} sources, "
            f"{sizes.num_samples} + {sizes.num_fine_samples} samples a ray"
        )

    def _describe_task(self) -> str:
        if (task := self.model.task) is None:
            return ""
        corpus = self.datamanager.corpus
        frames = sum(len(task.training_views(corpus.scene(entry))) for entry in corpus.train)
        classes = f", {len(task.classes)} classes" if task.classes else ""
        return f"  {frames:,} {task.frames} to learn from{classes}; backbone: {self.sizes.backbone}\n"

    def rays_per_step(self) -> int:
        return super().rays_per_step() * self.config.model.learning.accumulation

    def warm_up(self) -> None:
        self.model.warm_up()
        if self._has_steps:
            self.learner.backward(self.batches(ranks.rank(), self._stage(0, 0)))

    def train_step(self, step: int, progress: float) -> dict[str, Tensor]:
        stage, count = self._stage(step, progress), self.config.model.learning.accumulation
        numbers = range(step * count * ranks.count() + ranks.rank(), (step + 1) * count * ranks.count(), ranks.count())
        batches = [self.batches(number, stage) for number in numbers]
        self.panel.stage = stage
        self.model.renderer.forget()
        logged = self.learner.step(batches, progress)
        counts = {
            "sources": np.mean([len(batch.sources) for batch in batches]),
            "excluded": np.mean([batch.excluded for batch in batches]),
        }
        return logged | {name: torch.full((), value, device=self.device) for name, value in counts.items()}

    def summary(self, values: dict[str, float]) -> str:
        task = self.model.task
        lead = f"{task.batch_score} {values[task.batch_score]:.3f}, " if task else ""
        return f"{lead}{super().summary(values)}, {values['sources']:g} sources, k = {values['excluded']:g}"

    def has_task(self) -> bool:
        return self.model.task is not None

    def _stage(self, step: int, progress: float) -> Stage:
        sources = self.sizes.num_sources
        if self.sizes.freeze_backbone and self.sizes.backbone != NONE:  # further ones would teach the head nothing
            sources = min(sources, FEATURED_SOURCES)
        return stage_at(self.config.datamanager.curriculum, sources, step, progress)

    def get_extra_state(self) -> dict[str, Any]:
        trained = self.datamanager.corpus.train if self.rays_trained else []
        return super().get_extra_state() | {
            "trained_scenes": sorted({entry.name for entry in trained} | self._trained_scenes),
            "trained_paths": sorted({str(entry.path) for entry in trained} | self._trained_paths),
            "reading": self.config.datamanager.reading(),
            "view_split": asdict(self.datamanager.split),
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        """A corpus may change between runs, but nothing that was trained on may come to be scored."""
        super().set_extra_state(state)
        self._trained_scenes = frozenset(state["trained_scenes"])
        corpus = self.datamanager.corpus
        self._inherit(frozenset(state["trained_paths"]), asdict(self.datamanager.split))  # another is refused below
        held_out = {entry.path for entry in corpus.scored} if corpus.is_zero_shot else set()
        if leaked := [e.name for e in corpus.entries if e.path in held_out and e.name in self._trained_scenes]:
            raise InputError(
                f"This checkpoint was trained on {a_few(leaked)}, which would now be scored as unseen. "
                "Give the options that held scenes out when it was trained."
            )
        trained_split = state["view_split"] if self._trained_scenes else {}
        for name, value in trained_split.items():
            if value != (own := getattr(self.datamanager.split, name)):
                raise InputError(f"This checkpoint was trained with {name.replace('_', '-')} {value}, and not {own}.")

    def check_state(self, state: Mapping[str, Any]) -> None:
        if description := state.get("_model._extra_state"):
            self.model.set_extra_state(description)


def _resolved(
    config: GntPipelineConfig, request: GntRequest | None, *, on_gpu: bool
) -> tuple[Sizes, GntPipelineConfig]:
    """The sizes, and a copy of the config that records them."""
    model, data = config.model, config.datamanager.as_resumed(request)
    given, inherited = given_values(Sizes, data, data.augmentation, model, model.learning), {}
    if request is not None:
        given |= {name: getattr(request, name) for name in ("task", "backbone", "lends_labels", "is_pretrained")}
        data = replace(data, held_out_below=1.0) if request.scores_every_scene else data
        if request.pretrained:
            given["network"], inherited = request.pretrained.network, request.pretrained.sampling
    sizes = sizing.choose_sizes(given, inherited, on_gpu=on_gpu)
    return sizes, replace(
        config,
        datamanager=with_resolved(data, sizes, augmentation=with_resolved(data.augmentation, sizes)),
        model=with_resolved(model, sizes, learning=with_resolved(model.learning, sizes)),
    )


def _classes(request: GntRequest, data: CorpusDataManager, *, has_steps: bool) -> tuple[str, ...]:
    """Those of the task's head. Refuses a run that has nothing to learn its task from."""
    task = TASKS[request.task](request.classes) if request.task in TASKS else None
    if has_steps and not data.corpus.train:
        needs = f" has {task.files}, or none that has" if task else ""
        raise InputError(f"{data.root}: no scene{needs} is left to train on. Hold out fewer, or add others.")
    if task is None:
        return ()
    if has_steps:
        classes = _classes_to_learn(task, data.corpus)
        if request.keeps_head and (new := [name for name in classes if name not in task.classes]):
            if request.resumed:
                raise InputError(
                    f"This run's head lacks the classes {a_few(new)}. Start a new one by --pretrained RUN."
                )
            note_once(f"The pretrained head lacks the classes {a_few(new)}, so one like it starts anew.")
        return classes
    if request.pretrained is None or not request.keeps_head:
        raise InputError(f"--task {request.task} needs training steps, or a --pretrained run that has learned it.")
    return task.classes


def _classes_to_learn(task: Task, corpus: Corpus) -> tuple[str, ...]:
    """The task's own, unless the training scenes have others. Also checks their truths."""
    names: dict[str, None] = {}
    for scene in map(corpus.scene, corpus.train):
        task.check(scene, task.training_views(scene))
        names |= dict.fromkeys(task.classes_of(scene))
    return task.classes if set(names) <= set(task.classes) else tuple(names)
