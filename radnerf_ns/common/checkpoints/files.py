"""A run's files. Whenever the process dies, each is either the old one or the new one, whole."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import torch

from radnerf_ns.common.checkpoints.migration import migrate
from radnerf_ns.common.errors import InputError


def checkpoints_in(folder: Path) -> dict[int, Path]:
    """By the step in their names."""
    return {int(path.stem[5:]): path for path in folder.glob("step-*.ckpt") if path.stem[5:].isdigit()}


def write_whole(path: Path, write: Callable[[IO[bytes]], object], *, through: Path) -> None:
    """Writes the file `through`, and renames it once it is on the disk."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with through.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        through.replace(path)
    except (OSError, RuntimeError) as error:  # torch reports a failed write as a RuntimeError
        if through.is_file():
            through.unlink()
        raise InputError(
            f"Cannot write {path}: {error}. Whatever was saved before is whole. "
            "Make room or choose another --output-dir, and go on with --load-dir."
        ) from error


def save_checkpoint(state: dict[str, Any], folder: Path, *, only_latest: bool) -> None:
    """Older checkpoints go only once the new one is there."""
    path = folder / f"step-{max(state['step'], 0):09d}.ckpt"
    # Not through the folder itself, where any stray file breaks nerfstudio's loading.
    write_whole(path, lambda file: torch.save(state, file), through=folder.parent / "checkpoint.partial")
    for older in set(checkpoints_in(folder).values()) - {path} if only_latest else ():
        older.unlink()


def read_checkpoint(path: Path) -> dict[str, Any]:
    """In the current format. Its tensors are read only when they are used."""
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except Exception as error:  # what a damaged archive raises is not documented
        raise InputError(f"{path}: is no whole checkpoint ({str(error)[:200]}). Copy it again.") from None
    return migrate(stored)
