"""A small text file for each pose and each camera matrix, as in ScanNet, NSVF and NeRF++. Axes are OpenCV's."""

from pathlib import Path

import numpy as np

from radnerf_ns.common.captures.files import list_files, parsing, read_text
from radnerf_ns.common.captures.lens import Lens, Size, calibrated_size
from radnerf_ns.common.captures.limits import check_view_count
from radnerf_ns.common.captures.names import natural_key
from radnerf_ns.common.captures.poses import as_pose, opengl_from_opencv


def pose_files(folder: Path) -> list[Path]:
    """A folder's numbered text files, in natural order."""
    files = [file for file in list_files(folder, (".txt",)) if file.stem[-1].isdigit()]
    check_view_count(folder, len(files))
    return sorted(files, key=lambda file: natural_key(file.name))


def companions(folder: Path, suffixes: tuple[str, ...], poses: list[Path]) -> list[Path | None]:
    """The file in a folder that has each pose's name."""
    found = {natural_key(file.stem): file for file in list_files(folder, suffixes)}
    return [found.get(natural_key(pose.stem)) for pose in poses]


def read_numbers(file: Path) -> np.ndarray:
    """All of a file's numbers, whatever its lines."""
    return np.array(read_text(file).split(), dtype=np.float64)


def read_c2w(file: Path) -> np.ndarray:
    """[3, 4] with OpenGL axes."""
    with parsing(file, "a 4x4 pose"):
        return opengl_from_opencv(as_pose(read_numbers(file)))


def read_lens(file: Path, image: Size, usual: tuple[Size, ...] = ()) -> Lens:
    """From a camera matrix, which may be for another size than the image's, such as one of the `usual` ones."""
    with parsing(file, "a 3x3 or 4x4 camera matrix"):
        numbers = read_numbers(file)
        if numbers.size not in (9, 16):
            raise ValueError(f"it has {numbers.size} numbers")
        matrix = numbers.reshape(3 if numbers.size == 9 else 4, -1)
        fx, fy, cx, cy = matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()
        return Lens(calibrated_size(image, cx, cy, usual), fx, fy, cx, cy)
