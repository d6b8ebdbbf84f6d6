"""What the trainer and the stock commands ask of a method's pipeline."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from nerfstudio.models.base_model import Model
from nerfstudio.pipelines.base_pipeline import Pipeline, VanillaPipeline, VanillaPipelineConfig
from torch import Tensor

from radnerf_ns.common import ranks
from radnerf_ns.common.checkpoints.migration import FORMAT_VERSION, migrate
from radnerf_ns.common.datamanager import CaptureDataManager
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.metrics.depth import TRAINED_ON_DEPTH
from radnerf_ns.common.metrics.evaluation import Evaluator, Glance, Pictures, Scores
from radnerf_ns.common.training.budget import Budget
from radnerf_ns.common.training.progress import print_plainly
from radnerf_ns.common.training.request import TrainingRequest
from radnerf_ns.common.training.resuming import Stateful
from radnerf_ns.common.training.stock_commands import is_running
from radnerf_ns.common.viewer.panel import Panel
from radnerf_ns.common.waiting import waiting

_PRINTED = "miou", "total_acc", "abs_rel", "rmse", "psnr", "ssim", "lpips", "sharp/psnr", "sharp/ssim", "sharp/lpips"


@dataclass
class SteppingPipelineConfig(VanillaPipelineConfig):
    _request = None
    """No field, so it is never stored."""

    def asking_for(self, request: TrainingRequest) -> "SteppingPipelineConfig":
        """A copy that sets up a pipeline to train. nerfstudio's trainer passes `setup` only its own arguments."""
        config = replace(self)
        config._request = request  # type: ignore[assignment]
        return config

    def setup(self, *, device: torch.device | str, test_mode: str = "val", **_: Any) -> Any:  # type: ignore[override]
        with waiting("Preparing the run"):
            return self._target(self, torch.device(device), test_mode, self._request)


class SteppingPipeline(VanillaPipeline):
    """A pipeline that takes whole training steps itself, so that it can fuse them or replay them as a graph.

    With a `TrainingRequest` it resolves what its config leaves open. Without one it opens a run, whose config has it.
    """

    datamanager: CaptureDataManager
    evaluator: Evaluator
    panel: Panel
    budget: Budget
    optimizers: Mapping[str, Stateful]
    """With whatever else only training needs again. These two only with a request."""
    seconds_trained = 0.0
    rays_trained = 0

    def __init__(self, config: SteppingPipelineConfig, data: CaptureDataManager, model: Model, test_mode: Any) -> None:
        # Not the parent's, which builds the model before the capture could size it.
        Pipeline.__init__(self)
        self.config = config
        self.datamanager = data
        self._model = model
        self.test_mode = test_mode
        self.world_size = 1

    @abstractmethod
    def describe_training(self) -> str:
        """What a run prints first."""

    @abstractmethod
    def warm_up(self) -> None:
        """Compiles whatever a step or a rendering needs, and leaves the weights as they are."""

    @abstractmethod
    def train_step(self, step: int, progress: float) -> dict[str, Tensor]:
        """Updates the weights. Returns `psnr`, each loss as `NAME_loss`, and any other scalars to log.

        One of those is `skipped`: 1 if a loss or gradient was not finite, in which case nothing was updated.
        """

    def rays_per_step(self) -> int:
        """Over all ranks."""
        return self.datamanager.get_train_rays_per_batch() * ranks.count()

    def summary(self, values: dict[str, float]) -> str:
        """What the progress bar shows of a step's scalars, besides the losses."""
        return f"{values['psnr']:.1f} dB"

    def has_task(self) -> bool:
        """Whether it learns labels or depth beside colour."""
        return False

    def get_eval_image_metrics_and_images(self, step: int) -> tuple[Scores, Pictures]:
        return self.evaluator.show_one(step)

    def get_average_eval_image_metrics(
        self, step: int | None = None, output_path: Path | None = None, get_std: bool = False
    ) -> Scores:
        """The trainer gives a step, and gets the validation. `ns-eval` gives none."""
        if step is not None:
            return self.evaluator.validate()
        scores = self.evaluator.score_all(output_path)
        if is_running("ns-eval"):  # which only names the file that they are in
            print_plainly(
                ", ".join(f"{name} {scores[name]:.3f}" for name in _PRINTED if name in scores)
                + f", {TRAINED_ON_DEPTH}" * (TRAINED_ON_DEPTH in scores)
            )
        return scores

    def glance(self, most_rays: int | None = None) -> Glance | None:
        """A quick score of a few test views, in the mode that `ns-eval` renders in."""
        self.eval()
        try:
            return self.evaluator.glance(most_rays)
        finally:
            self.train()

    def get_extra_state(self) -> dict[str, Any]:
        # Stock commands hand a pipeline nothing but its state dict, so the version lives there.
        return {
            "format_version": FORMAT_VERSION,
            "seconds_trained": self.seconds_trained,
            "rays_trained": self.rays_trained,
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.seconds_trained = state["seconds_trained"]
        self.rays_trained = state["rays_trained"]

    def check_state(self, state: Mapping[str, Any]) -> None:
        """Refuses a state dict for a cause that says more than a list of the tensors that differ."""

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool | None = None) -> None:  # type: ignore[override]
        """Loads all of a checkpoint or refuses it. nerfstudio would load whatever fits and say nothing."""
        state = migrate({"pipeline": state_dict})["pipeline"]
        self.check_state(state)
        try:
            super().load_state_dict(state, strict=True)
        except RuntimeError as error:
            differences = "\n".join(str(error).splitlines()[1:4])
            raise InputError(
                f"This checkpoint is of another model:\n{differences}\n"
                "Give the capture and the model options that it was trained with."
            ) from error
