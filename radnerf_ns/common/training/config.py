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

from radnerf_ns.common.checkpoints.files import checkpoints_in, read_checkpoint
from radnerf_ns.common.checkpoints.migration import migrate_config
from radnerf_ns.common.dataparser import CaptureParserConfig
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.posing.capture import needs_poses, posed_once
from radnerf_ns.common.training.budget import Budget
from radnerf_ns.common.training.folder import ClaimedFolder
from radnerf_ns.common.training.request import TrainingRequest
from radnerf_ns.common.training.resuming import Resumed, find_checkpoint
from radnerf_ns.common.training.stock_commands import (
    LOOPBACK,
    check_export,
    check_outputs,
    given_folder,
    path_scene,
    private_unless_asked,
)
from radnerf_ns.common.whole_files import write_whole

_EVERYDAY = "data", "task", "pretrained", "max_seconds", "max_num_iterations", "output_dir", "load_dir", "vis"


def quiet_defaults() -> dict[str, Any]:
    """Options for every method: a progress bar in place of the stock table, and a viewer on loopback."""
    return {
        "logging": LoggingConfig(local_writer=LocalWriterConfig(enable=False), profiler="none"),
        "viewer": ViewerConfig(websocket_host=LOOPBACK),
        "vis": "viewer",
    }


def everyday_first[Config: type](config: Config) -> Config:
    """`--help` lists a config's fields in their order, in which nerfstudio's come first. They are set only by name."""
    known = config.__dataclass_fields__  # type: ignore[attr-defined]
    config.__dataclass_fields__ = {name: known[name] for name in _EVERYDAY if name in known} | known  # type: ignore[attr-defined]
    return config


class _LoadStep:
    """A field that reads as the latest checkpoint's step, if it is unset and a stock command has opened the run.

    nerfstudio would take every file in the folder for a checkpoint. The step is found only when it is read, since a run
    that is still training may replace its checkpoint while the command sets up.
    """

    def __get__(self, config: "RunConfig | None", owner: type) -> int | None:
        step = None if config is None else vars(config).get("load_step")
        if config is None or step is not None or not config._is_opened:
            return step
        return max(checkpoints_in(config._checkpoint_dir()), default=None)

    def __set__(self, config: "RunConfig", step: int | None) -> None:
        vars(config)["load_step"] = step


@dataclass
class RunConfig(TrainerConfig):
    data: Path | None = None
    """A capture with poses, a folder of photographs, or a video. For a GNT also a folder of captures."""
    max_num_iterations: int | None = None  # type: ignore[assignment]
    """Stop after this many steps. With neither limit, the count follows the capture and the device."""
    max_seconds: float | None = None
    """Stop after this many seconds of training steps. Schedules follow whichever limit is further along."""
    load_step: int | None = _LoadStep()  # type: ignore[assignment]
    """The step to resume from. By default the latest in load-dir."""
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
    _is_opened = False
    """By a stock command."""
    _is_timestamp_automatic = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Every way to load a config.yml comes through here."""
        vars(self).update(state)
        migrate_config(self)

    def __setattr__(self, name: str, value: Any) -> None:
        """`ns-viewer` replaces the stored `viewer` by its own options."""
        super().__setattr__(name, private_unless_asked(value) if name == "viewer" and self._is_opened else value)

    def set_timestamp(self) -> None:
        before = self.timestamp
        super().set_timestamp()
        if self.timestamp != before:
            self._is_timestamp_automatic = True

    def get_base_dir(self) -> Path:
        return self.run_dir or super().get_base_dir()

    def get_checkpoint_dir(self) -> Path:
        """Every stock command that opens a run asks this first, so here is where its faults are noticed."""
        if not self._is_training:
            if (given := given_folder()) and (given / self.relative_model_dir).is_dir():
                self.run_dir = given
            self.check_paths()
            self.read_latest_checkpoint()
            check_outputs()
            is_gnt = hasattr(self.pipeline.datamanager, "scene")
            check_export(self.get_base_dir(), has_density=not is_gnt)
            if is_gnt and (scene := path_scene()):
                self.pipeline.datamanager.scene = scene  # type: ignore[attr-defined]
            self._is_opened = True
        return self._checkpoint_dir()

    def _checkpoint_dir(self) -> Path:
        return super().get_checkpoint_dir()

    def check_paths(self) -> None:
        """Refuses a stored run that has moved, or whose captures have."""
        manager = self.pipeline.datamanager
        if not self.get_base_dir().is_dir():
            raise InputError(f"This run was in {self.get_base_dir()}, and has moved. Mend it by: radnerf relocate RUN")
        for option, path in (("data", manager.data), ("eval-data", getattr(manager, "eval_data", None))):
            if path and not path.exists():
                command = f"radnerf relocate {shlex.quote(str(self.get_base_dir()))} --{option} NEW"
                raise InputError(f"This run's captures were in {path}, and have moved. Mend it by: {command}")

    def read_latest_checkpoint(self) -> dict[str, Any]:
        """Or that of `load_step`, if it is set."""
        remedy = "The run has not saved one yet, or was copied without it."
        return read_checkpoint(find_checkpoint(self.get_base_dir(), self.relative_model_dir, self.load_step, remedy))

    def write(self) -> None:
        """config.yml"""
        text = yaml.dump(replace(self)).encode()
        write_whole(self.get_base_dir() / "config.yml", lambda file: file.write_bytes(text))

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
        config._is_timestamp_automatic = self._is_timestamp_automatic
        config.set_timestamp()
        request = config.training_request()
        config._find_missing_poses()
        return self._target(config, request, **kwargs)

    def _find_missing_poses(self) -> None:
        """Puts a capture in the place of photographs or a video."""
        manager: Any = self.pipeline.datamanager
        source = manager.data and manager.data.expanduser().resolve()
        if source and isinstance(manager.dataparser, CaptureParserConfig) and needs_poses(source):
            if self.machine.num_machines > 1:  # each could find another frame
                raise InputError(f"{source} has no poses. Run `radnerf pose` once, and give every machine the result.")
            self.experiment_name = self.experiment_name or source.stem
            self.data = posed_once(source, self.output_dir / "posed")
            self.pipeline = replace(self.pipeline, datamanager=replace(manager, data=self.data))

    def claim_folder(self, resumed: Resumed | None) -> ClaimedFolder:
        """For this process to train into. An automatic timestamp that another run has taken gets a suffix."""
        must_be_new = self._is_timestamp_automatic and self.run_dir is None
        folder = ClaimedFolder(self.get_base_dir(), must_be_new=must_be_new)
        if must_be_new:
            self.timestamp = folder.path.name
        held = checkpoints_in(self._checkpoint_dir().resolve()).values()
        if held and not (self.load_dir and resumed and resumed.path in held):
            folder.release()
            raise InputError(
                f"{folder.path} already holds a trained run, which training would overwrite. "
                "Go on with it by --load-dir, or choose another --timestamp."
            )
        return folder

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
            remedy = "Give --load-dir a run's folder."
            path = find_checkpoint(self.load_dir, self.relative_model_dir, self.load_step, remedy)
        resumed = None if path is None else Resumed.read(path)
        budget = resumed.budget if resumed else None
        if (self.max_num_iterations, self.max_seconds) != (None, None):
            budget = Budget(self.max_num_iterations, self.max_seconds)
        return TrainingRequest(budget=budget, seed=self.machine.seed, resumed=resumed)
