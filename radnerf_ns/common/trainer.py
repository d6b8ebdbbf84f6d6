"""nerfstudio's trainer, with a budget in steps or seconds, a device that exists, and checkpoints that stay whole.

Stored configs name these classes. Their jobs are in `training/`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from time import monotonic, sleep, time
from typing import Any, Literal

import torch
from nerfstudio.configs.base_config import MachineConfig
from nerfstudio.engine.optimizers import Optimizers
from nerfstudio.engine.trainer import Trainer
from nerfstudio.utils import writer
from nerfstudio.utils.misc import step_check
from nerfstudio.utils.rich_utils import CONSOLE

from radnerf_ns.common import ranks
from radnerf_ns.common.checkpoints.files import save_checkpoint
from radnerf_ns.common.errors import InputError, note, writing
from radnerf_ns.common.pipeline import SteppingPipeline
from radnerf_ns.common.training import progress
from radnerf_ns.common.training.config import RunConfig, everyday_first
from radnerf_ns.common.training.curve import HeldOutCurve
from radnerf_ns.common.training.loop import Loop, Stretch
from radnerf_ns.common.training.request import TrainingRequest
from radnerf_ns.common.training.signals import deferred_signals
from radnerf_ns.common.training.terminal import unfailing_output
from radnerf_ns.common.waiting import waiting
from radnerf_ns.common.whole_files import write_whole

_SECONDS_PER_SAVE = 60.0
"""Of wall time. With the step that is under way, a kill then costs two minutes at most."""


@dataclass
class AutoMachineConfig(MachineConfig):
    """The machine to train on."""

    device_type: Literal["auto", "cpu", "cuda", "mps"] = "auto"  # type: ignore[assignment]
    """auto is cuda where there is a card, else cpu."""


@everyday_first
@dataclass
class BudgetTrainerConfig(RunConfig):
    """A training run."""

    _target: type = field(default_factory=lambda: BudgetTrainer)
    machine: AutoMachineConfig = field(default_factory=AutoMachineConfig)


@contextmanager
def _as_plain_exit() -> Iterator[None]:
    """torch shows any `Exception` of a process that it has started as a traceback."""
    try:
        yield
    except InputError as error:
        if ranks.count() > 1:
            raise SystemExit(str(error)) from None
        raise


class BudgetTrainer(Trainer):
    config: BudgetTrainerConfig
    """Once it is set up, with all that was left open resolved."""
    pipeline: SteppingPipeline
    viewer_state: Any

    def __init__(
        self, config: BudgetTrainerConfig, request: TrainingRequest, local_rank: int = 0, world_size: int = 1
    ) -> None:
        CONSOLE.quiet = CONSOLE.quiet or ranks.rank() > 0
        self._folder = config.claim_folder(request.resumed) if ranks.rank() == 0 else None
        self._saved_at = monotonic()
        self._interim: Path | None = None
        """The last checkpoint, if only the clock asked for it."""
        # Told of one process, nerfstudio leaves the model unwrapped: the pipelines average their own gradients.
        super().__init__(config, local_rank, world_size=1)
        self.request = request
        self.stop_training = False
        if self.device == "auto":  # the config keeps `auto`, so it is right on any machine
            self.device = f"cuda:{local_rank}" if torch.cuda.is_available() else "cpu"
        if str(self.device).startswith("cuda"):
            torch.cuda.set_device(self.device)
        self.local_rank = ranks.rank()  # by which nerfstudio starts one viewer, and not one on each machine
        if ranks.rank() > 0:  # only the first has a viewer to end a pause, and the others wait for it
            self.training_state = "training"

    @_as_plain_exit()
    def setup(self, test_mode: Literal["test", "val", "inference"] = "val") -> None:
        self.config.pipeline = self.config.pipeline.asking_for(self.request)  # type: ignore[attr-defined]
        try:
            super().setup(test_mode)
            ranks.copy_from_first([*self.pipeline.model.parameters(), *self.pipeline.model.buffers()])
            if ranks.rank() == 0:
                self.config.write()
        except BaseException:
            if self._folder:
                self._folder.abandon()
            raise

    def setup_optimizers(self) -> Optimizers:
        """nerfstudio calls this as soon as the pipeline stands, so here the config becomes the resolved one."""
        self.config = replace(
            self.config,
            pipeline=self.pipeline.config,
            max_num_iterations=self.pipeline.budget.steps,
            max_seconds=self.pipeline.budget.seconds,
            load_step=None,  # or ns-eval would look in this run for the step that it resumed from
        )
        self.loop = Loop(self.pipeline, steps_per_log=self.config.logging.steps_per_log)
        self.curve = HeldOutCurve(self.pipeline)
        progress.print_plainly(self.pipeline.describe_training())
        optimizers = Optimizers({}, {})
        optimizers.optimizers = dict(self.pipeline.optimizers)
        return optimizers

    def _load_checkpoint(self) -> None:
        if resumed := self.request.resumed:
            checkpoint = resumed.checkpoint
            self.pipeline.load_pipeline(checkpoint["pipeline"], checkpoint["step"])
            resumed.restore(self.pipeline.optimizers)
            self.step = self._start_step = self.loop.step = checkpoint["step"] + 1
            self.loop.history += checkpoint["history"]
            self.curve.points += checkpoint.get("test_history", [])
            progress.print_plainly(f"Resuming from {resumed.path}")

    @_as_plain_exit()
    def train(self) -> None:
        with unfailing_output():
            self._warm_up()
            with deferred_signals() as signals:
                try:
                    self._take_steps(lambda: bool(signals) or self.stop_training)
                finally:
                    if self._folder:
                        self._folder.release()
                self.training_state = "completed"
                result = None if signals else self._result()
                seconds, has_task = self.pipeline.seconds_trained, self.pipeline.has_task()
                progress.print_ending(self.loop, seconds, result, self.base_dir, has_task=has_task)
        if signals:
            raise SystemExit(128 + signals[0])
        self._serve_whoever_watches()

    def _warm_up(self) -> None:
        outputs = self.pipeline.datamanager.train_dataparser_outputs
        if ranks.rank() == 0:
            write_whole(self.base_dir / "dataparser_transforms.json", outputs.save_dataparser_transform)
        self.pipeline.train()
        with self.train_lock, waiting(progress.COMPILING):
            self.pipeline.warm_up()
        self._init_viewer_state()

    def _take_steps(self, wants_stop: Callable[[], bool]) -> None:
        """Until the budget is spent or a stop is wanted. Then saves."""
        self._saved_at = monotonic()
        with progress.progress_bar(self.loop, self.pipeline.summary) as show:
            while self.loop.progress < 1 and not self.loop.is_stopping:
                if self.training_state == "paused" and not wants_stop():
                    sleep(0.01)
                    continue
                stretch = self._run_stretch(wants_stop)
                self.loop.refuse_divergence(stretch)
                show(stretch)
                if ranks.rank() == 0:
                    self._do_what_is_due(stretch)
            if self.curve.points and not self.loop.is_stopping:
                with self.train_lock:
                    self.curve.extend()
            self.save_checkpoint(self.step - 1)

    def _run_stretch(self, wants_stop: Callable[[], bool]) -> Stretch:
        began = time()

        def wants_break() -> bool:
            is_viewer_moving = getattr(self.viewer_state, "last_move_time", 0) > began
            return self.training_state == "paused" or is_viewer_moving or self._is_time_to_save()

        with self.train_lock:
            try:
                return self.loop.run_stretch(wants_stop=wants_stop, wants_break=wants_break)
            except InputError:  # the data has gone bad, and the steps so far are still good
                if self.loop.step > self._start_step:
                    self.save_checkpoint(self.loop.step - 1)
                raise
            finally:
                self.step = self.loop.step

    def _is_time_to_save(self) -> bool:
        return monotonic() - self._saved_at >= _SECONDS_PER_SAVE

    def _do_what_is_due(self, stretch: Stretch) -> None:
        """Saving comes first, since validation can take long."""
        if any(step_check(count, self.config.steps_per_save) for count in stretch.counts):
            self.save_checkpoint(self.step - 1)
        elif self._is_time_to_save():
            self.save_checkpoint(self.step - 1, is_interim=True)
        progress.log(stretch)
        if self.config.is_viewer_enabled():
            self._wait_for_viewer()
            self.pipeline.panel.follower.follow(self.step)
        if self.curve.is_due():
            with self.train_lock:
                self.curve.extend()
        for count in stretch.counts if self.pipeline.datamanager.eval_dataset else ():
            with self.train_lock:
                self.eval_iteration(count)
        with writing(self.base_dir, "Make room, and go on with --load-dir."):
            writer.write_out_storage()

    def _wait_for_viewer(self) -> None:
        """A camera that moves gets all the cores."""
        while time() - self.viewer_state.last_move_time < 0.1:
            sleep(0.05)

    def save_checkpoint(self, step: int, *, is_interim: bool = False) -> None:
        """Writes the state after `step`, which is -1 before the first. An interim one lasts only until the next."""
        if ranks.rank() > 0:
            return
        if not all(weight.isfinite().all() for weight in self.pipeline.model.parameters()):
            raise InputError(f"The weights are not finite at step {step + 1}, so they are not saved. Lower the rates.")
        state = {
            "step": step,
            "pipeline": self.pipeline.state_dict(),
            "optimizers": {name: optimizer.state_dict() for name, optimizer in self.pipeline.optimizers.items()},
            "budget": asdict(self.pipeline.budget),
            "history": self.loop.history,
            "test_history": self.curve.points,
        }
        path = save_checkpoint(state, self.checkpoint_dir, only_latest=self.config.save_only_latest_checkpoint)
        if self._interim and self._interim != path:
            self._interim.unlink(missing_ok=True)
        self._interim = path if is_interim else None
        self._saved_at = monotonic()

    def _result(self) -> str | None:
        """For the closing line of a run that has trained to its end."""
        if ranks.rank() > 0 or self.loop.progress < 1 or self.step == 0:
            return None
        try:
            with self.train_lock:
                return progress.worded_result(self.pipeline.glance(), self.loop)
        except Exception as error:  # the run is saved, and nothing here may fail it
            note(f"The test views could not be scored. {error}")
            return None

    def _serve_whoever_watches(self) -> None:
        is_watched = (
            self.config.is_viewer_enabled() and ranks.rank() == 0 and self.viewer_state.viser_server.get_clients()
        )
        if is_watched and not self.config.viewer.quit_on_train_completion:
            self._train_complete_viewer()
