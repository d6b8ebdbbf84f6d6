"""LabelMe's JSON: a file for each photograph, with shapes that each have a label."""

import base64
from contextlib import suppress
from io import BytesIO
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from PIL import Image

from radnerf_ns.common.captures.files import parsing
from radnerf_ns.common.captures.labels.class_lists import class_name
from radnerf_ns.common.captures.labels.shapes import Drawing, Polygon, Runs, Shape, Stroke, as_points, as_size
from radnerf_ns.common.captures.values import as_list, as_object, quoted

_ANGLES = np.linspace(0, 2 * np.pi, 128, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def is_labelme(top: dict[str, Any]) -> bool:
    return "shapes" in top and bool(top.keys() & {"imagePath", "imageData", "imageWidth"})


def read_labelme(path: Path, photograph: PurePath, top: dict[str, Any]) -> Drawing:
    with parsing(path, "LabelMe's JSON"):
        size = as_size(top, "imageWidth", "imageHeight")
        entries = as_list(top["shapes"], "shapes")
    shapes = []
    for place, entry in enumerate(entries, 1):
        with parsing(f"{path}, entry {place} of shapes", "a shape"):
            shapes += [(class_name(entry["label"]), shape) for shape in _shapes(as_object(entry, "shapes"))]
    return Drawing(path, photograph, size, shapes)


def _shapes(entry: dict[str, Any]) -> list[Shape]:
    points = as_points(entry["points"], "points")
    match kind := entry.get("shape_type") or "polygon":
        case "polygon" | "oriented_rectangle":
            return [Polygon(points)]
        case "rectangle":
            (left, top), (right, bottom) = points.min(0), points.max(0)
            return [Polygon(np.array([[left, top], [right, top], [right, bottom], [left, bottom]]))]
        case "circle":  # its centre, and a point of its rim
            return [Polygon(points[0] + np.linalg.norm(points[-1] - points[0]) * _CIRCLE)]
        case "line" | "linestrip":
            return [Stroke(points)]
        case "point" | "points":
            return [Stroke(point[None]) for point in points]
        case "mask":
            return [_mask(entry["mask"], points)]
    raise ValueError(f"the shape_type {quoted(kind)} is not known")


def _mask(encoded: str, box: np.ndarray) -> Runs:
    """It is a PNG of its bounding box alone."""
    with (
        suppress(OSError, SyntaxError, ValueError, Image.DecompressionBombError),
        Image.open(BytesIO(base64.b64decode(encoded))) as image,
    ):
        is_on = np.asarray(image.convert("L")).T.ravel() > 0
        left, top = map(int, box.min(0))
        return Runs(np.flatnonzero(np.diff(is_on, prepend=False)), image.size, (left, top))
    raise ValueError("its mask is no PNG in base64")
