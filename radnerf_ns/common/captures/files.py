"""Reading a capture's small files, and listing its folders."""

import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from radnerf_ns.common.captures.lens import LensError
from radnerf_ns.common.captures.limits import check_file_size
from radnerf_ns.common.captures.names import IMAGE_SUFFIXES
from radnerf_ns.common.errors import InputError

_FROM_BAD_CONTENT = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, RecursionError, struct.error)


@contextmanager
def parsing(where: Path | str, expected: str) -> Iterator[None]:
    """Turns whatever a damaged file raises inside the block into an `InputError` that names it."""
    try:
        yield
    except LensError as error:
        raise InputError(f"{where}: {error}") from None
    except (OSError, EOFError, *_FROM_BAD_CONTENT) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{where}: cannot be read as {expected} ({cause}). Mend it, or copy or export it again."
        ) from None


def read_text(path: Path) -> str:
    """UTF-8, with or without a byte-order mark."""
    check_file_size(path)
    return path.read_text(encoding="utf-8-sig")


def read_json(path: Path) -> Any:
    """In any Unicode encoding."""
    check_file_size(path)
    return json.loads(path.read_bytes())


def visible(folder: Path) -> list[Path]:
    """What a folder holds, by name, without hidden entries such as macOS's `._0001.jpg`. Empty if it is no folder."""
    return sorted(folder.glob("[!.]*"), key=lambda path: path.name)


def list_files(folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    """A folder's files of one kind, by name."""
    return [path for path in visible(folder) if path.name.lower().endswith(suffixes) and path.is_file()]


def first_existing(root: Path, *names: str) -> Path | None:
    """The first of these paths below `root` that exists."""
    return next((root / name for name in names if (root / name).exists()), None)
