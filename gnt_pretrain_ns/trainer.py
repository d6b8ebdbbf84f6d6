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
from radnerf_ns.common.training.config import everyday_first


@everyday_first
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
        has_no_steps = 0 in (self.max_num_iterations, self.max_seconds)
        is_split = data.eval_data or data.test_scenes or data.eval_scenes is not None
        for_colour = GntRequest(
            **vars(request),
            pretrained=None if is_scratch else parent,
            origin=self._origin(is_resumed=bool(resumed)),
            is_pretrained=parent is not None and (parent.had_parent if resumed else parent.is_trained),
            scores_every_scene=has_no_steps and not self.load_dir and not is_split,
        )
        return self._with_task(for_colour, parent)

    def _with_task(self, request: GntRequest, parent: Pretrained | None) -> GntRequest:
        """Pretraining learns colour alone."""
        return request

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


@everyday_first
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

    def _with_task(self, request: GntRequest, parent: Pretrained | None) -> GntRequest:
        task = self.task or (parent.task if parent else "rgb")
        if task == "rgb":
            return request
        if parent and parent.task == task and (backbone := self._backbone_that_keeps(parent, request)):
            request = replace(request, keeps_head=True, classes=parent.classes)
            return replace(request, task=task, backbone=backbone, lends_labels=parent.lends_labels)
        lends = self.lend_labels and TASKS[task].lends
        return replace(request, task=task, backbone=_available(self._named_backbone()), lends_labels=lends)

    def _backbone_that_keeps(self, parent: Pretrained, request: GntRequest) -> str | None:
        """That with which the parent's head can go on. One that is named takes the place of a folder that is gone."""
        named, is_gone = (
            self._named_backbone(),
            parent.backbone not in (DEFAULT, NONE) and not Path(parent.backbone).exists(),
        )
        if self.backbone and is_gone and named != NONE:
            return named
        if not self.backbone or request.resumed or named == parent.backbone:
            return parent.backbone
        note(f"The pretrained head reads another backbone ({parent.backbone}), so a new head starts.")
        return None

    def _named_backbone(self) -> str:
        name = self.backbone or DEFAULT
        return name.lower() if name.lower() in (DEFAULT, NONE) else str(Path(name).expanduser().resolve())


def _available(backbone: str) -> str:
    """With no network, a new head goes without."""
    try:
        if backbone != NONE:
            Backbone(backbone, torch.device("cpu"))
    except UnavailableError as error:
        note(f"Learning without a 2D backbone, which scores lower: {error}")
        return NONE
    return backbone


class GntTrainer(BudgetTrainer):
    """Stored configs name it."""

    pipeline: GntPipeline
