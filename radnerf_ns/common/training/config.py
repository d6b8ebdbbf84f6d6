"""A run's options, and where its files are."""

import shlex
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
import yaml
from nerfstudio.configs.base_config import LocalWriterConfig, LoggingConfig, ViewerConfig
from nerfstudio.engine.trainer import TrainerConfig
from tyro.conf import Suppress

from radnerf_ns.common.checkpoints.files import checkpoints_in, write_whole
from radnerf_ns.common.checkpoints.migration import migrate_config
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.training.budget import Budget
from radnerf_ns.common.training.request import TrainingRequest
from radnerf_ns.common.training.resuming import Resumed, find_checkpoint


def quiet_defaults() -> dict[str, Any]:
    """Options for every method: a progress bar in place of the stock table, and a viewer on loopback."""
    return {
        "logging": LoggingConfig(local_writer=LocalWriterConfig(enable=False), profiler="none"),
        "viewer": ViewerConfig(websocket_host="127.0.0.1"),
        "vis": "viewer",
    }


@dataclass
class RunConfig(TrainerConfig):
    max_num_iterations: int | None = None  # type: ignore[assignment]
    """Stop after this many steps. With neither limit, the count follows the capture and the device."""
    max_seconds: float | None = None
    """Stop after this many seconds of training steps. Schedules follow whichever limit is further along."""
    run_dir: Suppress[Path | None] = None
    """Where the run is, once `radnerf relocate` has found it elsewhere."""
    # The pipeline takes whole steps, so these stock options would do nothing.
    optimizers: Suppress[dict[str, Any]] = field(default_factory=dict)
    gradient_accumulation_steps: Suppress[dict[str, int]] = field(default_factory=dict)
    mixed_precision: Suppress[bool] = False
    use_grad_scaler: Suppress[bool] = False
    log_gradients: Suppress[bool] = False
    load_scheduler: Suppress[bool] = False

    _is_training = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Every way to load a config.yml comes through here."""
        vars(self).update(state)
        migrate_config(self)

    def get_base_dir(self) -> Path:
        return self.run_dir or super().get_base_dir()

    def get_checkpoint_dir(self) -> Path:
        """Every stock command that opens a run asks this first, so here is where a move is noticed."""
        folder, manager = super().get_checkpoint_dir(), self.pipeline.datamanager
        if self._is_training:
            return folder
        if not self.get_base_dir().is_dir():
            raise InputError(f"This run was in {self.get_base_dir()}, and has moved. Mend it by: radnerf relocate RUN")
        for option, path in (("data", manager.data), ("eval-data", getattr(manager, "eval_data", None))):
            if path and not path.exists():
                command = f"radnerf relocate {shlex.quote(str(self.get_base_dir()))} --{option} NEW"
                raise InputError(f"This run's captures were in {path}, and have moved. Mend it by: {command}")
        return folder

    def write(self) -> None:
        """config.yml"""
        text, folder = yaml.dump(replace(self)).encode(), self.get_base_dir()
        write_whole(folder / "config.yml", lambda file: file.write(text), through=folder / "config.partial")

    def print_to_terminal(self) -> None:
        """Nothing: a hundred lines of defaults would bury what the run found. They are in config.yml."""

    def save_config(self) -> None:
        """`ns-train` calls this just before it starts its processes, and then picks their transport by device type.

        The trainer writes the config once set-up has resolved it, so that refused input leaves no empty run behind.
        """
        machine = self.machine
        if min(machine.num_devices, machine.num_machines) < 1:
            raise InputError("num-devices and num-machines must be 1 or more.")
        if machine.num_devices * machine.num_machines > 1:
            if machine.device_type not in ("auto", "cuda") or torch.cuda.device_count() < machine.num_devices:
                raise InputError(
                    f"Training in several processes needs {machine.num_devices} CUDA devices on each machine, and "
                    f"torch finds {torch.cuda.device_count()}. On a CPU one process uses every core."
                )
            machine.device_type = "cuda"

    def setup(self, **kwargs: Any) -> Any:
        """The trainer, which gets a copy of this config and what it asks for."""
        self._check_options()
        config = replace(self, output_dir=self.output_dir.resolve(), load_dir=self.load_dir and self.load_dir.resolve())
        config._is_training = True
        request = config.training_request()
        folder = config.get_checkpoint_dir()
        is_continued = self.load_dir and request.resumed and request.resumed.path.parent == folder.resolve()
        if checkpoints_in(folder) and not is_continued:
            raise InputError(
                f"{config.get_base_dir()} already holds a trained run, which training would overwrite. "
                "Go on with it by --load-dir, or choose another --timestamp."
            )
        return self._target(config, request, **kwargs)

    def _check_options(self) -> None:
        if not all(limit is None or limit >= 0 for limit in (self.max_num_iterations, self.max_seconds)):
            raise InputError("max-num-iterations and max-seconds cannot be negative.")
        if self.logging.steps_per_log < 1 or self.logging.local_writer.enable:
            raise InputError("logging.steps-per-log must be 1 or more, and a progress bar replaces the local writer.")
        if self.machine.device_type != "auto" and not getattr(torch, self.machine.device_type).is_available():
            raise InputError(f"torch finds no {self.machine.device_type} device. Leave out --machine.device-type.")

    def training_request(self) -> TrainingRequest:
        """With no limits given, a resumed run's own hold."""
        path = self.load_checkpoint
        if self.load_dir is not None:
            path = find_checkpoint(self.load_dir, self.relative_model_dir, self.load_step)
        resumed = None if path is None else Resumed.read(path)
        budget = resumed.budget if resumed else None
        if (self.max_num_iterations, self.max_seconds) != (None, None):
            budget = Budget(self.max_num_iterations, self.max_seconds)
        return TrainingRequest(budget=budget, seed=self.machine.seed, resumed=resumed)
