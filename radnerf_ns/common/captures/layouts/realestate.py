"""RealEstate10K: the scene ID has the files `cameras/ID.txt` and `frames/ID/TIMESTAMP.*`."""

from pathlib import Path

import numpy as np

from radnerf_ns.common.captures.files import parsing, read_text
from radnerf_ns.common.captures.lens import Lens, Size
from radnerf_ns.common.captures.limits import check_view_count
from radnerf_ns.common.captures.locate import files_in
from radnerf_ns.common.captures.poses import opengl_from_opencv_w2c
from radnerf_ns.common.captures.records import Frame, Listing

_COLUMNS = 19  # timestamp; fx, fy, cx, cy as fractions of the size; two unused; a 3x4 world-to-camera matrix


def read(path: Path) -> Listing | None:
    """Lists the scene that is named by its folder of frames or by its file of cameras."""
    if path.parent.name == "cameras" and path.suffix == ".txt":
        source, folder = path, path.parents[1] / "frames" / path.stem
    elif path.parent.name == "frames":
        source, folder = path.parents[1] / "cameras" / f"{path.name}.txt", path
    else:
        return None
    if not source.is_file():
        return None
    with parsing(source, "a video's address, then a line for each frame"):
        rows = [row for line in read_text(source).splitlines() if (row := line.split())]
    if rows and len(rows[0]) != _COLUMNS:
        del rows[0]
    check_view_count(source, len(rows))
    # No other folder is searched: other videos have the same timestamps.
    images = files_in(folder, [row[0] for row in rows])
    return Listing(source, [_frame(source, row, images.get(row[0])) for row in rows])


def _frame(source: Path, row: list[str], image: Path | None) -> Frame:
    where = f"{source}, frame {row[0]}"
    with parsing(where, "a camera"):
        if len(row) != _COLUMNS:
            raise ValueError(f"it has {len(row)} numbers, not {_COLUMNS}")
        fx, fy, cx, cy, _, _, *numbers = map(float, row[1:])

    def lens(size: Size) -> Lens:
        with parsing(where, "a camera"):
            return Lens((1, 1), fx, fy, cx, cy).resized(size)

    w2c = np.reshape(numbers, (3, 4))
    return Frame(row[0], image, opengl_from_opencv_w2c(w2c[:, :3], w2c[:, 3]), lens)
