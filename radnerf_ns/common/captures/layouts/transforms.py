"""`transforms.json`, as nerfstudio and instant-ngp write it."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from radnerf_ns.common.captures.annotations import Legend
from radnerf_ns.common.captures.files import parsing, read_text
from radnerf_ns.common.captures.lens import (
    DISTORTION_TERMS,
    Lens,
    LensError,
    Size,
    calibrated_size,
    distortion_of_model,
)
from radnerf_ns.common.captures.locate import locate_images
from radnerf_ns.common.captures.names import a_few, match_names
from radnerf_ns.common.captures.poses import as_pose
from radnerf_ns.common.captures.records import Frame, Listing, Role
from radnerf_ns.common.errors import InputError

BLENDER_FILES = ("transforms_train.json", "transforms_test.json", "transforms_val.json")
_DEPTH_KEYS = ("depth_file_path", "depth_path")  # nerfstudio's and instant-ngp's

Entry = Mapping[str, Any]
"""A frame's keys, over those at the top of its file."""


def read(path: Path) -> Listing | None:
    """Lists a folder's `transforms.json`, or a JSON file of any name."""
    source = path if path.suffix.lower() == ".json" else path / "transforms.json"
    if not source.is_file() or source.name in BLENDER_FILES:
        return None
    (entries,), (frames,) = read_frames([source])
    depths, labels = (_annotations(source, entries, keys) for keys in (_DEPTH_KEYS, ("label_file_path",)))
    frames = [
        replace(frame, depth=depth, labels=label)
        for frame, (_, depth), (_, label) in zip(frames, depths, labels, strict=True)
    ]
    absent = [listed for listed, found in depths + labels if listed and not found]
    notes = (f"Left out {len(absent)} depth or label files that are listed but absent ({a_few(absent)})",) * bool(
        absent
    )
    return Listing(source, frames, notes, legend=_legend(source, entries[0] if entries else {}))


def _annotations(source: Path, entries: list[Entry], keys: tuple[str, ...]) -> list[tuple[str, Path | None]]:
    """Each frame's listed path under one of these keys, or "", and that file."""
    listed = [next((str(entry[key]) for key in keys if entry.get(key)), "") for entry in entries]
    wanted = [path for path in listed if path]
    found = dict(zip(wanted, locate_images(source.parent, wanted, renamed=False), strict=True))
    return [(path, found.get(path)) for path in listed]


def _legend(source: Path, entry: Entry) -> Legend:
    with parsing(source, "classes, ignore_label and depth_unit_scale_factor"):
        classes, ignore = entry.get("classes", ()), entry.get("ignore_label")
        if isinstance(classes, dict):  # names by label, or labels by name
            by_label = all(str(key).isdigit() for key in classes)
            names = {int(key if by_label else value): value if by_label else key for key, value in classes.items()}
            classes = [names.get(label, "") for label in range(min(max(names, default=-1) + 1, 2**16))]
        unit = entry.get("depth_unit_scale_factor", entry.get("integer_depth_scale"))
        return Legend(tuple(map(str, classes)), ignore if ignore is None else int(ignore), None, unit and float(unit))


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
        top = json.loads(read_text(source))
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
