"""A capture's test views, as the evaluator takes them."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from radnerf_ns.common.captures.names import image_names
from radnerf_ns.common.datamanager import CaptureDataManager
from radnerf_ns.common.dataset import CaptureDataset
from radnerf_ns.common.metrics.depth import TRAINED_ON_DEPTH, depth_scores
from radnerf_ns.common.metrics.evaluation import GLANCE_VIEWS, Evaluator, HeldOutView, Lattice, Pictures, Scores
from radnerf_ns.evaluation.depth import judge_depth
from radnerf_ns.model import RadNerfModel

_GLANCE_RAYS = {"cpu": 2**17, "cuda": 2**22}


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

    def sample(self, lattice: Lattice, mask: Tensor) -> tuple[Tensor, None]:
        """Through a camera whose pixels' centres are those of the lattice."""
        camera, (rows, columns) = self.dataset.cameras[self.number : self.number + 1], lattice
        camera = replace(
            camera,
            fx=camera.fx / columns.step,
            fy=camera.fy / rows.step,
            cx=(camera.cx - columns.start - 0.5) / columns.step + 0.5,
            cy=(camera.cy - rows.start - 0.5) / rows.step + 0.5,
            width=camera.width.new_full((1, 1), mask.shape[1]),
            height=camera.height.new_full((1, 1), mask.shape[0]),
        )
        return self.model.render_camera(camera.to(self.model.device), fused_only=True)["rgb"], None


class CaptureEvaluator(Evaluator):
    def __init__(self, model: RadNerfModel, data: CaptureDataManager) -> None:
        super().__init__(model, data.get_datapath())
        self._tests = data.eval_dataset
        self._trains = data.train_dataset
        self.was_taught_depth = model.config.depth_prior == "sensor"
        """By depth maps, now or before it was resumed."""

    def views(self) -> tuple[list[HeldOutView], int]:
        return self.validation_views(), len(self._tests)

    def validation_views(self) -> list[HeldOutView]:
        names = image_names([*self._tests.image_filenames, *self._trains.image_filenames])
        return [_CaptureView(self.model, self._tests, view, names[view]) for view in range(len(self._tests))]

    def glance_views(self) -> tuple[list[HeldOutView], int]:
        """Spread over the capture."""
        views = self.validation_views()
        count = min(len(views), GLANCE_VIEWS)
        spread = [views[(2 * index + 1) * len(views) // (2 * count)] for index in range(count)]
        return spread, _GLANCE_RAYS.get(self.model.device.type, _GLANCE_RAYS["cpu"])

    def pool(self, tallies: list[np.ndarray]) -> Scores:
        return depth_scores(tallies) | ({TRAINED_ON_DEPTH: 1.0} if self.was_taught_depth else {})
