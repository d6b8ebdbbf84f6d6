"""A small text file for each pose and each camera matrix, as in ScanNet, NSVF and NeRF++. Axes are OpenCV's."""

from pathlib import Path
from statistics import mode

import numpy as np

from radnerf_ns.common.captures.files import list_files, parsing
from radnerf_ns.common.captures.lens import Lens, Size, calibrated_size, intrinsics_of_matrix
from radnerf_ns.common.captures.limits import check_view_count
from radnerf_ns.common.captures.names import natural_key
from radnerf_ns.common.captures.poses import as_pose, opengl_from_opencv
from radnerf_ns.common.captures.values import number, numbered_rows, on_line

_CAMERA_MATRIX = "a 3x3 or 4x4 camera matrix"


def pose_files(folder: Path) -> list[Path]:
    """A folder's numbered text files, in natural order."""
    files = [file for file in list_files(folder, (".txt",)) if file.stem[-1].isdigit()]
    check_view_count(folder, len(files))
    return sorted(files, key=lambda file: natural_key(file.name))


def companions(folder: Path, suffixes: tuple[str, ...], poses: list[Path]) -> list[Path | None]:
    """The file in a folder that has each pose's name."""
    found = {natural_key(file.stem): file for file in list_files(folder, suffixes)}
    return [found.get(natural_key(pose.stem)) for pose in poses]


def read_numbers(file: Path, counts: tuple[int, ...] = ()) -> np.ndarray:
    """All of a file's numbers, whatever its lines. There must be one of these `counts` of them."""
    rows = {}
    for line_number, words in numbered_rows(file):
        with on_line(line_number):
            rows[line_number] = list(map(number, words))
    if not rows:
        raise ValueError("it is empty")
    numbers = np.concatenate(list(rows.values()))
    if counts and numbers.size not in counts:
        usual = mode(map(len, rows.values()))
        odd = next((line_number for line_number, row in rows.items() if len(row) != usual), None)
        where = f"line {odd} has {len(rows[odd])} numbers, and in all" if odd else f"it ends on line {max(rows)}, and"
        raise ValueError(f"{where} there are {numbers.size} numbers, not {' or '.join(map(str, counts))}")
    return numbers


def read_c2w(file: Path) -> np.ndarray:
    """[3, 4] with OpenGL axes."""
    with parsing(file, "a 4x4 pose"):
        return opengl_from_opencv(as_pose(read_numbers(file, (12, 16))))


def read_lens(file: Path, image: Size, usual: tuple[Size, ...] = ()) -> Lens:
    """From a camera matrix, which may be for another size than the image's, such as one of the `usual` ones."""
    with parsing(file, _CAMERA_MATRIX):
        return lens_of_matrix(file, read_numbers(file, (9, 16)), image, usual)


def lens_of_matrix(file: Path, numbers: np.ndarray, image: Size, usual: tuple[Size, ...] = ()) -> Lens:
    """As `read_lens`, from numbers that were read from `file`."""
    with parsing(file, _CAMERA_MATRIX):
        fx, fy, cx, cy = intrinsics_of_matrix(numbers)
        return Lens(calibrated_size(image, cx, cy, usual), fx, fy, cx, cy)
