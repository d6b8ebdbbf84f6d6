"""Finding the checkpoint to go on from, and restoring its state."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from radnerf_ns.common.checkpoints.files import checkpoints_in, read_checkpoint
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.training.budget import Budget

Stateful = torch.optim.Optimizer | torch.nn.Module


@dataclass(frozen=True)
class Resumed:
    path: Path
    checkpoint: dict[str, Any]
    """In the current format."""

    @staticmethod
    def read(path: Path) -> "Resumed":
        return Resumed(path, read_checkpoint(path))

    @property
    def budget(self) -> Budget | None:
        return self.checkpoint["budget"] and Budget(**self.checkpoint["budget"])

    @property
    def extra_state(self) -> dict[str, Any]:
        """The pipeline's."""
        return self.checkpoint["pipeline"]["_extra_state"]

    def restore(self, optimizers: Mapping[str, Stateful]) -> None:
        try:
            for name, state in self.checkpoint["optimizers"].items():
                optimizers[name].load_state_dict(deepcopy(state))  # or it would go on living in the mapped file
        except (KeyError, ValueError) as error:
            raise InputError(
                f"This checkpoint's optimisers are not this run's ({error}). "
                "Give the --pipeline.model.learning options that it was trained with."
            ) from error


def find_checkpoint(load_dir: Path, models: Path, step: int | None, remedy: str) -> Path:
    """That of `step`, or else the latest. `load_dir` is a run's folder, or the subfolder `models` in it."""
    folder = (load_dir / models if (load_dir / models).is_dir() else load_dir).resolve()
    found = checkpoints_in(folder)
    step = max(found, default=0) if step is None else step
    if step not in found:
        which = f" of step {step}" if found else ""
        raise InputError(f"{folder} holds no checkpoint{which}. {remedy}")
    return found[step]
