"""RealEstate10K: the scene ID has the files `cameras/ID.txt` and `frames/ID/TIMESTAMP.*`."""

from pathlib import Path

import numpy as np

from radnerf_ns.common.captures.files import parsing
from radnerf_ns.common.captures.lens import Lens, Size
from radnerf_ns.common.captures.limits import check_view_count
from radnerf_ns.common.captures.locate import files_in
from radnerf_ns.common.captures.poses import opengl_from_opencv_w2c
from radnerf_ns.common.captures.records import Frame, Listing
from radnerf_ns.common.captures.values import number, numbered_rows, on_line

_COLUMNS = 19  # timestamp; fx, fy, cx, cy as fractions of the size; two unused; a 3x4 world-to-camera matrix


def read(path: Path) -> Listing | None:
    """Lists the scene that is named by its folder of frames or by its file of cameras."""
    if (folder := frames_folder(path)) is None:
        return None
    if not (source := folder.parents[1] / "cameras" / f"{folder.name}.txt").is_file():
        return None
    with parsing(source, "a video's address, then a line for each frame"):
        rows = numbered_rows(source)
    if rows and len(rows[0][1]) != _COLUMNS:
        del rows[0]
    check_view_count(source, len(rows))
    # No other folder is searched: other videos have the same timestamps.
    images = files_in(folder, [row[0] for _, row in rows])
    return Listing(source, [_frame(source, line_number, row, images.get(row[0])) for line_number, row in rows])


def frames_folder(path: Path) -> Path | None:
    """Of the scene that this path would name."""
    if path.parent.name == "cameras" and path.suffix == ".txt":
        return path.parents[1] / "frames" / path.stem
    return path if path.parent.name == "frames" else None


def _frame(source: Path, line_number: int, row: list[str], image: Path | None) -> Frame:
    where = f"{source}, frame {row[0]}"
    with parsing(where, "a camera"), on_line(line_number):
        if len(row) != _COLUMNS:
            raise ValueError(f"it has {len(row)} numbers, not {_COLUMNS}")
        fx, fy, cx, cy, _, _, *numbers = map(number, row[1:])

    def lens(size: Size) -> Lens:
        with parsing(where, "a camera"):
            return Lens((1, 1), fx, fy, cx, cy).resized(size)

    w2c = np.reshape(numbers, (3, 4))
    return Frame(row[0], image, opengl_from_opencv_w2c(w2c[:, :3], w2c[:, 3]), lens)
