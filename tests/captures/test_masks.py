"""Masks that a capture holds without listing them."""

import shutil

import numpy as np
import pytest
from PIL import Image

from radnerf_ns.common.captures import read_capture
from radnerf_ns.common.captures.images import read_mask
from tests.support.captures import (
    HEIGHT,
    WIDTH,
    KnownScene,
    assert_scene,
    capture_path,
    edit_json,
    every_layout,
    image_files,
    write_realestate,
    write_transforms,
)

KEPT = np.tile(np.arange(WIDTH) < 20, (HEIGHT, 1))


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path)


def assert_only_mask_is_of(name, root):
    capture = read_capture(capture_path(root))
    assert_scene(capture)
    (view,) = (view for view in capture.views if view.mask)
    assert view.image.name == name and len(capture.notes) == 1
    np.testing.assert_array_equal(read_mask(view.mask, view.lens.size), KEPT)


@every_layout
def test_masks_beside_the_images(tmp_path, write):
    write(tmp_path, KnownScene())
    beside = tmp_path / "masks/0a1b" if write is write_realestate else image_files(tmp_path)[3].parents[1] / "masks"
    save(beside / "0003.png", KEPT)
    assert_only_mask_is_of("0003.png", tmp_path)


@every_layout
@pytest.mark.parametrize("white", [1, 255])
def test_instant_ngps_masks_are_white_on_what_to_leave_out(tmp_path, write, white):
    write(tmp_path, KnownScene())
    save(image_files(tmp_path)[3].with_name("dynamic_mask_0003.png"), np.uint8(~KEPT * white))
    assert_only_mask_is_of("0003.png", tmp_path)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("masks/0003.png.png", np.uint8(KEPT)),
        ("Masks/3.PNG", KEPT),
        ("masks/images/0003.png", KEPT),
        ("masks/masks/0003.png", KEPT),
        ("mask/0003_mask.png", KEPT),
        ("masks/0003.jpg", np.uint8(KEPT * 255)),
        ("masks/0003.tif", np.float32(KEPT) / 2),
        ("masks_2/0003.png", KEPT[::2, ::2]),
    ],
)
def test_names_and_values(tmp_path, name, values):
    write_transforms(tmp_path, KnownScene())
    save(tmp_path / name, values)
    save(tmp_path / "masks_4/0003.png", ~KEPT[::4, ::4])
    assert_only_mask_is_of("0003.png", tmp_path)


def test_a_listed_mask_comes_first(tmp_path):
    write_transforms(tmp_path, KnownScene(), mask_path="listed.png")
    save(tmp_path / "listed.png", KEPT)
    save(tmp_path / "masks/0003.png", ~KEPT)
    capture = read_capture(tmp_path)
    assert ({view.mask.name for view in capture.views}, capture.notes) == ({"listed.png"}, ())


def test_one_cameras_mask_is_never_given_to_another(tmp_path):
    def add_right(top):
        top["frames"] += [{**frame, "file_path": f"right/{frame['file_path'][-8:]}"} for frame in top["frames"]]

    write_transforms(tmp_path, KnownScene())
    shutil.copytree(tmp_path / "images", tmp_path / "right")
    edit_json(tmp_path / "transforms.json", add_right)
    save(tmp_path / "masks/right/0002.png", KEPT)
    save(tmp_path / "masks/0003.png", KEPT)
    capture = read_capture(tmp_path)
    assert [view.name for view in capture.views if view.mask] == ["right/0002.png"]
    assert "several photographs (0003.png)" in capture.notes[1]


def test_masks_that_match_nothing_are_pointed_out_and_those_outside_are_ignored(tmp_path):
    write_transforms(tmp_path / "scene", KnownScene())
    save(tmp_path / "masks/0003.png", KEPT)
    save(tmp_path / "scene/masks/person.png", KEPT)
    capture = read_capture(tmp_path / "scene")
    assert not any(view.mask for view in capture.views)
    assert "has a photograph's name, so none is used" in capture.notes[0]
