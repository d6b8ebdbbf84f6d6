"""NeRF++'s Tanks and Temples: NSVF's folders, once for each split."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from radnerf_ns.common.captures.files import visible
from radnerf_ns.common.captures.layouts.nsvf import read_folders
from radnerf_ns.common.captures.records import Listing

_TEST_FOLDERS = ("test", "validation", "val")
_OWN_FOLDERS = ("train", *_TEST_FOLDERS, "camera_path")


def read(path: Path, is_capture: Callable[[Path], bool]) -> Listing | None:
    """Lists the training folder and the test folder. A validation folder serves only if there is no test folder."""
    if not (path / "train/intrinsics").is_dir() or (path / "train/bbox.txt").exists():
        return None
    # A split has the files of an NSVF scene, so only other scenes beside it tell that `train` is a scene's name.
    if any(is_capture(other) for other in visible(path) if other.is_dir() and other.name not in _OWN_FOLDERS):
        return None
    if (train := read_folders(path / "train")) is None:
        return None
    test = next(filter(None, (read_folders(path / name) for name in _TEST_FOLDERS)), Listing(path, []))
    frames = [replace(frame, listed=f"train/{frame.listed}") for frame in train.frames]
    frames += [replace(frame, listed=f"{test.source.parent.name}/{frame.listed}", role="test") for frame in test.frames]
    return Listing(train.source, frames, train.notes + test.notes)
