"""What the trainer asks of a method's pipeline, and the format of its checkpoints."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import torch
from nerfstudio.pipelines.base_pipeline import VanillaPipeline
from torch import Tensor

from radnerf_ns.common import ranks
from radnerf_ns.common.budget import Budget
from radnerf_ns.common.datamanager import CaptureDataManager
from radnerf_ns.common.errors import InputError

FORMAT_VERSION = 1
COMPILING = "Loading the kernels. The first run on a machine compiles them, in about a minute."


def check_format(description: Mapping[str, Any]) -> None:
    """Refuses stored weights that this release cannot read."""
    version = description.get("format_version")
    if version is None:
        raise InputError("This checkpoint was not written by radnerf-ns. Name one from a run of this method.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"This checkpoint has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade radnerf-ns."
        )


class SteppingPipeline(VanillaPipeline):
    """A pipeline that takes whole training steps itself, so that it can fuse them or replay them as a graph."""

    datamanager: CaptureDataManager
    seconds_trained = 0.0
    rays_trained = 0
    resumed: Mapping[str, Any] = {}
    """The extra state and the `budget` of the checkpoint that training is about to resume from."""

    @abstractmethod
    def prepare_training(self, asked: Budget | None, seed: int) -> tuple[Budget, dict[str, torch.optim.Optimizer]]:
        """Loads what training needs. Returns the budget, chosen here if none was asked for, and the optimisers."""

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

    def get_extra_state(self) -> dict[str, Any]:
        # Stock commands hand a pipeline nothing but its state dict, so the version lives there.
        return {
            "format_version": FORMAT_VERSION,
            "seconds_trained": self.seconds_trained,
            "rays_trained": self.rays_trained,
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.seconds_trained, self.rays_trained = state["seconds_trained"], state["rays_trained"]

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool | None = None) -> None:  # type: ignore[override]
        """Loads all of a checkpoint or refuses it. nerfstudio would load whatever fits and say nothing."""
        check_format(state_dict.get("_extra_state", {}))
        try:
            super().load_state_dict(state_dict, strict=True)
        except RuntimeError as error:
            differences = "\n".join(str(error).splitlines()[1:4])
            raise InputError(
                f"This checkpoint is of another model:\n{differences}\n"
                "Give the capture and the model options that it was trained with."
            ) from error
