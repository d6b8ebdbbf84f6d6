"""`transforms.json`, as nerfstudio and instant-ngp write it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from radnerf_ns.common.captures.files import first_existing, parsing, read_json
from radnerf_ns.common.captures.layouts.spaces import SPACES_FILE
from radnerf_ns.common.captures.layouts.transforms_annotations import Entry, with_annotations
from radnerf_ns.common.captures.lens import (
    DISTORTION_TERMS,
    Lens,
    LensError,
    Size,
    calibrated_size,
    distortion_of_model,
)
from radnerf_ns.common.captures.limits import check_view_count
from radnerf_ns.common.captures.locate import locate_images
from radnerf_ns.common.captures.names import a_few, as_path, match_names
from radnerf_ns.common.captures.points import Points, ply_points
from radnerf_ns.common.captures.poses import as_pose
from radnerf_ns.common.captures.records import Frame, Listing, Role
from radnerf_ns.common.errors import InputError

BLENDER_FILES = ("transforms_train.json", "transforms_test.json", "transforms_val.json")


def read(path: Path) -> Listing | None:
    """Lists a folder's `transforms.json`, or a JSON file of any name."""
    source = path if path.suffix.lower() == ".json" else path / "transforms.json"
    if not source.is_file() or source.name in (*BLENDER_FILES, SPACES_FILE):
        return None
    (entries,), (frames,) = read_frames([source])
    return with_annotations(Listing(source, frames, points=listed_points(source, entries)), entries)


def listed_points(source: Path, entries: Sequence[Entry]) -> Points | None:
    """nerfstudio writes them in the frame of the matrices: `applied_transform` has been applied to both."""
    if not entries or "ply_file_path" not in entries[0]:
        return None
    listed = as_path(str(entries[0]["ply_file_path"]))
    return ply_points(first_existing(source.parent, str(listed)) or source.parent / listed.name)


def read_frames(sources: Sequence[Path]) -> tuple[list[list[Entry]], list[list[Frame]]]:
    """The entries and the frames of each of these files, which lie in one folder."""
    entries = [_entries(source) for source in sources]
    root, everything = sources[0].parent, [entry for group in entries for entry in group]
    images = iter(locate_images(root, [entry["file_path"] for entry in everything]))
    mask_paths = [str(entry["mask_path"]) for entry in everything if entry.get("mask_path")]
    masks = dict(zip(mask_paths, locate_images(root, mask_paths, renamed=False), strict=True))
    return entries, [
        _with_listed_split([_frame(source, entry, next(images), masks) for entry in group], group, source)
        for source, group in zip(sources, entries, strict=True)
    ]


def _entries(source: Path) -> list[Entry]:
    with parsing(source, "JSON with a list of frames"):
        top = read_json(source)
        check_view_count(source, len(top["frames"]))
        entries = [{**top, **frame, "file_path": str(frame["file_path"])} for frame in top["frames"]]
        return [{key: value for key, value in entry.items() if value is not None} for entry in entries]


def _frame(source: Path, entry: Entry, image: Path | None, masks: Mapping[str, Path | None]) -> Frame:
    listed, mask_path = entry["file_path"], str(entry.get("mask_path", ""))
    if image and mask_path and not masks[mask_path]:
        raise InputError(f"{source}: the mask {mask_path} is absent. Restore it, or remove that mask_path.")

    def lens(size: Size | None) -> Lens:
        with parsing(f"{source}, frame {listed}", "a camera"):
            return _lens(entry, size)

    with parsing(f"{source}, frame {listed}", "a pose"):
        c2w = as_pose(entry.get("transform_matrix", np.full(12, np.nan)))
    return Frame(listed, image, c2w, lens(None) if "w" in entry and "h" in entry else lens, masks.get(mask_path))


def _lens(entry: Entry, image: Size | None) -> Lens:
    """The calibration. `image` is the image's size if the file states none."""
    if image is None:
        size = round(float(entry["w"])), round(float(entry["h"]))
    elif "cx" in entry and "cy" in entry:
        size = calibrated_size(image, float(entry["cx"]), float(entry["cy"]))
    else:
        size = image
    terms = {name: float(entry.get(name, 0)) for name in (*DISTORTION_TERMS, "k5", "k6")}
    distortion, projection = distortion_of_model(_model(entry), terms | _listed_terms(entry))
    if projection == "equirectangular":  # the image spans the sphere, whatever focal length is written
        return Lens(size, size[0] / 2, size[1], size[0] / 2, size[1] / 2, projection=projection)
    focals = [focal for axis, side in zip("xy", size, strict=True) if (focal := _focal(entry, axis, side)) is not None]
    if not focals:
        raise LensError("there is no focal length. Give fl_x in pixels, or camera_angle_x in radians.")
    cx, cy = float(entry.get("cx", size[0] / 2)), float(entry.get("cy", size[1] / 2))
    return Lens(size, focals[0], focals[-1], cx, cy, distortion, projection)


def _model(entry: Entry) -> str:
    """nerfstudio names the camera model, and instant-ngp sets flags."""
    if entry.get("latlong"):
        return "EQUIRECTANGULAR"
    return "OPENCV_FISHEYE" if entry.get("is_fisheye") else str(entry.get("camera_model", "OPENCV")).upper()


def _listed_terms(entry: Entry) -> dict[str, float]:
    values = entry.get("distortion_params", ())
    return {DISTORTION_TERMS[i] if i < 6 else f"distortion_params[{i}]": float(v) for i, v in enumerate(values)}


def _focal(entry: Entry, axis: str, side: int) -> float | None:
    if f"fl_{axis}" in entry:
        return float(entry[f"fl_{axis}"])
    if f"camera_angle_{axis}" not in entry:
        return None
    angle = float(entry[f"camera_angle_{axis}"])
    if not 0 < angle < math.pi:
        raise LensError(f"camera_angle_{axis} is {angle:g}. Give it in radians, between 0 and pi.")
    return side / 2 / math.tan(angle / 2)


def _with_listed_split(frames: list[Frame], entries: list[Entry], source: Path) -> list[Frame]:
    """Applies nerfstudio's `train_filenames`, `val_filenames` and `test_filenames`."""

    def listed(split: str) -> set[int]:
        names = [str(name) for name in entries[0].get(f"{split}_filenames", ())] if entries else []
        if not names:
            return set()
        matches = match_names(names, [frame.listed for frame in frames])
        if not any(matches.values()):
            raise InputError(f"{source}: {split}_filenames names no frame ({a_few(names)}). Use the frames' file_path.")
        return {index for indices in matches.values() for index in indices}

    everything = set(range(len(frames)))
    train = listed("train") or everything
    test = listed("test") or listed("val") or everything - train
    roles: dict[int, Role] = {**dict.fromkeys(train, "train"), **dict.fromkeys(test, "test")}
    return [replace(frame, role=roles.get(i, "unused")) for i, frame in enumerate(frames)]
