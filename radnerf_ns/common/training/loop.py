"""Takes training steps, a stretch at a time, and keeps their count and their clock."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Protocol

import torch
from torch import Tensor

from radnerf_ns.common import ranks
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.training.budget import Budget

_MAX_SKIPPED = 20
"""Training stops once this many steps in a row have been skipped."""
_STRETCH_SECONDS = 10.0
"""About the longest that several ranks go without a chance to stop or save."""


class Trainable(Protocol):
    budget: Budget
    seconds_trained: float
    rays_trained: int

    def train_step(self, step: int, progress: float) -> dict[str, Tensor]: ...

    def rays_per_step(self) -> int: ...


@dataclass(frozen=True)
class Stretch:
    """The steps between two log lines."""

    counts: range
    """How many steps the run had taken after each."""
    values: dict[str, float]
    """The last step's scalars, with `skipped` for all of them."""
    rays_per_second: float

    @property
    def losses(self) -> dict[str, float]:
        return {name: value for name, value in self.values.items() if name.endswith("_loss")}


class Loop:
    def __init__(self, pipeline: Trainable, *, steps_per_log: int) -> None:
        self._pipeline, self._steps_per_log = pipeline, steps_per_log
        self.step = 0
        """The steps taken so far, which is the number of the next."""
        self.history: list[tuple[float, float]] = []
        """Seconds trained and PSNR, after each stretch."""
        self.recent: deque[dict[str, float]] = deque(maxlen=10)
        """The last stretches' scalars."""
        self.is_stopping = False
        self._skipped_in_a_row = 0
        self._affordable_steps = 1.0
        """In `_STRETCH_SECONDS`, at the last stretch's pace."""

    @property
    def progress(self) -> float:
        return self._pipeline.budget.progress(self.step, self._pipeline.seconds_trained)

    def run_stretch(self, *, wants_stop: Callable[[], bool], wants_break: Callable[[], bool]) -> Stretch:
        """Steps up to the next log line, or until a stop or a break is wanted.

        Only reading the scalars waits for the device, so it is timed too. Ranks must stop at the same step, so they
        share one clock and any wish to stop, and only then. That clock also tells them how soon to meet again.
        """
        pipeline, is_alone = self._pipeline, ranks.count() == 1
        first, seconds_before = self.step, pipeline.seconds_trained
        start, skipped = perf_counter(), []
        while True:
            logged = pipeline.train_step(self.step, self.progress)
            skipped.append(logged["skipped"].clone())  # a replayed graph overwrites it
            self.step += 1
            pipeline.rays_trained += pipeline.rays_per_step()
            if is_alone:
                pipeline.seconds_trained = seconds_before + perf_counter() - start
            is_cut_short = (wants_stop() or wants_break()) if is_alone else self.step - first >= self._affordable_steps
            if self.step % self._steps_per_log == 0 or self.progress >= 1 or is_cut_short:
                break
        scalars = torch.stack(list((logged | {"skipped": torch.stack(skipped).sum()}).values()))
        ranks.average([scalars])
        values = dict(zip(logged, scalars.tolist(), strict=True))
        own = torch.tensor([[perf_counter() - start, wants_stop()]], device=scalars.device)
        (seconds, *_), wishes = ranks.gathered(own).T.tolist()
        pipeline.seconds_trained = seconds_before + seconds
        self.is_stopping = any(wishes)
        self.history.append((pipeline.seconds_trained, values["psnr"]))
        self.recent.append(values)
        counts = range(first + 1, self.step + 1)
        self._affordable_steps = _STRETCH_SECONDS * len(counts) // seconds
        return Stretch(counts, values, len(counts) * pipeline.rays_per_step() / seconds)

    def refuse_divergence(self, stretch: Stretch) -> None:
        steps = len(stretch.counts)
        self._skipped_in_a_row = self._skipped_in_a_row + steps if round(stretch.values["skipped"]) == steps else 0
        if self._skipped_in_a_row >= min(_MAX_SKIPPED, self._pipeline.budget.steps or _MAX_SKIPPED):
            raise InputError(
                f"The loss or its gradient was not finite in the {self._skipped_in_a_row} steps up to {self.step}, so "
                "training stops and saves nothing more. Lower any learning rate or loss weight that you raised."
            )
