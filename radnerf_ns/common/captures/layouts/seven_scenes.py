"""7-Scenes: `frame-N.color.png`, `frame-N.depth.png` and `frame-N.pose.txt`, in a folder for each sequence.

3DMatch, 12-Scenes and 3RScan name their frames alike, and add a file of intrinsics.
"""

import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

from radnerf_ns.common.captures.annotations import Legend
from radnerf_ns.common.captures.files import first_existing, list_files, parsing, visible
from radnerf_ns.common.captures.layouts.matrix_files import lens_of_matrix, read_c2w, read_lens
from radnerf_ns.common.captures.lens import Lens, Size, same_shape
from radnerf_ns.common.captures.limits import check_view_count
from radnerf_ns.common.captures.locate import files_in
from radnerf_ns.common.captures.records import Frame, Listing, Role
from radnerf_ns.common.captures.values import number, numbered_rows, on_line, quoted
from radnerf_ns.common.errors import InputError

_POSE_SUFFIX = ".pose.txt"
_SEQUENCE = re.compile(r"(?:seq-?|sequence)([0-9]+)", re.IGNORECASE)
_MATRIX_FILE = "camera-intrinsics.txt"
_INFO_FILES = ("info.txt", "_info.txt")
_INFO_KEY = "m_calibrationColorIntrinsic"
_KINECT_COLOUR = Lens((640, 480), 525, 525, 320, 240)
_KINECT_DEPTH_FOCAL = 585
_ASSUMED = (
    f"7-Scenes has no calibration, so a Kinect's is assumed: a focal length of {_KINECT_COLOUR.fx} at 640x480, and "
    f"{_KINECT_DEPTH_FOCAL} for depth. A matrix in {_MATRIX_FILE} replaces both."
)


def read(path: Path) -> Listing | None:
    """Lists a frame for each pose file of a sequence, or of all a scene's sequences."""
    folders = [path, *(folder for folder in visible(path) if _SEQUENCE.fullmatch(folder.name))]
    if first_existing(path, *_INFO_FILES):
        folders.append(path / "data")
    poses = {folder: files for folder in folders if (files := list_files(folder, (_POSE_SUFFIX,)))}
    if not poses:
        return None
    check_view_count(path, sum(map(len, poses.values())))
    roles, stated = _roles(path, list(poses)), {folder: _stated_lens(folder) for folder in poses}
    frames = [
        frame
        for folder, files in poses.items()
        for frame in _frames(files, path, stated[folder] or partial(_kinect_lens, folder), roles.get(folder, "train"))
    ]
    if all(stated.values()):
        return Listing(path, frames)
    return Listing(path, frames, (_ASSUMED,), legend=Legend(depth_field=_KINECT_COLOUR.fx / _KINECT_DEPTH_FOCAL))


def _frames(poses: list[Path], root: Path, lens: Callable[[Size], Lens], role: Role) -> list[Frame]:
    folder, stems = poses[0].parent, [file.name[: -len(_POSE_SUFFIX)] for file in poses]
    files = files_in(folder, [f"{stem}.{kind}" for stem in stems for kind in ("color.png", "depth.png")])
    return [
        Frame(
            (folder / f"{stem}.color").relative_to(root).as_posix(),
            files.get(f"{stem}.color.png"),
            read_c2w(pose),
            lens,
            role=role,
            depth=files.get(f"{stem}.depth.png"),
        )
        for pose, stem in zip(poses, stems, strict=True)
    ]


def _stated_lens(sequence: Path) -> Callable[[Size], Lens] | None:
    for folder in (sequence, sequence.parent):
        if file := first_existing(folder, _MATRIX_FILE):
            return cache(partial(read_lens, file))
        if (file := first_existing(folder, *_INFO_FILES)) and (lens := _lens_in_info(file)):
            return lens
    return None


def _lens_in_info(file: Path) -> Callable[[Size], Lens] | None:
    with parsing(file, "a sensor's description"):
        for line_number, (key, *words) in numbered_rows(file):
            if key == _INFO_KEY:
                with on_line(line_number):
                    return cache(partial(lens_of_matrix, file, np.array([number(word) for word in words[1:]])))
    return None


def _kinect_lens(folder: Path, image: Size) -> Lens:
    if not same_shape(image, _KINECT_COLOUR.size) or image[0] > _KINECT_COLOUR.size[0]:
        raise InputError(
            f"{folder}: has no calibration, and its images of {image[0]}x{image[1]} are not 7-Scenes' 640x480. "
            f"Put their 3x3 camera matrix in {_MATRIX_FILE}."
        )
    return _KINECT_COLOUR


def _roles(root: Path, folders: list[Path]) -> dict[Path, Role]:
    """Empty unless sequences of both splits are there: each is a download of its own."""
    sequences = {folder: int(match[1]) for folder in folders if (match := _SEQUENCE.fullmatch(folder.name))}
    test = _listed_sequences(root / "TestSplit.txt")
    train = _listed_sequences(root / "TrainSplit.txt") or set(sequences.values())
    by_number: dict[int, Role] = {**dict.fromkeys(train, "train"), **dict.fromkeys(test, "test")}
    roles = {folder: by_number.get(sequence, "unused") for folder, sequence in sequences.items()}
    return roles if {"train", "test"} <= set(roles.values()) else {}


def _listed_sequences(file: Path) -> set[int]:
    sequences = set()
    with parsing(file, "a list of sequences"):
        for line_number, row in numbered_rows(file) if file.is_file() else ():
            if not (match := _SEQUENCE.fullmatch(name := " ".join(row))):
                raise ValueError(f"line {line_number}: {quoted(name)} is no name such as sequence1")
            sequences.add(int(match[1]))
    return sequences
