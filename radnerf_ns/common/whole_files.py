"""Writing a file so that it is never seen in part."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from radnerf_ns.common.errors import writing


def write_whole(
    path: Path,
    write: Callable[[Path], object],
    *,
    through: Path | None = None,
    remedy: str = "Make room, or choose another place.",
) -> None:
    """Has `write` fill another file, `through`, and renames that once it is on the disk."""
    through = through or path.with_name(f".{path.name}.{os.getpid()}.partial")
    with writing(path, f"Whatever was saved before is whole. {remedy}"):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write(through)
            with through.open("ab") as file:
                os.fsync(file.fileno())
            through.replace(path)
        except (Exception, KeyboardInterrupt):
            with suppress(OSError):
                through.unlink()
            raise
