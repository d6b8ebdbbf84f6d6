"""COLMAP's `cameras` and `images` files.

nerfstudio's readers unpack every 2D point, which takes seconds, and in text cut a name at its first space.
"""

import os
import re
import struct
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from nerfstudio.data.utils.colmap_parsing_utils import read_cameras_binary

from radnerf_ns.common.captures.files import read_text
from radnerf_ns.common.captures.lens import Size, unsupported_model
from radnerf_ns.common.captures.limits import MAX_STREAMED_BYTES, check_file_size, check_view_count

_POINT_BYTES = 24  # x, y and the id of a 3D point


class ImageRecord(NamedTuple):
    """A registered image."""

    name: str
    camera_id: int
    w2c: list[float]
    """A quaternion (w, x, y, z), then a translation, with OpenCV axes."""


def read_cameras(path: Path) -> dict[int, tuple[str, Size, list[float]]]:
    """Each camera's model, size and parameters, by its id."""
    check_file_size(path)
    if path.suffix == ".txt":
        rows = [row for line in read_text(path).splitlines() if (row := line.split()) and not row[0].startswith("#")]
        return {int(row[0]): (row[1], (int(row[2]), int(row[3])), list(map(float, row[4:]))) for row in rows}
    try:
        cameras = read_cameras_binary(path)
    except KeyError as error:
        raise unsupported_model(f"number {error}") from None
    return {key: (it.model, (it.width, it.height), it.params.tolist()) for key, it in cameras.items()}


def read_images(path: Path) -> list[ImageRecord]:
    """The registered images, without their points."""
    check_file_size(path, MAX_STREAMED_BYTES)
    if path.suffix == ".txt":
        return _images_from_text(path)
    with path.open("rb") as file:
        (count,) = _unpack(file, "<Q")
        check_view_count(path, count)
        records = [_next_image(file) for _ in range(count)]
        if file.tell() > path.stat().st_size:
            raise EOFError("it is truncated")
    return records


def _next_image(file: BinaryIO) -> ImageRecord:
    _, *w2c, camera_id = _unpack(file, "<I7dI")
    name = b"".join(iter(lambda: _unpack(file, "c")[0], b"\0")).decode()
    file.seek(_unpack(file, "<Q")[0] * _POINT_BYTES, os.SEEK_CUR)
    return ImageRecord(name, camera_id, w2c)


def _unpack(file: BinaryIO, form: str) -> tuple[Any, ...]:
    size = struct.calcsize(form)
    if len(data := file.read(size)) < size:
        raise EOFError("it is truncated")
    return struct.unpack(form, data)


def _images_from_text(path: Path) -> list[ImageRecord]:
    records, stated = [], 0
    with path.open(encoding="utf-8-sig") as file:
        for line in filter(None, map(str.strip, file)):
            if header := re.match(r"# Number of images: ([0-9]+)", line):
                stated = int(header[1])
            elif not line.startswith("#") and not _is_points(line):
                records.append(_image_from_line(line))
            check_view_count(path, max(stated, len(records)))
    if len(records) < stated:
        raise ValueError(f"its header counts {stated} images, but it lists {len(records)}")
    return records


def _is_points(line: str) -> bool:
    """Told by content and not by place, since editors drop the empty ones."""
    return line[-1].isdigit() and len(line.split()) % 3 == 0


def _image_from_line(line: str) -> ImageRecord:
    fields = line.split(maxsplit=9)
    if len(fields) < 10 or not fields[0].isdigit():
        raise ValueError(f"the line that starts {line[:40]!r} is cut short or malformed")
    return ImageRecord(fields[9], int(fields[8]), list(map(float, fields[1:8])))
