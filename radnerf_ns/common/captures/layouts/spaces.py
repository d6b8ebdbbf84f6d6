"""Spaces' `models.json`: for each position of a camera rig, a list of views."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from radnerf_ns.common.captures.files import parsing, read_json
from radnerf_ns.common.captures.lens import Lens
from radnerf_ns.common.captures.limits import check_view_count
from radnerf_ns.common.captures.locate import locate_images
from radnerf_ns.common.captures.poses import opengl_from_opencv
from radnerf_ns.common.captures.records import Frame, Listing
from radnerf_ns.common.captures.values import as_object, number, numbers

SPACES_FILE = "models.json"


def read(path: Path) -> Listing | None:
    """Lists the views of every position."""
    source = path if path.name == SPACES_FILE else path / SPACES_FILE
    if not source.is_file():
        return None
    with parsing(source, "JSON with a list of views for each position of the rig"):
        rigs = read_json(source)
        if not isinstance(rigs, list) or not all(isinstance(rig, list) for rig in rigs):
            return None  # many programs have a models.json
        views = [as_object(view, "a list of views") for rig in rigs for view in rig]
        check_view_count(source, len(views))
        listed = [str(view["relative_path"]) for view in views]
    images = locate_images(source.parent, listed)
    return Listing(source, [_frame(source, *each) for each in zip(listed, images, views, strict=True)])


def _frame(source: Path, listed: str, image: Path | None, view: Mapping[str, Any]) -> Frame:
    with parsing(f"{source}, view {listed}", "a camera"):
        w2c_axis_angle, position = (numbers(view[key], key, (3,)).ravel() for key in ("orientation", "position"))
        c2w = opengl_from_opencv(np.column_stack([cv2.Rodrigues(-w2c_axis_angle)[0], position]))
        size = round(number(view["width"], "width")), round(number(view["height"], "height"))
        focal, aspect = (number(view[key], key) for key in ("focal_length", "pixel_aspect_ratio"))
        cx, cy = numbers(view["principal_point"], "principal_point", (2,)).ravel().tolist()
        return Frame(listed, image, c2w, Lens(size, focal, focal * aspect, cx, cy))
