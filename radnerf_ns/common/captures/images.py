"""Image files: their size from the header, and their pixels at a camera's size."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from radnerf_ns.common.captures.lens import Size, same_shape
from radnerf_ns.common.errors import InputError

_LAST_BYTES = (b"\xff\xd9", b"IEND\xaeB`\x82")  # of a whole JPEG and a whole PNG
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap width and height


def checked_size(path: Path, calibrated: Size | None = None) -> Size:
    """The size of a whole image of the calibration's shape. Decodes only a file that does not end as it should."""
    with opened(path) as image, path.open("rb") as file:
        size = image.size[::-1] if calibrated and _must_turn(image, path, calibrated) else image.size
        file.seek(-8, os.SEEK_END)
        if not file.read().endswith(_LAST_BYTES):
            image.draft(None, (1, 1))
            image.load()
    return size[0], size[1]


def read_rgba(path: Path, size: Size) -> np.ndarray:
    """uint8 [height, width, 4] with straight alpha, resized by area."""
    with opened(path) as stored:
        rgba = _as_rgba(_upright(stored, path, size))
    if rgba.shape[1::-1] == size:
        return rgba
    if rgba[..., 3].min() == 255:
        return cv2.resize(rgba, size, interpolation=cv2.INTER_AREA)
    # Premultiplied, so that the colour of transparent pixels does not bleed into edges.
    pixels = rgba.astype(np.float32)
    pixels[..., :3] *= pixels[..., 3:]
    resized: np.ndarray = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    resized[..., :3] /= np.maximum(resized[..., 3:], 1e-6)  # 0 / 0 where all is transparent
    return resized.round().astype(np.uint8)


def read_mask(path: Path, size: Size) -> np.ndarray:
    """bool [height, width]: False where any part of the pixel is black or transparent in the file."""
    with opened(path) as stored:
        image = _upright(stored, path, size)
        if image.mode.startswith("I"):
            keep = np.asarray(image) > 0
        else:
            rgba = _as_rgba(image)
            black = 127 if stored.format == "JPEG" else 0  # JPEG rings around edges
            keep = (rgba[..., :3].max(axis=-1) > black) & (rgba[..., 3] > 0)
    return cv2.resize(keep.astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0.999


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(
            f"{path}: cannot be read as an image ({error}). Copy it again, convert it to JPEG or PNG, or remove it."
        ) from None


def _must_turn(image: Image.Image, path: Path, calibrated: Size) -> bool:
    """Some tools calibrate the stored pixels and some apply EXIF rotation first: the calibration's shape tells."""
    if same_shape(image.size, calibrated):
        return False
    if same_shape(image.size, calibrated[::-1]) and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS:
        return True
    raise InputError(
        f"{path}: is {image.width}x{image.height}, but its camera is {calibrated[0]}x{calibrated[1]}, another aspect "
        "ratio. It was cropped or turned after calibration: use the original, or calibrate again."
    )


def _upright(image: Image.Image, path: Path, size: Size) -> Image.Image:
    if _must_turn(image, path, size):
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _as_rgba(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip at 255
        image = Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
    return np.array(image.convert("RGBA"))
