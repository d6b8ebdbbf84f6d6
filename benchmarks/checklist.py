"""Running a checklist, so that a part that fails, crashes or hangs costs only its own rows."""

import multiprocessing
import os
import pkgutil
import signal
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.records import Row

NOT_RUN = "not run"
"""Starts the result of a row for which the machine lacks something. The verdict names such rows."""
Part = tuple[str, Sequence[object]]
"""A function that yields rows, as `module:name`, and its arguments. Only its own process imports it."""


def run_checklist(
    parts: Iterable[tuple[str, Part]],
    output: Path,
    *,
    limit_seconds: float,
    subject: str,
    jobs: int = 1,
    is_timed: Callable[[str], bool] = lambda name: False,
) -> bool:
    """Prints each row as it comes and appends it to `output`, and last a verdict. Returns it: no check is a failure.

    `jobs` parts run at once, but one that is timed has the machine to itself.
    """
    output.parent.mkdir(parents=True, exist_ok=True)
    rows: list[tuple[str, Row]] = []

    def run(name: str, part: Part) -> None:
        start = time.monotonic()
        for row in _rows_of(part, limit_seconds):
            _record(output, name, row)
            rows.append((name, row))
        _record(output, name, ("took", f"{time.monotonic() - start:.0f} s", None))

    for are_timed, group in groupby(parts, lambda named: is_timed(named[0])):
        with ThreadPoolExecutor(1 if are_timed else jobs) as pool:
            list(pool.map(run, *zip(*group, strict=True)))
    checks = [passed for _, (*_, passed) in rows if passed is not None]
    remarks = {
        "failed in": [name for name, (*_, passed) in rows if passed is False],
        NOT_RUN: [what for _, (what, result, _) in rows if result.startswith(NOT_RUN)],
    }
    summary = [f"{sum(checks)} of {len(checks)} checks passed"]
    summary += [f"{label}: {', '.join(dict.fromkeys(names))}" for label, names in remarks.items() if names]
    has_passed = bool(checks) and all(checks)
    _record(output, "verdict", (subject, "; ".join(summary), has_passed))
    return has_passed


def _record(output: Path, part: str, row: Row) -> None:
    what, result, passed = row
    status = {True: "pass", False: "FAIL", None: ""}[passed]
    print(f"{status:4}  {part:20} {what}: {result}\n", end="", flush=True)  # in one write, as threads share the output
    with output.open("a") as file:
        print(status, part, what, result, sep="\t", file=file)


def _rows_of(part: Part, limit_seconds: float) -> Iterator[Row]:
    """From a process of its own, since after one bad access CUDA refuses all further work."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_send_rows, args=(part, sender))
    deadline = time.monotonic() + limit_seconds
    process.start()
    sender.close()
    assert process.pid is not None
    try:
        with suppress(EOFError):
            while receiver.poll(max(deadline - time.monotonic(), 0)):
                yield receiver.recv()
        process.join(max(deadline - time.monotonic(), 0))
        if process.exitcode is None:
            yield "stopped", f"not done after {limit_seconds:g} s", False
        elif process.exitcode:
            yield "crashed", f"exit status {process.exitcode}", False
    finally:
        process.kill()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()


def _send_rows(part: Part, sender: Connection) -> None:
    os.setsid()  # so that the commands that it starts end with it
    os.set_inheritable(sender.fileno(), False)
    os.dup2(2, 1)  # leaves the standard output to the rows
    function, arguments = part
    try:
        for row in pkgutil.resolve_name(function)(*arguments):
            sender.send(row)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        last_lines = " ".join(line.strip() for line in str(error).strip().splitlines()[-3:])
        sender.send(("raised", f"{type(error).__name__}: {last_lines}", False))
