"""Numbers from a capture's text and JSON. A fault is a `ValueError` that says where and why, for `files.parsing`."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from radnerf_ns.common.captures.limits import MAX_FILE_BYTES, check_file_size

NOT_UTF8 = "it is not UTF-8 text: save it with that encoding"
_WINDOWS_NOT_FINITE = re.compile(r"-?(1\.#(INF|IND|QNAN)0*|nan\(ind\))")
_QUOTED_LENGTH = 40


def numbered_lines(path: Path, most_bytes: int = MAX_FILE_BYTES) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, each after its number in an editor."""
    check_file_size(path, most_bytes)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line_number, line in enumerate(map(str.rstrip, file), 1):
            if not line.startswith("#") and ("\ufffd" in line or "\0" in line):
                raise ValueError(f"line {line_number}: {NOT_UTF8}")
            if line:
                yield line_number, line


def numbered_rows(path: Path) -> list[tuple[int, list[str]]]:
    """The words of each line that is no comment."""
    return [(line_number, row) for line_number, line in numbered_lines(path) if (row := line.split())[0][0] != "#"]


@contextmanager
def on_line(line_number: int) -> Iterator[None]:
    """Names the line in a fault."""
    try:
        yield
    except ValueError as error:
        raise type(error)(f"line {line_number}: {error}") from None


def number(value: Any, name: str = "") -> float:
    """A word of a text file, or the JSON value called `name`."""
    with suppress(ValueError, TypeError, OverflowError):
        return float(value)
    if isinstance(value, str) and _WINDOWS_NOT_FINITE.fullmatch(value):
        return np.nan
    has_separator = isinstance(value, str) and re.search(r"[0-9][,;]", value)
    advice = ": write decimals with a point, and only spaces between numbers" if has_separator else ""
    raise ValueError(f"{_subject(value, name)} is not a number{advice}")


def whole_number(value: Any, name: str = "") -> int:
    """As `number`. Some programs write 640 as 640.0."""
    if not (found := number(value, name)).is_integer():
        raise ValueError(f"{_subject(value, name)} is not a whole number")
    return int(found)


def numbers(value: Any, name: str, counts: tuple[int, ...] = ()) -> np.ndarray:
    """float64, from a JSON list of numbers or of rows, which holds one of these `counts` of them. A null is NaN."""
    rows = [row if isinstance(row, list) else [row] for row in as_list(value, name)]
    if len(set(map(len, rows))) > 1:
        raise ValueError(f"the rows of {name} differ in length")
    found = np.array([[np.nan if entry is None else number(entry, name) for entry in row] for row in rows])
    if counts and found.size not in counts:
        raise ValueError(f"{name} must have {' or '.join(map(str, counts))} numbers, not {found.size}")
    return found if value and isinstance(value[0], list) else found.ravel()


def as_list(value: Any, name: str) -> list[Any]:
    """The JSON value called `name`."""
    if not isinstance(value, list):
        raise ValueError(f"{_subject(value, name)} is not a list in [ ]")
    return value


def as_object(value: Any, name: str) -> dict[str, Any]:
    """The JSON value called `name`."""
    if not isinstance(value, dict):
        raise ValueError(f"{_subject(value, name)} is not an object in {{ }}")
    return value


def quoted(value: Any) -> str:
    """The start of a value, for a message."""
    text = json.dumps(value)
    return text if len(text) <= _QUOTED_LENGTH else f"{text[:_QUOTED_LENGTH]}..."


def _subject(value: Any, name: str) -> str:
    return f"{quoted(value)}, in {name}," if name else quoted(value)
