"""Image files: their size from the header, and their pixels at a camera's size."""

import math
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

from radnerf_ns.common.captures.lens import Size, same_shape
from radnerf_ns.common.captures.limits import MAX_IMAGE_PIXELS, check_pixels
from radnerf_ns.common.captures.names import is_dynamic_mask
from radnerf_ns.common.errors import InputError

if Image.MAX_IMAGE_PIXELS:  # Pillow's own limit warns of a 108-megapixel photograph and refuses one of 200
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_IMAGE_PIXELS)

_LAST_BYTES = (b"\xff\xd9", b"IEND\xaeB`\x82")  # of a whole JPEG and a whole PNG
QUARTER_TURNS = {5: (1, 1), 6: (1, -1), 7: (-1, -1), 8: (-1, 1)}
"""The EXIF orientations that swap width and height, with the direction of rows and of columns after the swap."""
_TIFF_FLOAT = 3
_DRAFT_PIXELS = 1_000_000
"""Smaller JPEGs decode quickly, so they keep the exact mean by area."""


def checked_size(path: Path, calibrated: Size | None = None, *, is_mask: bool = False) -> Size:
    """The size of a whole image of the calibration's shape. Decodes only a file that does not end as it should."""
    with opened(path) as image, path.open("rb") as file:
        if not is_mask:
            _check_pixel_range(image, path)
        size = image.size[::-1] if calibrated and _turn(image, path, calibrated) else image.size
        file.seek(-8, os.SEEK_END)
        if not file.read().endswith(_LAST_BYTES):
            image.draft(None, (1, 1))
            image.load()
    return size[0], size[1]


def stored_size_and_orientation(path: Path) -> tuple[Size, int]:
    """The size of the pixels in the file, and the EXIF orientation that turns them upright."""
    with opened(path) as image:
        # Pillow would decode a whole PNG to look for a tag after its pixels.
        has_tags = image.format != "PNG" or "exif" in image.info
        return image.size, image.getexif().get(ExifTags.Base.Orientation, 1) if has_tags else 1


def read_rgba(path: Path, size: Size) -> np.ndarray:
    """uint8 [height, width, 4] with straight alpha, resized by area."""
    with opened(path) as image:
        _check_pixel_range(image, path)
        turn = _turn(image, path, size)
        stored_size = size[::-1] if turn else size
        if extent := _draft(image, stored_size):
            return turned(_resized_from(as_rgba(image), extent, stored_size), turn)
        return turned(_resized(as_rgba(image), stored_size), turn)


def read_mask(path: Path, size: Size) -> np.ndarray:
    """bool [height, width]: True for the pixels to use.

    False where any part of the pixel is black or transparent in the file, or in a `dynamic_mask_NAME.png` is neither.
    """
    with opened(path) as image:
        turn = _turn(image, path, size)
        if image.mode.startswith(("I", "F")):
            marked = np.asarray(image) > 0
        else:
            rgba = as_rgba(image)
            level = rgba[..., :3].max(axis=-1)
            black = max(int(level.max()) - 1, 0) // 2 if image.format == "JPEG" else 0  # JPEG rings around edges
            marked = (level > black) & (rgba[..., 3] > 0)
    keep = ~marked if is_dynamic_mask(path) else marked
    return cv2.resize(turned(keep, turn).astype(np.float32), size, interpolation=cv2.INTER_AREA) > 0.999


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """An image within the size limit. Whatever fails in decoding it becomes an `InputError` that names it."""
    try:
        with Image.open(path) as image:
            check_pixels(path, image.width * image.height)
            yield image
    except Image.DecompressionBombError:
        check_pixels(path, math.inf)
    except (OSError, SyntaxError, ValueError) as error:
        is_unknown = isinstance(error, UnidentifiedImageError)
        if is_unknown and _is_float_tiff(path):
            raise _without_range(path, "floating-point") from None
        cause = "it is damaged, or in another format" if is_unknown else error
        raise InputError(
            f"{path}: cannot be read as an image ({cause}). Copy it again, convert it to JPEG or PNG, or remove it."
        ) from None


def _check_pixel_range(image: Image.Image, path: Path) -> None:
    if image.mode == "F":
        raise _without_range(path, "floating-point")
    if image.mode == "I" and image.format == "TIFF":
        raise _without_range(path, "signed or 32-bit")


def _without_range(path: Path, kind: str) -> InputError:
    return InputError(
        f"{path}: is a TIFF of {kind} values, which states neither its white nor its tone curve. "
        "Export it as sRGB with 8 or 16 bits, unsigned."
    )


def _is_float_tiff(path: Path) -> bool:
    """Pillow opens none that has colours, but it can read their tags."""
    with path.open("rb") as file, suppress(SyntaxError, struct.error):
        tags = TiffImagePlugin.ImageFileDirectory_v2(file.read(8))
        file.seek(tags.next)
        tags.load(file)
        return _TIFF_FLOAT in tags.get(ExifTags.Base.SampleFormat, ())
    return False


def _resized(rgba: np.ndarray, size: Size) -> np.ndarray:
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


def _draft(image: Image.Image, size: Size) -> tuple[float, float] | None:
    """Has a large JPEG decode at 1/2, 1/4 or 1/8 of its size if that is enough. Returns its extent in those pixels."""
    if image.width * image.height < _DRAFT_PIXELS:
        return None
    # Half of an odd side is rounded up, which Pillow would take for more than half.
    drafted = image.draft(None, (max(size[0] - 1, 1), max(size[1] - 1, 1)))
    return drafted[1][2:] if drafted else None


def _resized_from(pixels: np.ndarray, extent: tuple[float, float], size: Size) -> np.ndarray:
    """A draft's last row and column reach past the photograph's edge, so the scale comes from the extent."""
    if extent == size:
        return pixels
    x, y = size[0] / extent[0], size[1] / extent[1]
    if math.dist(extent, size) < 2:  # cv2.resize would only copy, and at this scale linear is the mean by area
        matrix = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2]])
        return cv2.warpAffine(pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(pixels, None, fx=x, fy=y, interpolation=cv2.INTER_AREA)[: size[1], : size[0]]


def _turn(image: Image.Image, path: Path, calibrated: Size) -> tuple[int, int] | None:
    """Some tools calibrate the stored pixels and some apply EXIF rotation first: the calibration's shape tells."""
    if same_shape(image.size, calibrated):
        return None
    turn = QUARTER_TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    if turn and same_shape(image.size, calibrated[::-1]):
        return turn
    raise InputError(
        f"{path}: is {image.width}x{image.height}, but its camera is {calibrated[0]}x{calibrated[1]}, another aspect "
        "ratio. It was cropped or turned after calibration: use the original, or calibrate again. "
        "A mask must be turned as its photograph is."
    )


def turned(pixels: np.ndarray, turn: tuple[int, int] | None) -> np.ndarray:
    """By one of `QUARTER_TURNS`. The same pair, reversed, turns back."""
    return np.ascontiguousarray(pixels.swapaxes(0, 1)[:: turn[0], :: turn[1]] if turn else pixels)


def as_rgba(image: Image.Image) -> np.ndarray:
    """uint8 [height, width, 4]."""
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip at 255
        image = Image.fromarray((np.asarray(image) / 257).round().astype(np.uint8))
    return np.array(image.convert("RGBA"))
