"""nerfstudio's trainer, with a budget in steps or seconds, a device that exists, and checkpoints that stay whole.

Stored configs name these classes. Their jobs are in `training/`.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from time import sleep, time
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
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.pipeline import SteppingPipeline
from radnerf_ns.common.training import progress
from radnerf_ns.common.training.config import RunConfig
from radnerf_ns.common.training.loop import Loop, Stretch
from radnerf_ns.common.training.request import TrainingRequest
from radnerf_ns.common.training.signals import deferred_signals


@dataclass
class AutoMachineConfig(MachineConfig):
    """The machine to train on."""

    device_type: Literal["auto", "cpu", "cuda", "mps"] = "auto"  # type: ignore[assignment]
    """auto is cuda where there is a card, else cpu."""


@dataclass
class BudgetTrainerConfig(RunConfig):
    """A training run."""

    _target: type = field(default_factory=lambda: BudgetTrainer)
    machine: AutoMachineConfig = field(default_factory=AutoMachineConfig)


class BudgetTrainer(Trainer):
    config: BudgetTrainerConfig
    """Once it is set up, with all that was left open resolved."""
    pipeline: SteppingPipeline
    viewer_state: Any

    def __init__(
        self, config: BudgetTrainerConfig, request: TrainingRequest, local_rank: int = 0, world_size: int = 1
    ) -> None:
        CONSOLE.quiet = CONSOLE.quiet or ranks.rank() > 0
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

    def setup(self, test_mode: Literal["test", "val", "inference"] = "val") -> None:
        self.config.pipeline = self.config.pipeline.asking_for(self.request)  # type: ignore[attr-defined]
        super().setup(test_mode)
        ranks.copy_from_first([*self.pipeline.model.parameters(), *self.pipeline.model.buffers()])
        if ranks.rank() == 0:
            self.config.write()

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
        CONSOLE.print(self.pipeline.describe_training())
        if ranks.rank() == 0:
            self.base_dir.mkdir(parents=True, exist_ok=True)
        optimizers = Optimizers({}, {})
        optimizers.optimizers = self.pipeline.optimizers
        return optimizers

    def _load_checkpoint(self) -> None:
        if resumed := self.request.resumed:
            checkpoint = resumed.checkpoint
            self.pipeline.load_pipeline(checkpoint["pipeline"], checkpoint["step"])
            resumed.restore(self.pipeline.optimizers)
            self.step = self._start_step = self.loop.step = checkpoint["step"] + 1
            self.loop.history += checkpoint["history"]
            progress.print_plainly(f"Resuming from {resumed.path}")

    def train(self) -> None:
        outputs = self.pipeline.datamanager.train_dataparser_outputs
        if ranks.rank() == 0:
            outputs.save_dataparser_transform(self.base_dir / "transforms.partial")
            (self.base_dir / "transforms.partial").replace(self.base_dir / "dataparser_transforms.json")
        self.pipeline.train()
        with self.train_lock, CONSOLE.status(progress.COMPILING):
            self.pipeline.warm_up()
        self._init_viewer_state()
        with deferred_signals() as signals, progress.progress_bar(self.loop, self.pipeline.summary) as show:

            def wants_stop() -> bool:
                return bool(signals) or self.stop_training

            while self.loop.progress < 1 and not self.loop.is_stopping:
                if self.training_state == "paused" and not wants_stop():
                    sleep(0.01)
                    continue
                stretch = self._run_stretch(wants_stop)
                self.loop.refuse_divergence(stretch)
                show(stretch)
                if ranks.rank() == 0:
                    self._do_what_is_due(stretch)
            self.save_checkpoint(self.step - 1)
        self._finish(signals)

    def _run_stretch(self, wants_stop: Callable[[], bool]) -> Stretch:
        began = time()

        def viewer_wants_break() -> bool:
            return self.training_state == "paused" or getattr(self.viewer_state, "last_move_time", 0) > began

        with self.train_lock:
            try:
                return self.loop.run_stretch(wants_stop=wants_stop, wants_break=viewer_wants_break)
            except InputError:  # the data has gone bad, and the steps so far are still good
                if self.loop.step > self._start_step:
                    self.save_checkpoint(self.loop.step - 1)
                raise
            finally:
                self.step = self.loop.step

    def _do_what_is_due(self, stretch: Stretch) -> None:
        progress.log(stretch)
        self._update_viewer_state(self.step)
        for count in stretch.counts if self.pipeline.datamanager.eval_dataset else ():
            with self.train_lock:
                self.eval_iteration(count)
        if any(step_check(count, self.config.steps_per_save) for count in stretch.counts):
            self.save_checkpoint(self.step - 1)
        writer.write_out_storage()

    def save_checkpoint(self, step: int) -> None:
        """Writes the state after `step`, which is -1 before the first."""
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
        }
        save_checkpoint(state, self.checkpoint_dir, only_latest=self.config.save_only_latest_checkpoint)

    def _finish(self, signals: list[int]) -> None:
        self.training_state = "completed"
        progress.print_ending(self.loop, self.pipeline.seconds_trained, self.base_dir)
        if signals:
            raise SystemExit(128 + signals[0])
        is_watched = (
            self.config.is_viewer_enabled() and ranks.rank() == 0 and self.viewer_state.viser_server.get_clients()
        )
        if is_watched and not self.config.viewer.quit_on_train_completion:
            self._train_complete_viewer()
