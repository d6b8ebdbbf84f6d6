"""A corpus and its GNT."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nerfstudio.pipelines.base_pipeline import VanillaPipelineConfig
from nerfstudio.utils.rich_utils import CONSOLE
from torch import Tensor
from tyro.conf import Suppress

from gnt_pretrain_ns import evaluation, sizing
from gnt_pretrain_ns.corpus.curriculum import Stage, stage_at
from gnt_pretrain_ns.datamanager import CorpusDataManager, CorpusDataManagerConfig
from gnt_pretrain_ns.learner import Learner
from gnt_pretrain_ns.model import GntModel, GntModelConfig
from gnt_pretrain_ns.panel import SourcePanel
from gnt_pretrain_ns.pretrained import Pretrained
from gnt_pretrain_ns.tasks import Task
from radnerf_ns.common import ranks
from radnerf_ns.common.budget import Budget
from radnerf_ns.common.captures.names import a_few
from radnerf_ns.common.errors import InputError, note_once
from radnerf_ns.common.pipeline import COMPILING, SteppingPipeline


@dataclass
class GntPipelineConfig(VanillaPipelineConfig):
    """A corpus and its GNT."""

    _target: type = field(default_factory=lambda: GntPipeline)
    datamanager: CorpusDataManagerConfig = field(default_factory=CorpusDataManagerConfig)
    model: GntModelConfig = field(default_factory=GntModelConfig)
    default_steps: Suppress[int] = 250_000


class GntPipeline(SteppingPipeline):
    config: GntPipelineConfig
    datamanager: CorpusDataManager
    model: GntModel
    _is_training = False
    """Whether a trainer has set it up, and not a command that opens a run."""
    _has_steps = False
    _has_trained_head = False
    _trained_scenes: frozenset[str] = frozenset()
    _trained_paths: frozenset[str] = frozenset()

    def __init__(self, config: GntPipelineConfig, device: str, *args: Any, **kwargs: Any) -> None:
        config.datamanager.task = config.model.task
        sizing.fill_in(config.model, config.datamanager, on_gpu=torch.device(device).type == "cuda")
        sizing.check(config.model, config.datamanager)
        super().__init__(config, device, *args, **kwargs)
        self.model.show(self.datamanager.scene(self.datamanager.active))
        self.panel = SourcePanel(self.model, self.datamanager)

    def start_from(self, pretrained: Pretrained) -> None:
        """Takes its network's weights, and its head's if the task is the same."""
        self._inherit(pretrained.trained_paths)
        try:
            self.model.network.load_state_dict(pretrained.weights)
            if self.model.head is not None and pretrained.task == self.config.model.task:
                self.model.head.load_state_dict(pretrained.head)
                self._has_trained_head = True
        except RuntimeError as error:
            raise InputError(f"The pretrained weights do not fit their own network: {str(error)[:500]}") from None

    def _inherit(self, paths: frozenset[str]) -> None:
        """Remembers what earlier runs trained on, and says so if it is scored as unseen."""
        corpus, self._trained_paths = self.datamanager.corpus, paths
        if corpus.is_zero_shot and (seen := [entry.name for entry in corpus.scored if str(entry.path) in paths]):
            note_once(
                f"These weights were trained on {len(seen)} of the scored scenes, which are not unseen: {a_few(seen)}"
            )

    def prepare_training(self, asked: Budget | None, seed: int) -> tuple[Budget, dict[str, torch.optim.Optimizer]]:
        model, data, corpus = self.config.model, self.config.datamanager, self.datamanager.corpus
        budget = asked or Budget(self.config.default_steps, None)
        self._is_training, self._has_steps = True, budget.progress(0, 0) < 1
        if self._has_steps and not corpus.train:
            needs = f" has {self.model.task.files}, or none that has" if self.model.task else ""
            raise InputError(f"{data.data}: no scene{needs} is left to train on. Hold out fewer, or add others.")
        if self.model.task:
            self._prepare_task(self.model.task)
        renderer = self.model.renderer
        self.learner = Learner(model.learning, renderer.predictor, model.counts(training=True), renderer.dtype)
        self.batches = self.datamanager.batches(model.network, self.model.task, seed)
        network, parameters = model.network, sum(weight.numel() for weight in self.model.parameters())
        scored = f"{len(corpus.scored):,} held out" if corpus.is_zero_shot else "their test views held out"
        CONSOLE.print(
            f"Training {model.task} for {budget} on {self.device.type}, in {str(renderer.dtype).split('.')[1]}.\n"
            f"  scenes: {len(corpus.train):,} to train on, and {scored}\n"
            f"  width {network.width}, depth {network.blocks}, {network.encoder} encoder: {parameters:,} parameters\n"
            f"  {self.rays_per_step()} rays a step, {model.num_sources} sources, "
            f"{model.num_samples} + {model.num_fine_samples} samples a ray"
        )
        return budget, self.learner.updater.optimizers

    def _prepare_task(self, task: Task) -> None:
        """Checks each training scene's first truth, and makes a new head if they have classes that this one lacks."""
        config, corpus = self.config.model, self.datamanager.corpus
        if not self._has_steps and not self._has_trained_head:
            raise InputError(f"--task {config.task} needs training steps, or a --pretrained run that has learned it.")
        names: dict[str, None] = {}
        for scene in map(corpus.scene, corpus.train if self._has_steps else ()):
            task.read(scene, task.training_views(scene)[0])
            names |= dict.fromkeys(task.classes_of(scene))
        if not set(names) <= set(config.classes):
            config.classes = tuple(names)
            self.model.build_head()
            self.model.show(self.model.scene)

    def rays_per_step(self) -> int:
        return super().rays_per_step() * self.config.model.learning.accumulation

    def warm_up(self) -> None:
        with CONSOLE.status(COMPILING):
            self.model.warm_up()
            if self._has_steps:
                self.learner.backward(self.batches(ranks.rank(), self._stage(0, 0)), share=1)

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
        return logged | {name: torch.tensor(float(value), device=self.device) for name, value in counts.items()}

    def summary(self, values: dict[str, float]) -> str:
        return f"{super().summary(values)}, {values['sources']:g} sources, k = {values['excluded']:g}"

    def _stage(self, step: int, progress: float) -> Stage:
        assert self.config.model.num_sources
        return stage_at(self.config.datamanager.curriculum, self.config.model.num_sources, step, progress)

    def get_eval_image_metrics_and_images(self, step: int) -> Any:
        viewing, self.model.viewing = self.model.viewing, None
        try:
            return super().get_eval_image_metrics_and_images(step)
        finally:
            self.model.viewing = viewing

    def get_average_eval_image_metrics(
        self, step: int | None = None, output_path: Path | None = None, get_std: bool = False
    ) -> dict[str, float]:
        """The trainer gives a step, and gets the capped validation. `ns-eval` gives none."""
        if step is not None:
            return evaluation.validate(self.model, self.datamanager)
        return evaluation.score_corpus(self.model, self.datamanager, output_path)

    def get_extra_state(self) -> dict[str, Any]:
        trained = self.datamanager.corpus.train if self.rays_trained else []
        return super().get_extra_state() | {
            "trained_scenes": sorted({entry.name for entry in trained} | self._trained_scenes),
            "trained_paths": sorted({str(entry.path) for entry in trained} | self._trained_paths),
            "view_split": asdict(self.datamanager.split),
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        """A corpus may change between runs, but nothing that was trained on may come to be scored."""
        super().set_extra_state(state)
        self._trained_scenes, corpus = frozenset(state.get("trained_scenes", ())), self.datamanager.corpus
        self._inherit(frozenset(state.get("trained_paths", ())))
        held_out = {entry.path for entry in corpus.scored} if corpus.is_zero_shot else set()
        if leaked := [e.name for e in corpus.entries if e.path in held_out and e.name in self._trained_scenes]:
            raise InputError(
                f"This checkpoint was trained on {a_few(leaked)}, which would now be scored as unseen. "
                "Give the options that held scenes out when it was trained."
            )
        trained_split = state.get("view_split", {}) if self._trained_scenes else {}
        for name, value in trained_split.items():
            if value != (own := getattr(self.datamanager.split, name)):
                raise InputError(f"This checkpoint was trained with {name.replace('_', '-')} {value}, and not {own}.")

    def load_pipeline(self, loaded_state: dict[str, Any], step: int) -> None:
        if description := loaded_state.get("_model._extra_state"):  # first, since it names the option that differs
            self.model.set_extra_state(description)
        super().load_pipeline(loaded_state, step)
        if not self._is_training:  # a trainer warms up before its first step
            self.warm_up()
