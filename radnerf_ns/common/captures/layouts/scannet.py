"""ScanNet as its exporter writes it, and as Rad-NeRF's authors renamed it: a text file for each pose."""

from functools import partial
from pathlib import Path

import numpy as np

from radnerf_ns.common.captures.annotations import SCANNET_CLASSES, Legend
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
    depths, labels = (_numbered(path / folder, files) for folder in ("depth", "label-filt"))
    frames = [
        Frame(file.name, image, _c2w(file), lens, depth=depth, labels=label)
        for file, image, depth, label in zip(files, images, depths, labels, strict=True)
    ]
    return Listing(poses, frames, legend=Legend(tuple(SCANNET_CLASSES.values()), scannet_scene=path))


def _numbered(folder: Path, poses: list[Path]) -> list[Path | None]:
    """The file in a folder that goes with each pose."""
    found = {natural_key(file.stem): file for file in list_files(folder, (".png", ".npy"))}
    return [found.get(natural_key(pose.stem)) for pose in poses]


def _lens(source: Path, matrix: np.ndarray, image: Size) -> Lens:
    fx, fy, cx, cy = matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()
    with parsing(source, "a camera matrix"):
        return Lens(calibrated_size(image, cx, cy, _SENSOR_SIZES), fx, fy, cx, cy)


def _c2w(file: Path) -> np.ndarray:
    with parsing(file, "a 4x4 pose"):
        return opengl_from_opencv(as_pose(_numbers(file)))


def _numbers(file: Path) -> np.ndarray:
    return np.array(read_text(file).split(), dtype=np.float64)
