"""A corpus and its GNT."""

from dataclasses import dataclass, field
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
from gnt_pretrain_ns.pretrained import Pretrained
from radnerf_ns.common import ranks
from radnerf_ns.common.budget import Budget
from radnerf_ns.common.errors import InputError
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

    def __init__(self, config: GntPipelineConfig, device: str, *args: Any, **kwargs: Any) -> None:
        sizing.fill_in(config.model, config.datamanager, on_gpu=torch.device(device).type == "cuda")
        sizing.check(config.model, config.datamanager)
        super().__init__(config, device, *args, **kwargs)
        self.model.show(self.datamanager.scene(self.datamanager.active))

    def start_from(self, pretrained: Pretrained) -> None:
        try:
            self.model.network.load_state_dict(pretrained.weights)
        except RuntimeError as error:
            raise InputError(f"The pretrained weights do not fit their own network: {str(error)[:500]}") from None

    def prepare_training(self, asked: Budget | None, seed: int) -> tuple[Budget, dict[str, torch.optim.Optimizer]]:
        model, data, corpus = self.config.model, self.config.datamanager, self.datamanager.corpus
        budget = asked or Budget(self.config.default_steps, None)
        if budget.steps != 0 and not corpus.train:
            raise InputError(f"{data.data}: no scene is left to train on. Hold out fewer, or name others to train on.")
        self.learner = Learner(
            model.learning, self.model.network, model.counts(training=True), self.model.renderer.dtype
        )
        self._batches = self.datamanager.batches(model.network, seed)
        network, parameters = model.network, sum(weight.numel() for weight in self.model.parameters())
        scored = f"{len(corpus.scored):,} held out" if corpus.is_zero_shot else "their test views held out"
        CONSOLE.print(
            f"Training for {budget} on {self.device.type}, in {str(self.learner.dtype).removeprefix('torch.')}.\n"
            f"  {len(corpus.train):,} scenes, and {scored}\n"
            f"  width {network.width}, {network.blocks} blocks, {network.encoder} encoder: {parameters:,} parameters\n"
            f"  {self.rays_per_step()} rays a step, {model.num_sources} sources, "
            f"{model.num_samples} + {model.num_fine_samples} samples a ray"
        )
        self._has_steps = budget.steps != 0
        return budget, self.learner.updater.optimizers

    def rays_per_step(self) -> int:
        return super().rays_per_step() * self.config.model.learning.accumulation

    def warm_up(self) -> None:
        with CONSOLE.status(COMPILING):
            self.model.warm_up()
            if self._has_steps:
                self.learner.backward(self._batches(ranks.rank(), self._stage(0, 0)), share=1)

    def train_step(self, step: int, progress: float) -> dict[str, Tensor]:
        stage, count = self._stage(step, progress), self.config.model.learning.accumulation
        numbers = range(step * count * ranks.count() + ranks.rank(), (step + 1) * count * ranks.count(), ranks.count())
        batches = [self._batches(number, stage) for number in numbers]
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

    def get_average_eval_image_metrics(
        self, step: int | None = None, output_path: Path | None = None, get_std: bool = False
    ) -> dict[str, float]:
        """The trainer gives a step, and gets the capped validation. `ns-eval` gives none."""
        if step is not None:
            return evaluation.validate(self.model, self.datamanager)
        return evaluation.score_corpus(self.model, self.datamanager, output_path)

    def load_pipeline(self, loaded_state: dict[str, Any], step: int) -> None:
        self.model.set_extra_state(loaded_state.get("_model._extra_state") or self.model.get_extra_state())
        super().load_pipeline(loaded_state, step)
        with CONSOLE.status(COMPILING):
            self.model.warm_up()
