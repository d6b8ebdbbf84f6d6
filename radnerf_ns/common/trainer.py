"""nerfstudio's trainer, with a budget in steps or seconds, a device that exists, and checkpoints that stay whole."""

import shlex
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from time import perf_counter, sleep, time
from typing import Any, Literal

import torch
import yaml
from nerfstudio.configs.base_config import LocalWriterConfig, LoggingConfig, MachineConfig, ViewerConfig
from nerfstudio.engine.optimizers import Optimizers
from nerfstudio.engine.trainer import Trainer, TrainerConfig
from nerfstudio.utils import writer
from nerfstudio.utils.misc import step_check
from nerfstudio.utils.rich_utils import CONSOLE
from rich.markup import escape
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from tyro.conf import Suppress

from radnerf_ns.common import checkpoints, ranks
from radnerf_ns.common.budget import Budget
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.pipeline import SteppingPipeline

_MAX_SKIPPED = 20
"""Training stops once this many steps in a row have been skipped."""


def quiet_defaults() -> dict[str, Any]:
    """Options for every method: a progress bar in place of the stock table, and a viewer on loopback."""
    return {
        "logging": LoggingConfig(local_writer=LocalWriterConfig(enable=False), profiler="none"),
        "viewer": ViewerConfig(websocket_host="127.0.0.1"),
        "vis": "viewer",
    }


@dataclass
class AutoMachineConfig(MachineConfig):
    """The machine to train on."""

    device_type: Literal["auto", "cpu", "cuda", "mps"] = "auto"  # type: ignore[assignment]
    """auto is cuda where there is a card, else cpu."""


@dataclass
class BudgetTrainerConfig(TrainerConfig):
    """A training run."""

    _target: type = field(default_factory=lambda: BudgetTrainer)
    machine: AutoMachineConfig = field(default_factory=AutoMachineConfig)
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

    _is_training, _history, _resumed = False, (), None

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
        checkpoints.write_whole(folder / "config.yml", lambda file: file.write(text), through=folder / "config.partial")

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
        if not all(limit is None or limit >= 0 for limit in (self.max_num_iterations, self.max_seconds)):
            raise InputError("max-num-iterations and max-seconds cannot be negative.")
        if self.logging.steps_per_log < 1 or self.logging.local_writer.enable:
            raise InputError("logging.steps-per-log must be 1 or more, and a progress bar replaces the local writer.")
        if self.machine.device_type != "auto" and not getattr(torch, self.machine.device_type).is_available():
            raise InputError(f"torch finds no {self.machine.device_type} device. Leave out --machine.device-type.")
        self.output_dir, self._is_training = self.output_dir.resolve(), True
        self._find_checkpoint()
        folder = self.get_checkpoint_dir()
        if checkpoints.checkpoints_in(folder) and not (self.load_dir and self.load_dir.samefile(folder)):
            raise InputError(
                f"{self.get_base_dir()} already holds a trained run, which training would overwrite. "
                "Go on with it by --load-dir, or choose another --timestamp."
            )
        return super().setup(**kwargs)

    def _find_checkpoint(self) -> None:
        """Lets `load_dir` name a run or its checkpoints' folder. With no limits given, the run's own hold."""
        path = self.load_checkpoint
        if self.load_dir is not None:
            inside = self.load_dir / self.relative_model_dir
            self.load_dir = (inside if inside.is_dir() else self.load_dir).resolve()
            found = checkpoints.checkpoints_in(self.load_dir)
            self.load_step = max(found, default=0) if self.load_step is None else self.load_step
            if (path := found.get(self.load_step)) is None:
                which = f" of step {self.load_step}" if found else ""
                raise InputError(f"{self.load_dir} holds no checkpoint{which}. Give --load-dir a run's folder.")
        if path is not None:
            stored = checkpoints.read_checkpoint(path)
            budget, self._history = stored.get("budget"), stored.get("history", ())
            self._resumed = stored.get("pipeline", {}).get("_extra_state", {}) | {"budget": budget and Budget(**budget)}
            if budget and (self.max_num_iterations, self.max_seconds) == (None, None):
                self.max_num_iterations, self.max_seconds = budget["steps"], budget["seconds"]


class BudgetTrainer(Trainer):
    config: BudgetTrainerConfig
    pipeline: SteppingPipeline
    viewer_state: Any

    def __init__(self, config: BudgetTrainerConfig, local_rank: int = 0, world_size: int = 1) -> None:
        CONSOLE.quiet = CONSOLE.quiet or ranks.rank() > 0
        # Told of one process, nerfstudio leaves the model unwrapped: the pipelines average their own gradients.
        super().__init__(config, local_rank, world_size=1)
        if self.device == "auto":  # the config keeps `auto`, so it is right on any machine
            self.device = f"cuda:{local_rank}" if torch.cuda.is_available() else "cpu"
        if str(self.device).startswith("cuda"):
            torch.cuda.set_device(self.device)
        self.local_rank = ranks.rank()  # by which nerfstudio starts one viewer, and not one on each machine
        self._skipped_in_a_row = 0
        self._history: list[tuple[float, float]] = list(config._history)
        """Seconds trained and PSNR, at each log line."""
        if ranks.rank() > 0:  # only the first has a viewer to end a pause, and the others wait for it
            self.training_state = "training"

    def _load_checkpoint(self) -> None:
        try:
            super()._load_checkpoint()
        except (KeyError, ValueError) as error:
            raise InputError(
                f"This checkpoint's optimisers are not this run's ({error}). "
                "Give the --pipeline.model.learning options that it was trained with."
            ) from error

    def setup(self, test_mode: Literal["test", "val", "inference"] = "val") -> None:
        super().setup(test_mode)
        ranks.copy_from_first([*self.pipeline.model.parameters(), *self.pipeline.model.buffers()])
        self.config.load_step = None  # or ns-eval would look in this run for the step that it resumed from
        if ranks.rank() == 0:
            self.config.write()

    def setup_optimizers(self) -> Optimizers:
        limits = self.config.max_num_iterations, self.config.max_seconds
        asked = None if limits == (None, None) else Budget(*limits)
        optimizers, self.pipeline.resumed = Optimizers({}, {}), self.config._resumed or {}
        self.budget, optimizers.optimizers = self.pipeline.prepare_training(asked, self.config.machine.seed)
        self.config.max_num_iterations = self.budget.steps
        if ranks.rank() == 0:
            self.base_dir.mkdir(parents=True, exist_ok=True)
        return optimizers

    def train(self) -> None:
        outputs = self.pipeline.datamanager.train_dataparser_outputs
        if ranks.rank() == 0:
            outputs.save_dataparser_transform(self.base_dir / "transforms.partial")
            (self.base_dir / "transforms.partial").replace(self.base_dir / "dataparser_transforms.json")
        self.pipeline.train()
        with self.train_lock:
            self.pipeline.warm_up()
        self._init_viewer_state()
        self.stop_training, self._is_stopping, self.step = False, False, self._start_step
        columns = BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
        with self._stopping_on_signals() as signals, Progress(*columns, console=CONSOLE, refresh_per_second=2) as bar:
            task = bar.add_task("", total=1)
            while self._progress() < 1 and not self._is_stopping:
                if self.training_state == "paused" and not self.stop_training:
                    sleep(0.01)
                else:
                    summary = self._train_stretch()
                    bar.update(task, completed=self._progress(), description=summary)
            self.save_checkpoint(self.step - 1)
        self._finish(signals)

    def _progress(self) -> float:
        return self.budget.progress(self.step, self.pipeline.seconds_trained)

    def _train_stretch(self) -> str:
        """Steps up to the next log line, and does what falls due. Returns that line."""
        first = self.step
        with self.train_lock:
            try:
                values, seconds = self._take_steps()
            except InputError:  # the data has gone bad, and the steps so far are still good
                if self.step > self._start_step:
                    self.save_checkpoint(self.step - 1)
                raise
        rays = (self.step - first) * self.pipeline.rays_per_step()
        self.pipeline.rays_trained += rays
        self._count_skipped(round(values["skipped"]), self.step - first)
        if ranks.rank() == 0:
            self._log(values, rays / seconds)
            self._update_viewer_state(self.step)
            for step in range(first + 1, self.step + 1):
                if self.pipeline.datamanager.eval_dataset:
                    with self.train_lock:
                        self.eval_iteration(step)
            if any(step_check(step, self.config.steps_per_save) for step in range(first + 1, self.step + 1)):
                self.save_checkpoint(self.step - 1)
            writer.write_out_storage()
        losses = ", ".join(f"{name[:-5]} {value:.1e}" for name, value in values.items() if name.endswith("_loss"))
        return f"step {self.step:,}, {rays / seconds:,.0f} rays/s, {self.pipeline.summary(values)}\n{losses}"

    def _take_steps(self) -> tuple[dict[str, float], float]:
        """The last step's scalars, with `skipped` for all of them, and the seconds that they took.

        Only reading the scalars waits for the device, so it is timed too. Ranks must stop at the same step, so they
        share one clock and any wish to stop, and only then.
        """
        start, seconds_before, skipped = perf_counter(), self.pipeline.seconds_trained, []
        began = time()
        while True:
            logged = self.pipeline.train_step(self.step, self._progress())
            skipped.append(logged["skipped"].clone())  # a replayed graph overwrites it
            self.step += 1
            if ranks.count() == 1:
                self.pipeline.seconds_trained = seconds_before + perf_counter() - start
            is_stopped = ranks.count() == 1 and self._is_wanted_elsewhere(since=began)
            if self.step % self.config.logging.steps_per_log == 0 or self._progress() >= 1 or is_stopped:
                break
        scalars = torch.stack(list((logged | {"skipped": torch.stack(skipped).sum()}).values()))
        ranks.average([scalars])
        values = dict(zip(logged, scalars.tolist(), strict=True))
        own = torch.tensor([[perf_counter() - start, self.stop_training]], device=scalars.device)
        (seconds, *_), wishes = ranks.gathered(own).T.tolist()
        self.pipeline.seconds_trained, self._is_stopping = seconds_before + seconds, any(wishes)
        return values, seconds

    def _is_wanted_elsewhere(self, since: float) -> bool:
        """Whether a signal, a pause or a camera move has come, none of which should wait for the next log line."""
        has_moved = getattr(self.viewer_state, "last_move_time", 0) > since
        return self.stop_training or self.training_state == "paused" or has_moved

    def _count_skipped(self, skipped: int, steps: int) -> None:
        self._skipped_in_a_row = self._skipped_in_a_row + steps if skipped == steps else 0
        if self._skipped_in_a_row >= min(_MAX_SKIPPED, self.budget.steps or _MAX_SKIPPED):
            raise InputError(
                f"The loss or its gradient was not finite in the {self._skipped_in_a_row} steps up to {self.step}, so "
                "training stops and saves nothing more. Lower any learning rate or loss weight that you raised."
            )
        if skipped:
            CONSOLE.print(f"Skipped {skipped} of the steps up to {self.step:,}: a loss or gradient was not finite.")

    def _log(self, values: dict[str, float], rays_per_second: float) -> None:
        losses = {name: value for name, value in values.items() if name.endswith("_loss")}
        self._history.append((self.pipeline.seconds_trained, values["psnr"]))
        writer.put_scalar("Train Loss", sum(losses.values()), self.step)
        writer.put_dict("Train Loss Dict", losses, self.step)
        writer.put_dict("Train Metrics Dict", {k: v for k, v in values.items() if k not in losses}, self.step)
        writer.put_time(writer.EventName.TRAIN_RAYS_PER_SEC, rays_per_second, self.step)

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[list[int]]:
        """Turns Ctrl-C and SIGTERM into a stop between steps, and lists those that came."""
        received: list[int] = []

        def stop(number: int, _: Any) -> None:
            received.append(number)
            self.stop_training = True

        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, stop) for number in numbers}
        try:
            yield received
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def save_checkpoint(self, step: int) -> None:
        """Writes the state after `step`, which is -1 before the first."""
        if ranks.rank() > 0:
            return
        if not all(weight.isfinite().all() for weight in self.pipeline.model.parameters()):
            raise InputError(f"The weights are not finite at step {step + 1}, so they are not saved. Lower the rates.")
        state = {
            "step": step,
            "pipeline": self.pipeline.state_dict(),
            "optimizers": {name: optimizer.state_dict() for name, optimizer in self.optimizers.optimizers.items()},
            "scalers": {},
            "budget": asdict(self.budget),
            "history": self._history,
        }
        checkpoints.save_checkpoint(state, self.checkpoint_dir, only_latest=self.config.save_only_latest_checkpoint)

    def _finish(self, signals: list[int]) -> None:
        self.training_state = "completed"
        run, folder = (shlex.quote(str(path)) for path in (self.base_dir / "config.yml", self.base_dir))
        recent = [psnr for _, psnr in self._history[-10:]]
        result = f", to {sum(recent) / len(recent):.1f} dB on training batches" if recent else ""
        lines = [
            f"Trained {self.step:,} steps in {self.pipeline.seconds_trained:.1f} s{result}. Next:",
            f"  ns-eval --load-config {run}",
            f"  ns-viewer --load-config {run} --viewer.websocket-host 127.0.0.1",
        ]
        if self._progress() < 1:
            lines.append(f"To go on, repeat the training command with --load-dir {folder}")
        CONSOLE.print(escape("\n".join(lines)), soft_wrap=True, highlight=False, emoji=False)
        if signals:
            raise SystemExit(128 + signals[0])
        is_watched = (
            self.config.is_viewer_enabled() and ranks.rank() == 0 and self.viewer_state.viser_server.get_clients()
        )
        if is_watched and not self.config.viewer.quit_on_train_completion:
            self._train_complete_viewer()
