"""Calibrations in the forms that people write them."""

import math

import numpy as np
import pytest

from radnerf_ns.common.captures import read_capture
from radnerf_ns.common.errors import InputError
from tests.support.captures import (
    KnownScene,
    assert_scene,
    edit_json,
    write_colmap,
    write_nsvf,
    write_scannet,
    write_transforms,
)

K = np.array([[50, 0, 23], [0, 52, 17], [0, 0, 1]])
FRACTIONS = np.array([[40 / 48, 0, 0.5], [0, 40 / 32, 0.5], [0, 0, 1]])


def first_intrinsics(root):
    lens = read_capture(root).views[0].lens
    return pytest.approx((lens.fx, lens.fy, lens.cx, lens.cy))


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ({"fl_x": 50}, (50, 50, 24, 16)),
        ({"fl_y": 50}, (50, 50, 24, 16)),
        ({"camera_angle_x": math.pi / 2}, (24, 24, 24, 16)),
        ({"y_fov": 90}, (16, 16, 24, 16)),
        ({"K": K.tolist()}, (50, 52, 23, 17)),
        ({"K": K.ravel().tolist(), "camera_angle_x": 1}, (50, 52, 23, 17)),
        ({"intrinsic_matrix": K.T.ravel().tolist()}, (50, 52, 23, 17)),
    ],
)
def test_a_frames_own_focal_length_sets_both_axes(tmp_path, own, expected):
    write_transforms(tmp_path, KnownScene())
    edit_json(tmp_path / "transforms.json", lambda top: top["frames"][-1].update(own))
    assert first_intrinsics(tmp_path) == expected
    assert read_capture(tmp_path).views[1].lens.fy == 40


@pytest.mark.parametrize(
    ("top", "cause"),
    [
        ({"equirectangular": True}, "lens equirectangular is not supported"),
        ({"orthographic": True}, "lens orthographic is not supported"),
        ({"ftheta_p0": 0, "ftheta_p1": 0.02}, "lens ftheta_p0 is not supported"),
        ({"camera_model": "FISHEYE624"}, "FISHEYE624 is not supported: radnerf-ns has .* four radial"),
        ({"K": [[40, 3, 24], [0, 40, 16], [0, 0, 1]]}, "skew of 3"),
    ],
)
def test_lenses_that_are_refused_by_name(tmp_path, top, cause):
    write_transforms(tmp_path, KnownScene(), **top)
    with pytest.raises(InputError, match=cause):
        read_capture(tmp_path)


@pytest.mark.parametrize(
    ("text", "centre"),
    [
        ("40 23 17 0", (23, 17)),
        ("80 46 34", (23, 17)),
        ("40 10 20 0\n0 0 0\n0\n1\n32 48", (10, 20)),
        ("40 0 0\n0 40 0\n23 17 1", (23, 17)),
    ],
)
def test_nsvf_keeps_its_centre(tmp_path, text, centre):
    write_nsvf(tmp_path, KnownScene())
    (tmp_path / "intrinsics.txt").write_text(text)
    assert first_intrinsics(tmp_path) == (40, 40, *centre)


def assert_scaled(root):
    capture = read_capture(root)
    assert_scene(capture)
    (note,) = capture.notes
    assert "12 views are fractions of the image" in note


@pytest.mark.parametrize("focals", [(40 / 48, 40 / 32), (40 / 48, 40 / 48), (40 / 48, None), (40, 40)])
@pytest.mark.parametrize("size", [{}, {"w": None, "h": None}])
def test_fractions_in_transforms(tmp_path, focals, size):
    write_transforms(tmp_path, KnownScene(), fl_x=focals[0], fl_y=focals[1], cx=0.5, cy=0.5, **size)
    assert_scaled(tmp_path)


def test_fractions_in_other_layouts(tmp_path):
    write_colmap(tmp_path / "colmap", KnownScene(), params=(40 / 48, 40 / 32, 0.5, 0.5))
    write_scannet(tmp_path / "scannet", KnownScene())
    np.savetxt(tmp_path / "scannet/intrinsic/intrinsic_color.txt", FRACTIONS)
    for name, numbers in {"matrix": FRACTIONS, "line": [[40 / 48, 0.5, 0.5]]}.items():
        write_nsvf(tmp_path / name, KnownScene())
        np.savetxt(tmp_path / name / "intrinsics.txt", numbers)
    for root in tmp_path.iterdir():
        assert_scaled(root)


@pytest.mark.parametrize("centre", [{}, {"cx": None, "cy": None}])
def test_a_small_focal_length_alone_may_be_millimetres_and_is_left(tmp_path, centre):
    write_transforms(tmp_path, KnownScene(), fl_x=4.25, fl_y=4.25, **centre)
    assert first_intrinsics(tmp_path) == (4.25, 4.25, 24, 16)
