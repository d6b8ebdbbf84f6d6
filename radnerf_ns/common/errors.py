"""The error that users can mend themselves."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryFile

_FULL = (errno.ENOSPC, errno.EDQUOT)


class InputError(SystemExit, Exception):
    """Input that cannot be used. The message names the file, the cause and the remedy.

    As a `SystemExit` it ends any stock `ns-*` command with that message, exit status 1 and no traceback. As an
    `Exception` it is caught by a program's `except Exception`.
    """


def check_ranges(pipeline: object, ranges: Mapping[str, tuple[float, float]]) -> None:
    """Refuses an option of a pipeline's config, named as it is typed, that is set and not within its range."""
    for name, (least, most) in ranges.items():
        value = attrgetter(name.replace("-", "_"))(pipeline)
        if value is not None and not least <= value <= most:
            raise InputError(f"--pipeline.{name} is {value}. Give a value from {least:g} to {most:.8g}.")


@contextmanager
def writing(path: Path, remedy: str = "Choose another place.") -> Iterator[None]:
    """Turns a write that fails inside the block into an `InputError` that names the path."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        # torch.save hides the system's error behind one of its own.
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError):
            raise
        words = "the disk is full" if cause.errno in _FULL else (cause.strerror or str(cause)).lower()
        raise InputError(f"Cannot write {path}: {words}. {remedy}") from error


def check_writable(path: Path, remedy: str = "Choose another place.") -> None:
    """Refuses a file or folder that could not be written or made, before the work for it. Leaves nothing behind."""
    with writing(path, remedy):
        if path.is_file():
            path.open("ab").close()
            return
        nearest = next(place for place in (path, *path.parents) if place.exists())
        with TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(b"\0")


def note(text: str) -> None:
    """Tells of something that was skipped or assumed. The text is never read as markup."""
    from nerfstudio.utils.rich_utils import CONSOLE  # which the readers do not otherwise need

    CONSOLE.print(text, style="yellow", markup=False, highlight=False, emoji=False, soft_wrap=True)


note_once = cache(note)
