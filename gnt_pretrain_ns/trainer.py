"""The trainer's part in starting from other weights."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from nerfstudio.engine.optimizers import Optimizers

from gnt_pretrain_ns import presets
from gnt_pretrain_ns.pipeline import GntPipeline, GntPipelineConfig
from gnt_pretrain_ns.pretrained import PACKAGED, Pretrained, load_pretrained
from gnt_pretrain_ns.tasks import TaskName
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.trainer import BudgetTrainer, BudgetTrainerConfig


@dataclass
class PretrainTrainerConfig(BudgetTrainerConfig):
    """A run over a folder of captures."""

    _target: type = field(default_factory=lambda: GntTrainer)
    pipeline: GntPipelineConfig = field(default_factory=GntPipelineConfig)
    pretrained: str = "none"
    """Start from a run, from a file of weights such as the GNT authors' checkpoints, or from none."""

    def setup(self, **kwargs: Any) -> Any:
        data = self.pipeline.datamanager
        is_split = data.eval_data or data.test_scenes or data.eval_scenes is not None
        if self.max_num_iterations == 0 and not self.load_dir and not is_split:
            data.held_out_below = 1.0  # nothing is trained on, so every scene is scored
        trainer = super().setup(**kwargs)
        # A resumed run has all that it needs in its own checkpoint.
        resumed, is_scratch = self.load_dir or self.load_checkpoint, self.pretrained.lower() == "none"
        source = resumed or (None if is_scratch else self._pretrained_path())
        parent = None if source is None else load_pretrained(source)
        if parent is not None:
            if not (resumed and is_scratch):
                self._adopt(parent)
                trainer.pretrained = parent
            self.pipeline.model.learning.is_pretrained = parent.had_parent if resumed else parent.is_trained
        self._choose_task(parent)
        return trainer

    def _choose_task(self, parent: Pretrained | None) -> None:
        """Pretraining learns colour alone."""

    def _pretrained_path(self) -> Path:
        if self.pretrained == "packaged":
            return PACKAGED
        self.pretrained = str(Path(self.pretrained).expanduser().resolve())
        return Path(self.pretrained)

    def _adopt(self, pretrained: Pretrained) -> None:
        model = self.pipeline.model
        if model.network not in (pretrained.network, presets.SMALL, presets.STANDARD, presets.BIG):
            raise InputError(
                f"The network comes from --pretrained {self.pretrained}. Leave out the --pipeline.model.network "
                "options, or start from --pretrained none."
            )
        model.network = replace(pretrained.network)
        if model.eval_num_samples is None and not model.network.published:
            model.eval_num_samples = model.num_samples
        for name, value in pretrained.sampling.items():
            if getattr(model, name) is None:
                setattr(model, name, value)


@dataclass
class FinetuneTrainerConfig(PretrainTrainerConfig):
    """A run that adapts a pretrained model to a capture or a few."""

    pretrained: str = "packaged"
    """A run, a file of weights, packaged for those that come with the package, or none to start from scratch."""
    task: TaskName | None = None
    """What to learn beside colour. By default what the pretrained run had learned."""

    def _choose_task(self, parent: Pretrained | None) -> None:
        model = self.pipeline.model
        model.task = self.task or (parent.task if parent else "rgb")
        if parent and parent.task == model.task:
            model.classes = parent.classes


class GntTrainer(BudgetTrainer):
    pipeline: GntPipeline
    pretrained: Pretrained | None = None

    def setup_optimizers(self) -> Optimizers:
        if self.pretrained is not None:
            self.pipeline.start_from(self.pretrained)
        return super().setup_optimizers()
