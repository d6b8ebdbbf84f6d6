"""A run's files. Whenever the process dies, each is either the old one or the new one, whole."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch

from radnerf_ns.common.checkpoints.migration import migrate
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.whole_files import write_whole

_NAME = re.compile(r"step-([0-9]{9,})\.ckpt")


def checkpoints_in(folder: Path) -> dict[int, Path]:
    """By the step in their names. Whatever else is in the folder does not count."""
    named = ((_NAME.fullmatch(path.name), path) for path in folder.glob("step-*.ckpt"))
    return {int(match[1]): path for match, path in named if match and not path.is_dir()}


def save_array(path: Path, array: np.ndarray) -> None:
    """As .npy. Through memory, since NumPy does not report a write that was cut short."""
    np.save(file := io.BytesIO(), array)
    path.write_bytes(file.getvalue())


def save_checkpoint(state: dict[str, Any], folder: Path, *, only_latest: bool) -> Path:
    """Older checkpoints go only once the new one is there."""

    def write(partial: Path) -> None:
        with partial.open("wb") as file:  # given a path, torch would not say why a write failed
            torch.save(state, file)

    path = folder / f"step-{max(state['step'], 0):09d}.ckpt"
    remedy = "Make room or choose another --output-dir, and go on with --load-dir."
    # Always through one name, so that the next save clears up after a kill.
    write_whole(path, write, through=folder.parent / "checkpoint.partial", remedy=remedy)
    for older in set(checkpoints_in(folder).values()) - {path} if only_latest else ():
        older.unlink()
    return path


def read_checkpoint(path: Path) -> dict[str, Any]:
    """In the current format. Its tensors are read only when they are used."""
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from None
    except Exception:  # what a damaged archive raises is not documented
        stored = None
    if not isinstance(stored, dict):
        raise InputError(
            f"{path}: is cut short, damaged, or no checkpoint. Copy it again, or move it away to use an earlier one."
        )
    return migrate(stored)
