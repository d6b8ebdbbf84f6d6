"""Intrinsics, in the terms of nerfstudio's `Cameras`.

Pixel (0, 0) covers [0, 1]². A ray's ideal coordinates (x, y) are tan(angle) from the axis for a perspective lens and
the angle itself for a fisheye. With r² = x² + y² they are distorted by the factor 1 + k1 r² + k2 r⁴ + k3 r⁶ + k4 r⁸
and OpenCV's tangential terms p1, p2. There is no denominator, so k4 is not the k4 of OpenCV's rational model.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

Size = tuple[int, int]
"""Width and height in pixels."""
Projection = Literal["perspective", "fisheye", "equirectangular"]

DISTORTION_TERMS = ("k1", "k2", "k3", "k4", "p1", "p2")
PROJECTIONS: dict[str, Projection] = {
    **dict.fromkeys(
        ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV", "FOV"), "perspective"
    ),
    **dict.fromkeys(("SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "OPENCV_FISHEYE", "THIN_PRISM_FISHEYE"), "fisheye"),
    "EQUIRECTANGULAR": "equirectangular",
}
"""By the model names of COLMAP and nerfstudio."""


class LensError(ValueError):
    """A calibration that cannot be used. The message gives the cause and the remedy, and the catcher adds the file."""


@dataclass(frozen=True)
class Lens:
    """A calibration for images of one size."""

    size: Size
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = (0.0,) * len(DISTORTION_TERMS)
    """In the order of `DISTORTION_TERMS`."""
    projection: Projection = "perspective"

    def __post_init__(self) -> None:
        finite = all(map(math.isfinite, (self.fx, self.fy, self.cx, self.cy, *self.distortion)))
        if not finite or min(*self.size, self.fx, self.fy) <= 0:
            raise LensError(f"sizes and focal lengths must be positive and all terms finite, in {self}. Recalibrate.")

    def resized(self, size: Size) -> "Lens":
        """The same rays for an image resized to `size`."""
        (fx, cx), (fy, cy) = map(resized_intrinsics, (self.fx, self.fy), (self.cx, self.cy), self.size, size)
        return replace(self, size=size, fx=fx, fy=fy, cx=cx, cy=cy)


def resized_intrinsics(focal: Any, centre: Any, side: Any, new_side: Any) -> tuple[Any, Any]:
    """The focal length and principal point that keep the rays. Numbers for one axis, or arrays for many.

    Each axis has its own ratio of whole sizes. nerfstudio's rescaling crops the fraction of a pixel.
    """
    ratio = new_side / side
    return focal * ratio, centre * ratio


def reduced_sides(sides: np.ndarray, downscale: np.ndarray | float) -> np.ndarray:
    """Widths and heights divided by `downscale`, in whole pixels."""
    return np.maximum((sides / downscale).round(), 1).astype(int)


def unsupported_model(model: str) -> LensError:
    """The refusal of a camera model."""
    return LensError(
        f"nerfstudio's cameras cannot represent the camera model {model}. "
        "Undistort the images (`colmap image_undistorter`), or calibrate with OPENCV or OPENCV_FISHEYE."
    )


def distortion_of_model(model: str, terms: Mapping[str, float]) -> tuple[tuple[float, ...], Projection]:
    """The last two fields of a `Lens`, from a model's name and its distortion terms by name."""
    if model not in PROJECTIONS:
        raise unsupported_model(model)
    known = set(DISTORTION_TERMS) - ({"k4"} if model == "FULL_OPENCV" else set())
    if others := [name for name, value in terms.items() if value and name not in known]:
        raise unsupported_model(f"{model} with {', '.join(others)} other than 0")
    return tuple(float(terms.get(name, 0.0)) for name in DISTORTION_TERMS), PROJECTIONS[model]


def same_shape(a: Size, b: Size, slack: float = 0) -> bool:
    """Whether one size can be the other resized, allowing a pixel of rounding on each side or half a percent."""
    tolerance = max(0.005, 1 / min(a[0], b[0]) + 1 / min(a[1], b[1]))
    return abs(math.log(a[0] * b[1] / (a[1] * b[0]))) <= tolerance + slack


def calibrated_size(image: Size, cx: float, cy: float, usual: tuple[Size, ...] = ()) -> Size:
    """The size that a calibration which states none was made for: one with the principal point near its centre.

    The candidates are the image's own size, the `usual` sizes of the sensor, and the image's reduced or enlarged by a
    whole factor.
    """

    def offset(size: Size) -> float:
        return max(abs(cx / size[0] - 0.5), abs(cy / size[1] - 0.5))

    multiples = [(math.ceil(image[0] * k), math.ceil(image[1] * k)) for k in (1 / 4, 1 / 3, 1 / 2, *range(2, 9))]
    for sizes in ([image], [size for size in usual if same_shape(size, image)], multiples):
        if near := [size for size in sizes if offset(size) < 0.06]:
            return min(near, key=offset)
    raise LensError(
        f"the principal point ({cx:g}, {cy:g}) is far from the centre of this {image[0]}x{image[1]} image, and the "
        "calibration states no size. Scale the intrinsics to the images, or give w and h in a transforms.json."
    )
