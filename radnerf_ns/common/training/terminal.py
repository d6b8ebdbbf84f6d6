"""Printing to a terminal that may be gone. A closed window or pipe must not cost a run its checkpoint."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO


@contextmanager
def unfailing_output() -> Iterator[None]:
    """Within it, a standard stream that cannot be written falls silent."""
    with redirect_stdout(_UnfailingStream(sys.stdout)), redirect_stderr(_UnfailingStream(sys.stderr)):
        yield


class _UnfailingStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._silenced_on_failure():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._silenced_on_failure():
            self._stream.flush()

    @contextmanager
    def _silenced_on_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            # For good, since Python flushes the stream again as it exits.
            with Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
