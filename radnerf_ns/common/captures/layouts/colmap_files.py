"""COLMAP's `cameras` and `images` files.

nerfstudio's readers unpack every 2D point, which takes seconds, in text cut a name at its first space, and know none
of the camera models that COLMAP 4 added.
"""

import os
import re
import struct
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from radnerf_ns.common.captures.lens import Size, unsupported_model
from radnerf_ns.common.captures.limits import MAX_STREAMED_BYTES, check_file_size, check_view_count
from radnerf_ns.common.captures.values import number, numbered_lines, numbered_rows, on_line, quoted, whole_number

_PARAMETERS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "FOV": "fx fy cx cy omega",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
    "THIN_PRISM_FISHEYE": "fx fy cx cy k1 k2 p1 p2 k3 k4 sx1 sy1",
    "RAD_TAN_THIN_PRISM_FISHEYE": "fx fy cx cy k0 k1 k2 k3 k4 k5 p0 p1 s0 s1 s2 s3",
    "SIMPLE_DIVISION": "f cx cy k",
    "DIVISION": "fx fy cx cy k",
    "SIMPLE_FISHEYE": "f cx cy",
    "FISHEYE": "fx fy cx cy",
    "EUCM": "fx fy cx cy alpha beta",
    "EQUIRECTANGULAR": "w h",
}
"""In the order of the models' numbers in binary files."""
_POINT_BYTES = 24  # x, y and the id of a 3D point


class CameraRecord(NamedTuple):
    """A calibration."""

    model: str
    size: Size
    parameters: dict[str, float]
    """Empty for a model that is not known."""


class ImageRecord(NamedTuple):
    """A registered image."""

    name: str
    camera_id: int
    w2c: list[float]
    """A quaternion (w, x, y, z), then a translation, with OpenCV axes."""


def read_cameras(path: Path) -> dict[int, CameraRecord]:
    """By their ids."""
    if path.suffix == ".txt":
        return dict(_camera_from_row(*row) for row in numbered_rows(path))
    check_file_size(path)
    with path.open("rb") as file:
        return dict(_next_camera(file) for _ in range(_unpack(file, "<Q")[0]))


def read_images(path: Path) -> list[ImageRecord]:
    """The registered images, without their points."""
    if path.suffix == ".txt":
        return _images_from_text(path)
    check_file_size(path, MAX_STREAMED_BYTES)
    size = path.stat().st_size
    with path.open("rb") as file:
        (count,) = _unpack(file, "<Q")
        if count > size:
            raise ValueError("it does not start with the number of its images")
        check_view_count(path, count)
        return [_next_image(file, size) for _ in range(count)]


def _next_camera(file: BinaryIO) -> tuple[int, CameraRecord]:
    camera_id, model_number, width, height = _unpack(file, "<IIQQ")
    if model_number > 255:
        raise ValueError("it names no camera model where one must be")
    if model_number >= len(_PARAMETERS):
        raise unsupported_model(f"number {model_number}")
    model = list(_PARAMETERS)[model_number]
    names = _PARAMETERS[model].split()
    parameters = dict(zip(names, _unpack(file, f"<{len(names)}d"), strict=True))
    return camera_id, CameraRecord(model, (width, height), parameters)


def _next_image(file: BinaryIO, file_size: int) -> ImageRecord:
    _, *w2c, camera_id = _unpack(file, "<I7dI")
    name = b"".join(iter(lambda: _unpack(file, "c")[0], b"\0")).decode(errors="replace")
    point_bytes = _unpack(file, "<Q")[0] * _POINT_BYTES
    if file.tell() + point_bytes > file_size:
        raise EOFError("it is truncated")
    file.seek(point_bytes, os.SEEK_CUR)
    return ImageRecord(name, camera_id, w2c)


def _unpack(file: BinaryIO, form: str) -> tuple[Any, ...]:
    size = struct.calcsize(form)
    if len(data := file.read(size)) < size:
        raise EOFError("it is truncated")
    return struct.unpack(form, data)


def _camera_from_row(line_number: int, row: list[str]) -> tuple[int, CameraRecord]:
    with on_line(line_number):
        camera_id = whole_number(row[0])
        if len(row) < 5:
            raise ValueError("it must have an id, a model, a width, a height and parameters, with spaces between")
        model, size, values = row[1].upper(), (whole_number(row[2]), whole_number(row[3])), list(map(number, row[4:]))
        names = _PARAMETERS.get(model, "").split()
        if names and len(values) != len(names):
            raise ValueError(f"{model} has {len(names)} parameters, not {len(values)}")
        return camera_id, CameraRecord(model, size, dict(zip(names, values, strict=False)))


def _images_from_text(path: Path) -> list[ImageRecord]:
    records, stated, line_number = [], 0, 0
    for line_number, indented in numbered_lines(path, MAX_STREAMED_BYTES):
        line = indented.lstrip()
        if header := re.match(r"# Number of images: ([0-9]+)", line):
            stated = int(header[1])
        elif not line.startswith("#") and not _is_points(line):
            with on_line(line_number):
                records.append(_image_from_line(line))
        check_view_count(path, max(stated, len(records)))
    if not line_number:
        raise ValueError("it is empty")
    if len(records) < stated:
        raise ValueError(f"line {line_number}: it ends after {len(records)} images, and its header counts {stated}")
    return records


def _is_points(line: str) -> bool:
    """Told by content and not by place, since editors drop the empty ones."""
    return line[-1].isdigit() and len(line.split()) % 3 == 0


def _image_from_line(line: str) -> ImageRecord:
    fields = line.split(maxsplit=9)
    if len(fields) < 10 or not fields[0].isdigit():
        raise ValueError(f"{quoted(line)} is neither points nor an id, 7 numbers of a pose, a camera's id and a name")
    return ImageRecord(fields[9], whole_number(fields[8]), list(map(number, fields[1:8])))
