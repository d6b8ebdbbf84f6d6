"""A capture's test views, as the evaluator takes them."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from radnerf_ns.common.captures.names import image_names
from radnerf_ns.common.datamanager import CaptureDataManager
from radnerf_ns.common.dataset import CaptureDataset
from radnerf_ns.common.metrics.depth import depth_scores
from radnerf_ns.common.metrics.evaluation import Evaluator, HeldOutView, Pictures, Scores
from radnerf_ns.evaluation.depth import judge_depth
from radnerf_ns.model import RadNerfModel


@dataclass
class _CaptureView(HeldOutView):
    model: RadNerfModel
    dataset: CaptureDataset
    number: int
    name: str
    scene: str = ""

    def photograph(self) -> dict[str, Tensor]:
        return self.dataset.get_data(self.number)

    def render(self) -> dict[str, Tensor]:
        camera = self.dataset.cameras[self.number : self.number + 1]
        return self.model.render_camera(camera.to(self.model.device), fused_only=True)

    def judge(self, outputs: dict[str, Tensor], mask: Tensor | None) -> tuple[np.ndarray | None, Pictures]:
        return judge_depth(self.dataset, self.number, outputs["depth"], mask, self.model.field.backend), {}


class CaptureEvaluator(Evaluator):
    def __init__(self, model: RadNerfModel, data: CaptureDataManager) -> None:
        super().__init__(model, data.get_datapath())
        self._tests = data.eval_dataset
        self._trains = data.train_dataset

    def views(self) -> tuple[list[HeldOutView], int]:
        return self.validation_views(), len(self._tests)

    def validation_views(self) -> list[HeldOutView]:
        names = image_names([*self._tests.image_filenames, *self._trains.image_filenames])
        return [_CaptureView(self.model, self._tests, view, names[view]) for view in range(len(self._tests))]

    def pool(self, tallies: list[np.ndarray]) -> Scores:
        return depth_scores(tallies)
