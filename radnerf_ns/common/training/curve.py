"""The PSNR of a few test views in the course of training, for `radnerf report`."""

from contextlib import suppress
from time import perf_counter
from typing import Protocol

from radnerf_ns.common.errors import InputError
from radnerf_ns.common.metrics.evaluation import Glance

_RAYS = 2**12
"""Of each view."""
_FIRST_SECONDS, _GROWTH = 4.0, 1.4
_SHARE = 0.02
"""Of the time, at most."""


class Scorable(Protocol):
    seconds_trained: float

    def glance(self, most_rays: int | None = None) -> Glance | None: ...


class HeldOutCurve:
    def __init__(self, pipeline: Scorable) -> None:
        self._pipeline, self._due = pipeline, pipeline.seconds_trained + _FIRST_SECONDS
        self.points: list[tuple[float, float]] = []
        """Seconds trained and PSNR."""

    def is_due(self) -> bool:
        return self._pipeline.seconds_trained >= self._due

    def extend(self) -> None:
        seconds, start = self._pipeline.seconds_trained, perf_counter()
        with suppress(InputError):  # the closing line tells of test views that cannot be scored
            if glance := self._pipeline.glance(_RAYS):
                self.points.append((seconds, glance.scores["psnr"]))
        self._due = max(_GROWTH * seconds, seconds + (perf_counter() - start) / _SHARE)
