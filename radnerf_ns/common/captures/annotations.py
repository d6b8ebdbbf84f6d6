"""Depth maps and label images. They may be of another size than their photograph, and are never interpolated."""

import csv
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from radnerf_ns.common.captures.files import parsing, read_text
from radnerf_ns.common.captures.images import opened
from radnerf_ns.common.captures.lens import Size, same_shape
from radnerf_ns.common.errors import InputError

UNLABELLED = -1
SCANNET_TABLE = "scannetv2-labels.combined.tsv"
SCANNET_CLASSES = {
    **dict(enumerate(("wall", "floor", "cabinet", "bed", "chair", "sofa", "table", "door", "window"), 1)),
    **{10: "bookshelf", 11: "picture", 12: "counter", 14: "desk", 16: "curtain", 24: "refrigerator"},
    **{28: "shower curtain", 33: "toilet", 34: "sink", 36: "bathtub", 39: "other furniture"},
}
"""The benchmark's classes, by their `nyu40id`."""


@dataclass(frozen=True)
class Legend:
    """What the values in a capture's depth maps and label images mean."""

    classes: tuple[str, ...] = ()
    """A label is an index into these, unless `scannet_scene` is set."""
    ignore: int | None = None
    """The label of pixels that have none. By default 255 or 65535, the greatest that the file can hold."""
    scannet_scene: Path | None = None
    """Labels are ids in ScanNet's table, which is in this folder or above it."""
    depth_unit: float | None = None
    """The length, in the poses' unit, of a stored 1. By default 0.001 for integers and 1 for floats."""


def read_depth(path: Path, size: Size, legend: Legend) -> np.ndarray:
    """float32 z-depth [height, width] in the poses' unit, and NaN in the holes."""
    values = _values(path, size, "depth")
    if values.dtype.itemsize == 1:
        raise InputError(f"{path}: has 8 bits a pixel, so it only pictures the depth. Use a 16-bit PNG or a .npy file.")
    depth = values.astype(np.float32) * np.float32(legend.depth_unit or (1 if values.dtype.kind == "f" else 1e-3))
    is_saturated = values.dtype.kind != "f" and values == 2**16 - 1
    return np.where(np.isfinite(depth) & (depth > 0) & ~np.asarray(is_saturated), depth, np.float32(np.nan))


def read_labels(path: Path, size: Size, legend: Legend) -> np.ndarray:
    """Indices [height, width] into the legend's classes, or UNLABELLED."""
    values = _values(path, size, "labels")
    labels = values.astype(np.int64)
    if legend.scannet_scene:
        classes = _scannet_classes(legend.scannet_scene)
        return classes[labels.clip(0, len(classes) - 1)]
    count = len(legend.classes)
    ignored = (
        labels == legend.ignore if legend.ignore is not None else np.isin(labels, (255, 65535)) & (labels >= count)
    )
    if (unknown := labels[~ignored & ((labels < 0) | (labels >= count) | (labels != values))]).size:
        raise InputError(
            f'{path}: has the label {unknown[0]}, but the capture names {count} classes. List them all under "classes" '
            'in transforms.json, or give that value as "ignore_label".'
        )
    return np.where(ignored, UNLABELLED, labels)


def resize_nearest(values: np.ndarray, size: Size) -> np.ndarray:
    """[height, width, ...]: each pixel takes the value under its centre."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new) for new, old in zip(size[::-1], values.shape, strict=False)
    )
    return values[rows[:, None], columns]


def _values(path: Path, size: Size, what: str) -> np.ndarray:
    """The stored numbers. Those of a palette image are its indices."""
    if path.suffix.lower() == ".npy":
        with parsing(path, f"an array of {what}"):
            values = np.load(path).squeeze()
    else:
        with opened(path) as image:
            if image.format == "JPEG":
                raise InputError(f"{path}: JPEG changes the values of {what}. Save the original as a PNG.")
            values = np.asarray(image.getchannel(0) if image.mode in ("LA", "PA") else image)
    if values.ndim == 3 and values.shape[2] in (3, 4) and (values[..., :3] == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise InputError(f"{path}: must hold one number for each pixel, and not colours. Save {what} as grey values.")
    if not same_shape((values.shape[1], values.shape[0]), size):
        raise InputError(
            f"{path}: is {values.shape[1]}x{values.shape[0]}, another aspect ratio than its photograph's "
            f"{size[0]}x{size[1]}. It must cover the same field."
        )
    return resize_nearest(values, size)


@lru_cache(maxsize=256)
def _scannet_classes(scene: Path) -> np.ndarray:
    """The class of each id. The last entry stands for ids that the table does not have."""
    table = next((file for folder in (scene, *scene.parents[:3]) if (file := folder / SCANNET_TABLE).is_file()), None)
    if table is None:
        raise InputError(f"{scene}: its labels need ScanNet's {SCANNET_TABLE}. Put that file beside the scenes.")
    indices = {nyu40: index for index, nyu40 in enumerate(SCANNET_CLASSES)}
    with parsing(table, "a table with the columns id and nyu40id"):
        rows = csv.DictReader(read_text(table).splitlines(), delimiter="\t")
        known = {int(row["id"]): indices.get(int(row["nyu40id"] or 0), UNLABELLED) for row in rows if row["id"]}
        return np.array([known.get(number, UNLABELLED) for number in range(max(known) + 2)])
