"""Depth maps and label images. They may be of another size than their photograph, and are never interpolated."""

import csv
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from radnerf_ns.common.captures.files import parsing, read_array
from radnerf_ns.common.captures.images import opened
from radnerf_ns.common.captures.lens import Size, same_shape
from radnerf_ns.common.captures.limits import check_pixels
from radnerf_ns.common.captures.values import numbered_lines, on_line, whole_number
from radnerf_ns.common.errors import InputError

ANNOTATION_SUFFIXES = (".png", ".npy", ".pgm", ".tif", ".tiff")
LABEL_COUNT = 2**16
UNLABELLED = -1
SCANNET_TABLE = "scannetv2-labels.combined.tsv"
SCANNET_CLASSES = {
    **dict(enumerate(("wall", "floor", "cabinet", "bed", "chair", "sofa", "table", "door", "window"), 1)),
    **{10: "bookshelf", 11: "picture", 12: "counter", 14: "desk", 16: "curtain", 24: "refrigerator"},
    **{28: "shower curtain", 33: "toilet", 34: "sink", 36: "bathtub", 39: "other furniture"},
}
"""The benchmark's classes, by their `nyu40id`."""
_UNIT_MISMATCH = 50
"""Depth maps this many times off what the photographs show are in another unit."""
_OTHER_SENSOR = 0.01
"""Slack in the aspect ratio: ScanNet's colour and depth are 0.4% apart before any rounding."""


@dataclass(frozen=True)
class Legend:
    """What the values in a capture's depth maps and label images mean."""

    classes: tuple[str, ...] = ()
    """A label is an index into these, unless `scannet_scene` is set."""
    ignore: int | None = None
    """The label of pixels that have none. By default 255 and 65535, unless there are so many classes."""
    scannet_scene: Path | None = None
    """Labels are ids in ScanNet's table, which is in this folder or above it."""
    depth_unit: float | None = None
    """The length, in the poses' unit, of a stored 1. By default 0.001 for integers and 1 for floats."""
    depth_field: float = 1.0
    """The fraction of a photograph's width and height, about its centre, that its depth map covers."""
    readers: Mapping[Path, Callable[[Size], np.ndarray]] = field(default_factory=dict)
    """For labels that the layout does not list: what reads each view's, by its `labels`."""


def read_depth(path: Path, size: Size, legend: Legend) -> np.ndarray:
    """float32 z-depth [height, width] in the poses' unit, and NaN in the holes."""
    left, top = (round(side * (1 - legend.depth_field) / 2) for side in size)
    values = _values(path, (size[0] - 2 * left, size[1] - 2 * top), "depth")
    values = np.pad(values, ((top, top), (left, left)))
    if values.dtype.itemsize == 1:
        raise InputError(f"{path}: has 8 bits a pixel, so it only pictures the depth. Use a 16-bit PNG or a .npy file.")
    depth = values.astype(np.float32) * np.float32(legend.depth_unit or (1 if values.dtype.kind == "f" else 1e-3))
    is_saturated = values.dtype.kind != "f" and values == 2**16 - 1
    return np.where(np.isfinite(depth) & (depth > 0) & ~np.asarray(is_saturated), depth, np.float32(np.nan))


def check_depth_unit(path: Path, depth: np.ndarray, *, typical: float) -> None:
    """Refuses a depth map that is far off the `typical` depth which the photographs show."""
    known = depth[np.isfinite(depth)]
    ratio = float(np.median(known[::7])) / typical if known.size else 1
    if not 1 / _UNIT_MISMATCH < ratio < _UNIT_MISMATCH:
        raise InputError(
            f"{path}: its depths are {ratio:.2g} times what the poses imply, so the units differ. Integers count "
            'as thousandths of the poses\' unit and floats as that unit: set "depth_unit_scale_factor".'
        )


def read_labels(path: Path, size: Size, legend: Legend) -> np.ndarray:
    """Indices [height, width] into the legend's classes, or UNLABELLED. `path` is a view's `labels`."""
    if path in legend.readers:
        return legend.readers[path](size)
    values = _values(path, size, "labels")
    if values.dtype.kind == "f":
        values = np.where(np.isfinite(values), values, UNLABELLED)
    if legend.scannet_scene:
        return _scannet_classes(_scannet_table(legend.scannet_scene))[values.astype(np.int64).clip(0, LABEL_COUNT)]
    remedy = 'List them all under "classes" in transforms.json, or give that value as "ignore_label".'
    return class_indices(path, values, legend, remedy)


def class_indices(path: Path, values: np.ndarray, legend: Legend, remedy: str) -> np.ndarray:
    """The values of a file, with UNLABELLED for those to ignore. Refuses any other that has no class."""
    labels = values.astype(np.int64)
    count = len(legend.classes)
    ignore = [label for label in (255, 65535) if label >= count] if legend.ignore is None else [legend.ignore]
    ignored = np.isin(values, [UNLABELLED, *ignore])
    if (unknown := values[~ignored & ((labels < 0) | (labels >= count) | (labels != values))]).size:
        raise InputError(f"{path}: has the label {unknown[0]}, but the capture names {count} classes. {remedy}")
    return np.where(ignored, UNLABELLED, labels)


def class_names(classes: Any) -> tuple[str, ...]:
    """By label, from JSON: a list of names, or a map between labels and names. Empty for a label without one."""
    if isinstance(classes, dict):  # names by label, or labels by name
        by_label = all(key.removeprefix("-").isdigit() for key in classes)
        names = (
            {int(key): name for key, name in classes.items()}
            if by_label
            else {whole_number(v, "classes"): k for k, v in classes.items()}
        )
        if (count := max(names, default=-1) + 1) > LABEL_COUNT:
            raise ValueError(f"classes has the label {count - 1}, and the greatest is {LABEL_COUNT - 1}")
        classes = [names.get(label) for label in range(count)]
    if not isinstance(classes, list) or any(isinstance(name, dict | list) for name in classes):
        raise ValueError("classes must be a list of names")
    return tuple("" if name is None else str(name) for name in classes)


def resize_nearest(values: np.ndarray, size: Size) -> np.ndarray:
    """[height, width, ...]: each pixel takes the value under its centre."""
    return values[under_centres(size[1], values.shape[0])[:, None], under_centres(size[0], values.shape[1])]


def under_centres(new: int, old: int) -> np.ndarray:
    """[new]: which of a side's `old` pixels lies under the centre of each of its `new` ones."""
    return (2 * np.arange(new) + 1) * old // (2 * new)


def check_same_field(path: Path, own: Size, size: Size) -> None:
    """Refuses depth or labels whose `own` size has another shape than their photograph's."""
    if not same_shape(own, size, _OTHER_SENSOR):
        raise InputError(
            f"{path}: is {own[0]}x{own[1]}, another aspect ratio than its photograph's {size[0]}x{size[1]}. "
            "It must cover the same field."
        )


def _values(path: Path, size: Size, what: str) -> np.ndarray:
    """The stored numbers. Those of a palette image are its indices."""
    if path.suffix.lower() == ".npy":
        with parsing(path, f"an array of {what}"):
            values = np.asarray(read_array(path)).squeeze()
        check_pixels(path, values.size)
    else:
        values = image_values(path, what)
    if values.ndim == 3 and values.shape[2] in (3, 4) and (values[..., :3] == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim != 2 or not values.size or values.dtype.kind not in "biuf":
        raise InputError(f"{path}: must hold one number for each pixel, and not colours. Save {what} as grey values.")
    check_same_field(path, (values.shape[1], values.shape[0]), size)
    return resize_nearest(values, size)


def image_values(path: Path, what: str) -> np.ndarray:
    """[height, width], or with a last axis of channels."""
    with opened(path) as image:
        if image.format in ("JPEG", "MPO"):
            raise InputError(f"{path}: JPEG changes the values of {what}. Save the original as a PNG.")
        values = np.asarray(image)
        if values.ndim == 2:
            return values
        # Of several channels, Pillow keeps only the top 8 bits.
        return np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED))


def _scannet_table(scene: Path) -> Path:
    for folder in (scene, *scene.parents[:3]):
        if (table := folder / SCANNET_TABLE).is_file():
            return table
    raise InputError(f"{scene}: its labels need ScanNet's {SCANNET_TABLE}. Put that file beside the scenes.")


@lru_cache(maxsize=8)
def _scannet_classes(table: Path) -> np.ndarray:
    """The class of each id. The last entry stands for ids that no PNG can hold."""
    indices = {nyu40: index for index, nyu40 in enumerate(SCANNET_CLASSES)}
    classes = np.full(LABEL_COUNT + 1, UNLABELLED)
    with parsing(table, "a tab-separated table with the columns id and nyu40id"):
        lines = list(numbered_lines(table))
        header, *rows = csv.reader([line.lower() for _, line in lines] or [""], delimiter="\t")
        for (line_number, _), cells in zip(lines[1:], rows, strict=False):
            with on_line(line_number):
                row = dict(zip_longest(map(str.strip, header), cells, fillvalue=""))
                if row["id"].strip():
                    classes[whole_number(row["id"])] = indices.get(whole_number(row["nyu40id"] or 0), UNLABELLED)
        if classes.max() == UNLABELLED:
            raise ValueError("it lists none of the 20 classes")
    return classes
