"""ScanNet as its exporter writes it, and as Rad-NeRF's authors renamed it: a text file for each pose."""

from functools import partial
from pathlib import Path

import numpy as np

from radnerf_ns.common.captures.files import first_existing, list_files, parsing, read_text
from radnerf_ns.common.captures.lens import Lens, Size, calibrated_size
from radnerf_ns.common.captures.locate import locate_images
from radnerf_ns.common.captures.names import natural_key
from radnerf_ns.common.captures.poses import as_pose, opengl_from_opencv
from radnerf_ns.common.captures.records import Frame, Listing

_SENSOR_SIZES = ((1296, 968), (640, 480))
_INTRINSICS = "intrinsic/intrinsic_color.txt"


def read(path: Path) -> Listing | None:
    """Lists a frame for each pose file."""
    poses, photographs = first_existing(path, "pose", "poses"), first_existing(path, "color", "images")
    # Other layouts have a pose folder too, with other conventions.
    if poses is None or not (photographs or (path / _INTRINSICS).exists()):
        return None
    intrinsics = first_existing(path, _INTRINSICS, "intrinsics.txt") or path / _INTRINSICS
    with parsing(intrinsics, "a 3x3 or 4x4 camera matrix"):
        numbers = _numbers(intrinsics)
        matrix = numbers.reshape((3, 3) if numbers.size == 9 else (4, 4))
    files = [file for file in list_files(poses, (".txt",)) if file.stem[-1].isdigit()]
    files.sort(key=lambda file: natural_key(file.name))
    images = locate_images(path, [f"{photographs.name if photographs else 'color'}/{file.stem}" for file in files])
    lens = partial(_lens, intrinsics, matrix)
    return Listing(
        poses, [Frame(file.name, image, _c2w(file), lens) for file, image in zip(files, images, strict=True)]
    )


def _lens(source: Path, matrix: np.ndarray, image: Size) -> Lens:
    fx, fy, cx, cy = matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()
    with parsing(source, "a camera matrix"):
        return Lens(calibrated_size(image, cx, cy, _SENSOR_SIZES), fx, fy, cx, cy)


def _c2w(file: Path) -> np.ndarray:
    with parsing(file, "a 4x4 pose"):
        return opengl_from_opencv(as_pose(_numbers(file)))


def _numbers(file: Path) -> np.ndarray:
    return np.array(read_text(file).split(), dtype=np.float64)
