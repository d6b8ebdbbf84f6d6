"""NSVF, which also holds masked Tanks and Temples and Google Scanned Objects: `rgb`, `pose` and intrinsics."""

import math
import re
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from radnerf_ns.common.captures.files import first_existing, list_photographs, parsing
from radnerf_ns.common.captures.layouts.matrix_files import companions, pose_files, read_c2w, read_lens, read_numbers
from radnerf_ns.common.captures.lens import Lens, Size, calibrated_size
from radnerf_ns.common.captures.locate import locate_images
from radnerf_ns.common.captures.names import natural_key
from radnerf_ns.common.captures.records import Frame, Listing, Role


def read(path: Path) -> Listing | None:
    """Lists a frame for each pose file."""
    is_scannet = (path / "intrinsic").exists()
    if is_scannet or not first_existing(path, "rgb", "intrinsics", "bbox.txt"):
        return None
    listing = read_folders(path)
    return listing and replace(listing, frames=_with_prefix_split(listing.frames))


def read_folders(root: Path) -> Listing | None:
    """The frames of `rgb` and `pose`, with no split."""
    if not (poses := pose_files(root / "pose")):
        return None
    if (folder := root / "intrinsics").is_dir():
        own = companions(folder, (".txt",), poses)
        lenses = [partial(read_lens, file or folder / pose.name) for file, pose in zip(own, poses, strict=True)]
    else:
        lenses = [partial(cache(_shared_lens), root / "intrinsics.txt")] * len(poses)
    images, notes = _images(root, poses)
    frames = [
        Frame(pose.name, image, read_c2w(pose), lens) for pose, image, lens in zip(poses, images, lenses, strict=True)
    ]
    return Listing(root / "pose", frames, notes)


def _images(root: Path, poses: list[Path]) -> tuple[list[Path | None], tuple[str, ...]]:
    """By name. The authors' loaders go by order, so there are copies whose names differ."""
    images = locate_images(root, [f"rgb/{pose.stem}" for pose in poses])
    if any(images) or len(others := list_photographs(root / "rgb")) != len(poses):
        return images, ()
    others.sort(key=lambda image: natural_key(image.name))
    return [*others], (f"No pose in {root.name}/pose has an image's name, so they go with the images by order.",)


def _shared_lens(file: Path, image: Size) -> Lens:
    """From a camera matrix, which starts `f 0 cx`, or from a line `f cx cy` or `f` and whatever follows it."""
    with parsing(file, "a camera matrix, or a line that starts with the focal length"):
        numbers = read_numbers(file).tolist()
        if len(numbers) == 2:
            raise ValueError("it has 2 numbers, and must start with f, or with f cx cy")
        focal, cx, cy = [*numbers, 0, 0][:3]
        is_by_columns = len(numbers) in (9, 16) and cx == cy == 0 and numbers[math.isqrt(len(numbers)) + 1] > 0
        if abs(cx) < 0.01 * abs(cy) or is_by_columns:
            return read_lens(file, image)
        if not cx:
            return Lens(image, focal, focal, image[0] / 2, image[1] / 2)
        states_size = numbers[3:][-2:] == [image[1], image[0]]  # the last line is the height and the width
        return Lens(image if states_size else calibrated_size(image, cx, cy), focal, focal, cx, cy)


def _with_prefix_split(frames: list[Frame]) -> list[Frame]:
    """`0_` trains, and the highest other prefix tests. Google Scanned Objects has no prefixes."""
    if not all(re.match(r"[012]_", frame.listed) for frame in frames):
        return frames
    prefixes = {frame.listed[0] for frame in frames}
    roles: dict[str, Role] = {max(prefixes): "test", min(prefixes): "train"}
    return [replace(frame, role=roles.get(frame.listed[0], "unused")) for frame in frames]
