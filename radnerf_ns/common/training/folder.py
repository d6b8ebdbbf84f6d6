"""A run's folder, which only one process trains into at a time."""

from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from radnerf_ns.common.errors import InputError, writing

_REMEDY = "Choose another --output-dir."


class ClaimedFolder:
    """Its lock ends with the process, however that dies."""

    def __init__(self, path: Path, *, must_be_new: bool) -> None:
        """If it must be new and is not, its name gets the first free suffix of _2, _3 and so on."""
        with writing(path, _REMEDY):
            missing = list(takewhile(lambda folder: not folder.exists(), path.parents))
            self.path = _make_new(path) if must_be_new else path
            self._made = [self.path, *missing] if must_be_new or not path.exists() else []
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(self.path / ".lock", thread_local=False)
            try:
                self._lock.acquire(timeout=0)
            except Timeout:
                raise InputError(
                    f"Another process is training into {path}. Let it end, or choose another --timestamp."
                ) from None

    def release(self) -> None:
        self._lock.release()

    def abandon(self) -> None:
        """Also removes the folders that were made for it, unless they hold anything."""
        with suppress(OSError):
            if self._made:
                Path(self._lock.lock_file).unlink()
            for folder in self._made:
                folder.rmdir()
        self.release()


def _make_new(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    candidate, numbers = path, count(2)
    while True:
        try:
            candidate.mkdir()  # which succeeds for only one of the processes that try
            return candidate
        except FileExistsError:
            candidate = path.with_name(f"{path.name}_{next(numbers)}")
