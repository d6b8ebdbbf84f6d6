"""What cannot be used is refused with its file and the cause."""

import json
import os
import shutil
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from radnerf_ns.common.captures import limits, read_capture
from radnerf_ns.common.errors import InputError
from tests.support.captures import (
    HEIGHT,
    WIDTH,
    KnownScene,
    capture_path,
    edit_json,
    image_files,
    layouts_but,
    write_blender,
    write_colmap,
    write_colmap_text,
    write_llff,
    write_nerfpp,
    write_nsvf,
    write_realestate,
    write_scanned_object,
    write_scannet,
    write_spaces,
    write_transforms,
)


def assert_refused(root, pattern):
    with pytest.raises(InputError, match=pattern):
        read_capture(capture_path(root))


def test_no_poses(tmp_path):
    assert_refused(tmp_path / "typo", "typo: no such folder")
    KnownScene().write_images(tmp_path / "images")
    assert_refused(tmp_path, "no camera poses.*radnerf pose")


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (write_transforms, "transforms.json"),
        (write_blender, "transforms_test.json"),
        (write_colmap, "sparse/0/cameras.bin"),
        (write_colmap, "sparse/0/images.bin"),
        (write_colmap_text, "sparse/0/images.txt"),
        (write_llff, "poses_bounds.npy"),
        (write_scannet, "pose/0004.txt"),
        (write_scannet, "intrinsic/intrinsic_color.txt"),
        (write_nsvf, "intrinsics.txt"),
        (write_scanned_object, "intrinsics/0004.txt"),
        (write_nerfpp, "test/pose/0008.txt"),
        (write_spaces, "models.json"),
        (write_transforms, "images/0004.png"),
    ],
)
def test_truncated_files(tmp_path, write, name):
    write(tmp_path, KnownScene())
    whole = (tmp_path / name).read_bytes()
    for fraction in (0.1, 0.3, 0.45, 0.66):
        (tmp_path / name).write_bytes(whole[: int(len(whole) * fraction)])
        assert_refused(tmp_path, f"{name}: cannot be read")


def test_a_truncated_jpeg_is_told_from_one_with_a_trailer(tmp_path):
    write_transforms(tmp_path, KnownScene(names=[f"{i}.jpg" for i in range(12)]))
    path = tmp_path / "images/4.jpg"
    Image.effect_noise((WIDTH, HEIGHT), 50).save(path)
    whole = path.read_bytes()
    path.write_bytes(whole + b"a phone's motion clip")
    assert len(read_capture(tmp_path).views) == 12
    path.write_bytes(whole[:-200])
    assert_refused(tmp_path, r"4\.jpg.*truncated")


def test_a_truncated_line_of_realestate_cameras(tmp_path):
    write_realestate(tmp_path, KnownScene())
    path = tmp_path / "cameras/0a1b.txt"
    path.write_bytes(path.read_bytes()[:-60])
    assert_refused(tmp_path, r"0a1b\.txt, frame 0011: cannot be read.*not 19")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [16_000, 100_000])
def test_an_image_past_the_limit_is_refused_by_its_header(tmp_path, side):
    write_transforms(tmp_path, KnownScene())
    path = tmp_path / "images/0004.png"
    whole = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + whole[24:29]
    path.write_bytes(whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:])
    assert_refused(tmp_path, r"0004\.png: .*limit of 250 megapixels")


@layouts_but()
def test_more_views_than_the_limit(tmp_path, write, monkeypatch):
    write(tmp_path, KnownScene())
    monkeypatch.setattr(limits, "MAX_VIEWS", 11)
    assert_refused(tmp_path, "lists 12 views, and the limit is 11")


def test_too_many_frames_are_refused_before_any_is_read(tmp_path):
    (tmp_path / "transforms.json").write_text(json.dumps({"frames": [{}] * 100_001}))
    assert_refused(tmp_path, "100,001 views, and the limit is 100,000")


@pytest.mark.parametrize(
    ("write", "name", "limit"),
    [
        (write_transforms, "transforms.json", limits.MAX_FILE_BYTES),
        (write_colmap, "sparse/0/cameras.bin", limits.MAX_FILE_BYTES),
        (write_colmap_text, "sparse/0/images.txt", limits.MAX_STREAMED_BYTES),
        (write_scannet, "pose/0004.txt", limits.MAX_FILE_BYTES),
        (write_spaces, "models.json", limits.MAX_FILE_BYTES),
    ],
)
def test_a_file_past_the_limit(tmp_path, write, name, limit):
    write(tmp_path, KnownScene())
    os.truncate(tmp_path / name, limit + 1)  # sparse
    assert_refused(tmp_path, f"{name}: has .* MB, and the limit")
    (tmp_path / name).unlink()


def test_counts_that_disagree(tmp_path):
    write_llff(tmp_path, KnownScene())
    (tmp_path / "images/0004.png").unlink()
    assert_refused(tmp_path, r"poses_bounds\.npy: has 12 poses.*11 in images")


def test_an_unlisted_colmap_camera(tmp_path):
    write_colmap_text(tmp_path, KnownScene())
    (tmp_path / "sparse/0/cameras.txt").write_text("1 SIMPLE_PINHOLE 48 32 40 24 16")
    assert_refused(tmp_path, r"images\.txt: uses camera 7")


@pytest.mark.parametrize("write", [write_transforms, write_colmap, write_llff, write_spaces])
@pytest.mark.parametrize("size", [(40, 32), (HEIGHT, WIDTH)])
def test_another_aspect_ratio(tmp_path, write, size):
    write(tmp_path, KnownScene())
    Image.new("RGB", size).save(tmp_path / "images/0004.png")
    assert_refused(tmp_path, rf"0004\.png: is {size[0]}x{size[1]}, but its camera is 48x32")


def test_a_size_that_the_principal_point_does_not_explain(tmp_path):
    write_scannet(tmp_path, KnownScene())
    Image.new("RGB", (36, 24)).save(tmp_path / "color/0004.png")
    assert_refused(tmp_path, r"intrinsic_color\.txt: the principal point.*36x24")


@layouts_but(write_llff)
@pytest.mark.parametrize("left", [0, 1])
def test_too_few_views(tmp_path, write, left):
    write(tmp_path, KnownScene())
    for path in image_files(tmp_path)[left:]:
        path.unlink()
    assert_refused(tmp_path, f"(?s)too few views: {left} of 12.*{12 - left} with no image file")


def test_cameras_at_one_point(tmp_path):
    scene = KnownScene()
    scene.c2w[:, :3, 3] = [1, 2, 3]
    write_colmap(tmp_path, scene)
    assert_refused(tmp_path, "all cameras are at one point")


@pytest.mark.parametrize(
    ("model", "terms", "named"),
    [
        ("FOV", [0.9], "FOV with omega"),
        ("FULL_OPENCV", [0.1, 0, 0, 0, 0, 0.1, 0, 0], "FULL_OPENCV with k4"),
        ("THIN_PRISM_FISHEYE", [0.1, 0, 0, 0, 0, 0, 0, 0.1], "THIN_PRISM_FISHEYE with sy1"),
        ("EUCM", [0.5, 1], "EUCM"),
    ],
)
def test_colmap_models_that_nerfstudio_cannot_represent(tmp_path, model, terms, named):
    write_colmap_text(tmp_path, KnownScene(), model=model, params=[40, 40, 24, 16, *terms])
    assert_refused(tmp_path, rf"cameras\.txt: .*camera model {named}.*image_undistorter")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"camera_model": "FISHEYE624"}, "camera model FISHEYE624"),
        ({"fl_x": None, "fl_y": None}, "no focal length"),
        ({"fl_x": None, "camera_angle_x": 60}, "radians"),
        ({"fl_x": 0}, "must be positive"),
        ({"cx": "24,5"}, "24,5"),
        ({"transform_matrix": KnownScene().c2w[0].T.tolist()}, "transposed"),
        ({"transform_matrix": np.eye(3).tolist()}, "12 or 16 numbers"),
        ({"mask_path": "masks/0011.png"}, "mask masks/0011.png is absent"),
        ({"file_path": "images/0000.png"}, "two different poses"),
    ],
)
def test_faulty_frames(tmp_path, change, cause):
    write_transforms(tmp_path, KnownScene())
    edit_json(tmp_path / "transforms.json", lambda top: top["frames"][0].update(change))
    assert_refused(tmp_path, rf"transforms\.json.*{cause}")


def test_two_folders_that_could_be_the_images(tmp_path):
    write_transforms(tmp_path, KnownScene())
    shutil.copytree(tmp_path / "images", tmp_path / "left")
    (tmp_path / "images").rename(tmp_path / "right")
    assert_refused(tmp_path, r"\(left, right\)\. Rename the right one to images")
