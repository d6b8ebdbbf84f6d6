"""Pixels and masks in the formats that people have."""

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps, JpegImagePlugin

from radnerf_ns.common.captures.images import checked_size, read_mask, read_rgba

SIZE = (6, 4)


def palette_image():
    image = Image.new("P", SIZE, 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    return image


@pytest.mark.parametrize(
    ("image", "suffix", "options", "expected"),
    [
        (Image.new("L", SIZE, 77), ".png", {}, [77, 77, 77, 255]),
        (Image.new("LA", SIZE, (77, 9)), ".png", {}, [77, 77, 77, 9]),
        (Image.new("I;16", SIZE, 32768), ".png", {}, [128, 128, 128, 255]),
        (Image.new("I;16", SIZE, 65535), ".tif", {}, [255, 255, 255, 255]),
        (palette_image(), ".png", {}, [10, 20, 30, 255]),
        (palette_image(), ".png", {"transparency": 1}, [10, 20, 30, 0]),
        (Image.new("CMYK", SIZE, (255, 0, 55, 0)), ".jpg", {"quality": 100}, [0, 255, 200, 255]),
        (Image.new("RGBA", SIZE, (1, 2, 3, 4)), ".png", {}, [1, 2, 3, 4]),
    ],
)
def test_formats(tmp_path, image, suffix, options, expected):
    path = tmp_path / f"image{suffix}"
    image.save(path, **options)
    rgba = read_rgba(path, SIZE)
    assert rgba.dtype == np.uint8
    assert rgba.tolist() == [[expected] * 6] * 4


def test_resizing_weighs_pixels_by_the_area_covered(tmp_path):
    Image.fromarray(np.tile(np.uint8([0, 90, 180]), (3, 1))).save(tmp_path / "a.png")
    assert read_rgba(tmp_path / "a.png", (2, 2))[..., 0].tolist() == [[30, 150]] * 2


def test_transparent_colour_does_not_bleed(tmp_path):
    red, hidden_green = [200, 0, 0, 255], [0, 255, 0, 0]
    Image.fromarray(np.uint8([[red, hidden_green, hidden_green, hidden_green], [hidden_green] * 4])).save(
        tmp_path / "a.png"
    )
    assert read_rgba(tmp_path / "a.png", (2, 1)).tolist() == [[[200, 0, 0, 64], [0, 0, 0, 0]]]


@pytest.mark.parametrize("turns", [0, -1])
def test_exif_rotation_follows_the_calibration(tmp_path, turns):
    stored = np.arange(32 * 48).reshape(32, 48).astype(np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif)
    expected = np.rot90(stored, turns)
    height, width = expected.shape
    assert checked_size(tmp_path / "a.png", (10 * width, 10 * height)) == (width, height)
    np.testing.assert_array_equal(read_rgba(tmp_path / "a.png", (width, height))[..., 0], expected)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_quarter_turns_agree_with_pillow(tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(np.random.default_rng(0).integers(0, 3, (32, 48), np.uint8)).save(tmp_path / "a.png", exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "a.png")))
    np.testing.assert_array_equal(read_rgba(tmp_path / "a.png", (32, 48))[..., 0], expected)
    np.testing.assert_array_equal(read_mask(tmp_path / "a.png", (32, 48)), expected > 0)


@pytest.mark.parametrize("stored", [(1280, 960), (1283, 963), (1281, 967)])
@pytest.mark.parametrize(("factor", "decoded"), [(1.5, 1), (2, 2), (3, 2), (4, 4), (8, 8), (11, 8)])
@pytest.mark.parametrize("turns", [0, -1])
def test_large_jpegs_are_decoded_small_and_keep_their_geometry(tmp_path, monkeypatch, stored, factor, decoded, turns):
    # A shift of a tenth of a reduced pixel changes these waves by up to 3.
    x, y = (60 * np.sin(np.arange(side, dtype=np.float32) / (2 * factor)) for side in stored)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray((128.5 + x + y[:, None]).astype(np.uint8)).save(tmp_path / "a.jpg", quality=98, exif=exif)
    whole = np.rot90(np.asarray(Image.open(tmp_path / "a.jpg")), turns)
    size = round(whole.shape[1] / factor), round(whole.shape[0] / factor)

    widths, load = [], JpegImagePlugin.JpegImageFile.load
    monkeypatch.setattr(JpegImagePlugin.JpegImageFile, "load", lambda image: widths.append(image.width) or load(image))
    errors = read_rgba(tmp_path / "a.jpg", size)[..., 0] - cv2.resize(whole, size, interpolation=cv2.INTER_AREA) * 1.0
    assert set(widths) == {-(-stored[0] // decoded)}
    assert np.abs(errors).mean() < 1.5


@pytest.mark.parametrize(
    ("mode", "ignored", "used", "suffix"),
    [
        ("1", 0, 1, ".png"),
        ("L", 0, 1, ".png"),
        ("L", 0, 255, ".jpg"),
        ("I;16", 0, 1, ".png"),
        ("RGB", (0, 0, 0), (0, 0, 128), ".png"),
        ("RGBA", (255, 255, 255, 0), (255, 255, 255, 255), ".png"),
    ],
)
def test_masks(tmp_path, mode, ignored, used, suffix):
    mask = Image.new(mode, SIZE, used)
    mask.paste(Image.new(mode, (3, 4), ignored))
    path = tmp_path / f"mask{suffix}"
    mask.save(path)
    assert read_mask(path, SIZE).tolist() == [[False] * 3 + [True] * 3] * 4
    assert read_mask(path, (3, 2)).tolist() == [[False, False, True]] * 2
