"""Signals that end a run. They stop it between steps, so that it can save."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_STOPPING = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Within it they only add their numbers to the list. A SIGHUP that is ignored, as under nohup, stays ignored."""
    received: list[int] = []
    numbers = _STOPPING if threading.current_thread() is threading.main_thread() else []
    numbers = [number for number in numbers if (number.name, signal.getsignal(number)) != ("SIGHUP", signal.SIG_IGN)]
    previous = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
