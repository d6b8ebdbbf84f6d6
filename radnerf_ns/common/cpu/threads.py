"""How many threads compute, and how they wait for each other when other programs want the cores too."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from time import monotonic, sleep

import joblib
import torch

_TASKS = Path("/proc/self/task")
_SECONDS_PER_LOOK, _SECONDS_OF_CALM = 0.25, 3.0
_CROWDED_SHARE, _CROWDED_COUNT = 0.075, 0.6
"""Cores are short once this share of the threads, or this many, wait for one on average. Waking up takes less."""


@cache
def thread_count() -> int:
    """torch's, which counts physical cores and follows OMP_NUM_THREADS, within a container's quota.

    It never changes during a run, since the order of sums follows it.
    """
    count = min(torch.get_num_threads(), joblib.cpu_count())
    torch.set_num_threads(count)
    return count


@cache
def share_cores() -> None:
    """From now on, threads sleep at OpenMP's barriers while cores are short, and otherwise spin, which is quicker.

    A thread that spins holds the core that the one it waits for needs. This takes Linux's scheduler statistics.
    """
    if thread_count() > 1 and Path("/proc/self/schedstat").exists() and hasattr(ctypes.CDLL(None), "GOMP_parallel"):
        threading.Thread(target=_watch, name="cores", daemon=True).start()


@contextmanager
def sleeping_at_barriers() -> Iterator[None]:
    """GNU OpenMP reads its wait policy only as torch loads. But it stops spinning once it has more threads than CPUs.

    So an idle team is kept, which lasts as long as the thread that started it.
    """
    is_over = threading.Event()

    def keep_team() -> None:
        process = ctypes.CDLL(None)
        process.GOMP_parallel(process.getpid, None, process.omp_get_num_procs() + 1, 0)
        is_over.wait()

    keeper = threading.Thread(target=keep_team, name="idle team", daemon=True)
    keeper.start()
    try:
        yield
    finally:
        is_over.set()
        keeper.join()


def _watch() -> None:
    while True:
        if _is_crowded():
            with sleeping_at_barriers():
                crowded_at = monotonic()
                while monotonic() - crowded_at < _SECONDS_OF_CALM:
                    crowded_at = monotonic() if _is_crowded() else crowded_at


def _is_crowded() -> bool:
    """Over the next moment."""
    before = _seconds_queued()
    sleep(_SECONDS_PER_LOOK)
    queued = sum(seconds - before.get(thread, seconds) for thread, seconds in _seconds_queued().items())
    return queued > min(_CROWDED_SHARE * thread_count(), _CROWDED_COUNT) * _SECONDS_PER_LOOK


def _seconds_queued() -> dict[str, float]:
    """How long each thread has been ready to run without a core."""
    queued = {}
    for task in _TASKS.iterdir():
        with suppress(OSError):  # it has just ended
            queued[task.name] = int((task / "schedstat").read_bytes().split()[1]) / 1e9
    return queued
