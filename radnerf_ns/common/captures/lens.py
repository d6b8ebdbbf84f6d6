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
    **dict.fromkeys(("SIMPLE_DIVISION", "DIVISION"), "perspective"),
    **dict.fromkeys(("SIMPLE_FISHEYE", "FISHEYE"), "fisheye"),
    **dict.fromkeys(("SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE", "OPENCV_FISHEYE", "THIN_PRISM_FISHEYE"), "fisheye"),
    "EQUIRECTANGULAR": "equirectangular",
}
"""By the model names of COLMAP and nerfstudio."""
_MAX_FRACTIONAL_FOCAL = 10
"""In widths: a field of 6 degrees. In pixels it would be nearly 180."""
_MAX_SKEW = 0.005
"""Of the focal length. It moves the edge of a full HD image by under 3 pixels."""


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


def panorama(size: Size) -> Lens:
    """The whole sphere, with the camera's axis at the image's centre."""
    return Lens(size, size[0] / 2, size[1], size[0] / 2, size[1] / 2, projection="equirectangular")


def in_pixels(lens: Lens) -> Lens:
    """The same lens, unless its principal point, and perhaps its focal lengths, are fractions of the image."""
    if not _is_fractional(lens.size, lens.cx, lens.cy):
        return lens
    width, height = lens.size
    lens = replace(lens, cx=lens.cx * width, cy=lens.cy * height)
    if max(lens.fx, lens.fy) >= _MAX_FRACTIONAL_FOCAL:
        return lens
    # Some divide fy by the height and some by the width. Pixels are nearly square.
    fy = min(lens.fy * height, lens.fy * width, key=lambda fy: abs(math.log(fy / (lens.fx * width))))
    return replace(lens, fx=lens.fx * width, fy=fy)


def _is_fractional(size: Size, cx: float, cy: float) -> bool:
    return 0 < cx <= 1 and 0 < cy <= 1 and min(size) > _MAX_FRACTIONAL_FOCAL


def intrinsics_of_matrix(numbers: np.ndarray) -> tuple[float, float, float, float]:
    """fx, fy, cx and cy from the 9 or 16 numbers of a camera matrix, by rows or by columns."""
    if numbers.size not in (9, 16):
        raise ValueError(f"a camera matrix has 9 or 16 numbers, not {numbers.size}")
    matrix = numbers.reshape(math.isqrt(numbers.size), -1)[:3, :3]
    (fx, skew, cx), (_, fy, cy), _ = (matrix if matrix[:2, 2].any() else matrix.T).tolist()
    if abs(skew) > _MAX_SKEW * abs(fx):
        raise LensError(f"the camera matrix has a skew of {skew:g}, which is not supported. Calibrate without skew.")
    return fx, fy, cx, cy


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
        f"the camera model {model} is not supported: radnerf-ns has perspective and fisheye lenses with four radial "
        "and two tangential terms at most, and whole panoramas. Undistort the images (`colmap image_undistorter`), or "
        "calibrate with OPENCV or OPENCV_FISHEYE."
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
    whole factor. Fractions of the image suit any size.
    """
    if _is_fractional(image, cx, cy):
        return image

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
