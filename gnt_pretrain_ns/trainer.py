"""The trainer's part in starting from other weights."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from gnt_pretrain_ns.backbone import DEFAULT, NONE, Backbone
from gnt_pretrain_ns.network import presets
from gnt_pretrain_ns.pipeline import GntPipeline, GntPipelineConfig
from gnt_pretrain_ns.tasks import TASKS, TaskName
from gnt_pretrain_ns.training.request import GntRequest
from gnt_pretrain_ns.weights.pretrained import PACKAGED, Pretrained, load_pretrained, pretrained_of
from radnerf_ns.common.errors import InputError, note
from radnerf_ns.common.hub import UnavailableError
from radnerf_ns.common.trainer import BudgetTrainer, BudgetTrainerConfig


@dataclass
class PretrainTrainerConfig(BudgetTrainerConfig):
    """A run over a folder of captures."""

    _target: type = field(default_factory=lambda: GntTrainer)
    pipeline: GntPipelineConfig = field(default_factory=GntPipelineConfig)
    pretrained: str = "none"
    """Start from a run, from a file of weights such as the GNT authors' checkpoints, or from none."""

    def training_request(self) -> GntRequest:
        request, data = super().training_request(), self.pipeline.datamanager
        resumed, is_scratch = request.resumed, self.pretrained.lower() == "none"
        parent: Pretrained | None
        if resumed:  # it has all that it needs in its own checkpoint
            parent = pretrained_of(resumed.checkpoint, resumed.path)
        else:
            parent = None if is_scratch else load_pretrained(self._pretrained_path())
        if parent and not is_scratch:
            self._check_network(parent)
        task = self._task(parent)
        parent = parent and self._with_moved_backbone(parent)
        with_head = parent if parent and parent.task == task else None
        backbone = NONE if task == "rgb" else self._backbone(with_head, is_resumed=bool(resumed))
        kept = with_head if with_head and with_head.backbone == backbone else None
        if with_head and not kept:
            note(f"The pretrained head reads another backbone ({with_head.backbone}), so a new head starts.")
        has_no_steps = 0 in (self.max_num_iterations, self.max_seconds)
        is_split = data.eval_data or data.test_scenes or data.eval_scenes is not None
        return GntRequest(
            **vars(request),
            pretrained=None if is_scratch else parent,
            is_pretrained=parent is not None and (parent.had_parent if resumed else parent.is_trained),
            task=task,
            origin=self._origin(is_resumed=bool(resumed)),
            backbone=backbone,
            lends_labels=kept.lends_labels if kept else self._lends(task),
            classes=kept.classes if kept else (),
            scores_every_scene=has_no_steps and not self.load_dir and not is_split,
        )

    def _task(self, parent: Pretrained | None) -> str:
        """Pretraining learns colour alone."""
        return "rgb"

    def _backbone(self, with_head: Pretrained | None, *, is_resumed: bool) -> str:
        """Pretraining has no head to read one."""
        return NONE

    def _with_moved_backbone(self, parent: Pretrained) -> Pretrained:
        return parent

    def _lends(self, task: str) -> bool:
        return False

    def _origin(self, *, is_resumed: bool) -> str:
        words = {"none": "random weights", "packaged": "the packaged weights"}
        return "its own checkpoint" if is_resumed else words.get(self.pretrained.lower(), self.pretrained)

    def _pretrained_path(self) -> Path:
        if self.pretrained == "packaged":
            return PACKAGED
        self.pretrained = str(Path(self.pretrained).expanduser().resolve())
        return Path(self.pretrained)

    def _check_network(self, parent: Pretrained) -> None:
        if self.pipeline.model.network not in (parent.network, presets.SMALL, presets.STANDARD, presets.BIG):
            raise InputError(
                f"The network comes from --pretrained {self.pretrained}. Leave out the --pipeline.model.network "
                "options, or start from --pretrained none."
            )


@dataclass
class FinetuneTrainerConfig(PretrainTrainerConfig):
    """A run that adapts a pretrained model to a capture or a few."""

    pretrained: str = "packaged"
    """A run, a file of weights, packaged for those that come with the package, or none to start from scratch."""
    task: TaskName | None = None
    """What to learn beside colour. By default what the pretrained run had learned."""
    backbone: str | None = None
    """The frozen 2D network whose features a task reads: dinov2-small, a folder with a DINO model, or none.
    By default the pretrained head's, or else dinov2-small."""
    lend_labels: bool = True
    """Whether a new head lets labelled training views lend their labels to the other views of their scene."""

    def _task(self, parent: Pretrained | None) -> str:
        return self.task or (parent.task if parent else "rgb")

    def _lends(self, task: str) -> bool:
        return self.lend_labels and task in TASKS and TASKS[task].lends

    def _with_moved_backbone(self, parent: Pretrained) -> Pretrained:
        """A backbone that is named takes the place of a folder that is gone."""
        if parent.backbone in (DEFAULT, NONE) or Path(parent.backbone).exists() or self.backbone in (None, NONE):
            return parent
        return replace(parent, backbone=self._backbone(None, is_resumed=False))

    def _backbone(self, with_head: Pretrained | None, *, is_resumed: bool) -> str:
        if with_head and (is_resumed or self.backbone is None):
            return with_head.backbone
        name = self.backbone or DEFAULT
        if name.lower() == NONE:
            return NONE
        name = name if name == DEFAULT else str(Path(name).expanduser().resolve())
        try:
            Backbone(name, torch.device("cpu"))
        except UnavailableError as error:
            note(f"Learning without a 2D backbone, which scores lower: {error}")
            return NONE
        return name


class GntTrainer(BudgetTrainer):
    """Stored configs name it."""

    pipeline: GntPipeline
