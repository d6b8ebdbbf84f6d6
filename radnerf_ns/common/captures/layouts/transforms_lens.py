"""The calibration in a `transforms.json`."""

import math
from collections.abc import Mapping
from typing import Any

from radnerf_ns.common.captures.lens import (
    DISTORTION_TERMS,
    Lens,
    LensError,
    Size,
    calibrated_size,
    distortion_of_model,
    intrinsics_of_matrix,
    panorama,
)
from radnerf_ns.common.captures.values import number, numbers

Entry = Mapping[str, Any]
"""A frame's keys, over those at the top of its file."""

_MATRIX_KEYS = ("K", "intrinsic_matrix")
_FOCAL_KEYS = ("fl_x", "fl_y", "camera_angle_x", "camera_angle_y", "x_fov", "y_fov")
_OTHER_LENSES = {
    "equirectangular": "its rows are even in the sine of the latitude. Resample the images to even angles: latlong",
    "orthographic": "its rays are parallel, and ours leave one point. Render the views with a perspective camera",
    "ftheta_p0": "its angle is a polynomial of the radius. Undistort the images, or calibrate with OPENCV_FISHEYE",
}
"""instant-ngp's, by the key that selects each."""


def with_matrix_spelled_out(keys: Entry) -> Entry:
    """The keys of a frame or of the top, with `fl_x`, `fl_y`, `cx` and `cy` from a camera matrix among them."""
    if (name := next((name for name in _MATRIX_KEYS if keys.get(name) is not None), None)) is None:
        return keys
    intrinsics = intrinsics_of_matrix(numbers(keys[name], name, (9, 16)))
    return {**dict(zip(("fl_x", "fl_y", "cx", "cy"), intrinsics, strict=True)), **keys}


def entry_of(frame: Entry, top: Entry) -> Entry:
    """A frame that gives a focal length, in any form and for either axis, takes none from the top."""
    own_focal = any(frame.get(key) is not None for key in _FOCAL_KEYS)
    merged = {**top, **dict.fromkeys(_FOCAL_KEYS if own_focal else ()), **frame}
    return {key: value for key, value in merged.items() if value is not None}


def lens_of(entry: Entry, image: Size | None) -> Lens:
    """`image` is the image's size if the file states none."""
    model = _model(entry)
    terms = {name: number(entry.get(name, 0), name) for name in (*DISTORTION_TERMS, "k5", "k6")}
    distortion, projection = distortion_of_model(model, terms | _listed_terms(entry))
    centre = {name: number(entry[name], name) for name in ("cx", "cy") if name in entry}
    if image is None:
        size = round(number(entry["w"], "w")), round(number(entry["h"], "h"))
    else:
        size = calibrated_size(image, centre["cx"], centre["cy"]) if len(centre) == 2 else image
    if projection == "equirectangular":  # the image spans the sphere, whatever focal length is written
        return panorama(size)
    focals = [focal for axis, side in zip("xy", size, strict=True) if (focal := _focal(entry, axis, side)) is not None]
    if not focals:
        raise LensError("there is no focal length. Give fl_x in pixels, a matrix K, or camera_angle_x in radians.")
    cx, cy = centre.get("cx", size[0] / 2), centre.get("cy", size[1] / 2)
    return Lens(size, focals[0], focals[-1], cx, cy, distortion, projection)


def _model(entry: Entry) -> str:
    """nerfstudio names the camera model, and instant-ngp sets flags."""
    if entry.get("latlong"):
        return "EQUIRECTANGULAR"
    for key, reason in _OTHER_LENSES.items():
        if entry.get(key) or (key == "ftheta_p0" and key in entry):  # that term is usually 0
            raise LensError(f"instant-ngp's lens {key} is not supported, since {reason}.")
    return "OPENCV_FISHEYE" if entry.get("is_fisheye") else str(entry.get("camera_model", "OPENCV")).upper()


def _listed_terms(entry: Entry) -> dict[str, float]:
    values = numbers(entry.get("distortion_params", []), "distortion_params").ravel().tolist()
    return {DISTORTION_TERMS[i] if i < 6 else f"distortion_params[{i}]": value for i, value in enumerate(values)}


def _focal(entry: Entry, axis: str, side: int) -> float | None:
    if (key := f"fl_{axis}") in entry:
        return number(entry[key], key)
    for key, unit, half_turn in (f"camera_angle_{axis}", "radians", math.pi), (f"{axis}_fov", "degrees", 180):
        if key in entry:
            if not 0 < (angle := number(entry[key], key)) < half_turn:
                raise LensError(f"{key} is {angle:g}. Give it in {unit}, between 0 and {half_turn:.3g}.")
            return side / 2 / math.tan(math.pi * angle / half_turn / 2)
    return None
