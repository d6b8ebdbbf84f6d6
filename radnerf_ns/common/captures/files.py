"""Reading a capture's small files, and listing its folders."""

import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from radnerf_ns.common.captures.causes import cause_of
from radnerf_ns.common.captures.lens import LensError
from radnerf_ns.common.captures.limits import check_file_size
from radnerf_ns.common.captures.names import IMAGE_SUFFIXES, is_dynamic_mask
from radnerf_ns.common.errors import InputError

_FROM_BAD_CONTENT = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, RecursionError, struct.error)


class DamagedFileError(InputError):
    """A file that cannot be parsed, as opposed to one that says what cannot be used. Another may stand in for it."""

    def __init__(self, fault: str, remedy: str = "") -> None:
        super().__init__(f"{fault} {remedy}".rstrip())
        self.fault = fault


def passed_over(what: str, error: DamagedFileError) -> str:
    """The note for when another file stands in."""
    return f"Passed over {what}. {error.fault}"


@contextmanager
def parsing(where: Path | str, expected: str) -> Iterator[None]:
    """Turns whatever a damaged file raises inside the block into an `InputError` that names it."""
    try:
        yield
    except LensError as error:
        raise InputError(f"{where}: {error}") from None
    except (OSError, EOFError, *_FROM_BAD_CONTENT) as error:
        fault = f"{where}: cannot be read as {expected} ({cause_of(error)})."
        raise DamagedFileError(fault, "Mend it, or copy or export it again.") from None


def read_json(path: Path) -> Any:
    """In any Unicode encoding."""
    check_file_size(path)
    return json.loads(path.read_bytes())


def read_array(path: Path) -> np.ndarray:
    """A `.npy` file, mapped and not yet read."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, SyntaxError, TokenError):
        raise ValueError("it is truncated, or is no .npy file of numbers") from None


def visible(folder: Path) -> list[Path]:
    """What a folder holds, by name, without hidden entries such as macOS's `._0001.jpg`. Empty if it is no folder."""
    return sorted(folder.glob("[!.]*"), key=lambda path: path.name)


def list_files(folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    """A folder's files of one kind, by name."""
    return [path for path in visible(folder) if path.name.lower().endswith(suffixes) and path.is_file()]


def list_photographs(folder: Path) -> list[Path]:
    """A folder's images, by name, without instant-ngp's masks."""
    return [path for path in list_files(folder) if not is_dynamic_mask(path)]


def first_existing(root: Path, *names: str) -> Path | None:
    """The first of these paths below `root` that exists."""
    return next((root / name for name in names if (root / name).exists()), None)
