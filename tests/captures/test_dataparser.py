"""The parser's frame, its default splits, and the rays of each lens against OpenCV's projections."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from radnerf_ns.common.captures.poses import normalise
from radnerf_ns.common.dataparser import CaptureParserConfig
from radnerf_ns.common.errors import InputError
from tests.support.captures import (
    COUNT,
    HEIGHT,
    WIDTH,
    KnownScene,
    write_blender,
    write_colmap,
    write_transforms,
)

pytestmark = pytest.mark.filterwarnings("ignore:Using a non-tuple sequence")


def parse(root, split="train"):
    return CaptureParserConfig(data=root).setup().get_dataparser_outputs(split)


def indices(outputs):
    return [int(path.stem) for path in outputs.image_filenames]


def camera_rays(root):
    """[height, width, 3] in the camera's frame, with OpenCV axes."""
    camera = parse(root).cameras[0]
    return (camera.generate_rays(0).directions @ camera.camera_to_worlds[:, :3]).double().numpy() * [1, -1, -1]


@pytest.mark.slow
def test_loading_the_parser_leaves_data_managers_and_numba_alone():
    code = "import sys, radnerf_ns.common.dataparser; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "radnerf_ns.common.captures" in modules
    assert not {"nerfstudio.configs.dataparser_configs", "nerfstudio.engine.trainer", "numba"} & set(modules)


@pytest.mark.parametrize("degrees", [0, 50, 90, 150, 180])
def test_normalised_cameras_are_upright_centred_and_fill_the_cube(degrees):
    c2w = Rotation.from_rotvec(np.radians(degrees) * np.array([0.6, 0.8, 0])).as_matrix() @ KnownScene().c2w[:, :3]
    poses, transform, scale = normalise(c2w)
    up = poses[:, :, 1].mean(axis=0)
    np.testing.assert_allclose(up / np.linalg.norm(up), [0, 0, 1], atol=1e-12)
    np.testing.assert_allclose(poses[:, :, 3].mean(axis=0), 0, atol=1e-12)
    assert np.abs(poses[:, :, 3]).max() == pytest.approx(1)
    np.testing.assert_allclose(np.linalg.det(poses[:, :, :3]), 1)
    np.testing.assert_allclose(scale * (c2w[:, :, 3] @ transform[:, :3].T + transform[:, 3]), poses[:, :, 3])


def test_cameras_that_look_down_from_opposite_headings():
    c2w = np.array([[[1, 0, 0, 0], [0, 0, 1, 5], [0, -1, 0, 0]], [[-1, 0, 0, 1], [0, 0, 1, 5], [0, 1, 0, 0]]], float)
    np.testing.assert_allclose(normalise(c2w)[0][:, :, 2], [[0, 0, 1]] * 2, atol=1e-12)


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize(("unit", "offset"), [(1000, 0), (1, [4.5e5, 5.4e6, 300])])
def test_the_frame_ignores_unit_origin_and_split_and_leads_back(tmp_path, split, unit, offset):
    scene = KnownScene()
    scene.c2w[:, :3, 3] = scene.c2w[:, :3, 3] * unit + offset
    write_transforms(tmp_path, scene)
    outputs = parse(tmp_path, split)
    poses = outputs.cameras.camera_to_worlds
    np.testing.assert_allclose(poses, normalise(KnownScene().c2w[:, :3])[0][indices(outputs)], atol=1e-6)
    original = outputs.transform_poses_to_original_space(poses, "opengl")
    np.testing.assert_allclose(original, scene.c2w[indices(outputs), :3], rtol=0, atol=1e-6 * unit)


def test_blender_tests_on_its_test_file(tmp_path):
    write_blender(tmp_path, KnownScene(), test=[3, 4])
    assert indices(parse(tmp_path, "val")) == indices(parse(tmp_path, "test")) == [3, 4]
    assert indices(parse(tmp_path)) == [0, 1, 2, *range(5, COUNT)]
    (tmp_path / "transforms_test.json").unlink()
    assert indices(parse(tmp_path, "test")) == [1]  # which the training file lists too
    assert indices(parse(tmp_path)) == [0, 2, *range(5, COUNT)]


@pytest.mark.parametrize(
    ("lists", "train", "test"),
    [
        ({"train": [1, 2, 3], "val": [4], "test": [3, 5]}, [1, 2], [3, 5]),
        ({"train": [1, 2], "val": [4]}, [1, 2], [4]),
        ({"train": range(10)}, list(range(10)), [10, 11]),
        ({"test": [11]}, list(range(11)), [11]),
    ],
)
def test_listed_splits(tmp_path, lists, train, test):
    top = {f"{split}_filenames": [f".\\images\\{i:04}.png" for i in listed] for split, listed in lists.items()}
    write_transforms(tmp_path, KnownScene(), **top)
    assert (indices(parse(tmp_path)), indices(parse(tmp_path, "test"))) == (train, test)


def test_a_listed_split_that_names_nothing(tmp_path):
    write_transforms(tmp_path, KnownScene(), test_filenames=["other.png"])
    with pytest.raises(InputError, match="test_filenames names no frame"):
        parse(tmp_path)


@pytest.mark.parametrize(
    ("model", "params", "opencv_terms"),
    [
        ("SIMPLE_PINHOLE", [40, 23, 17], [0, 0, 0, 0]),
        ("SIMPLE_RADIAL", [40, 23, 17, 0.1], [0.1, 0, 0, 0]),
        ("RADIAL", [40, 23, 17, 0.1, -0.05], [0.1, -0.05, 0, 0]),
        ("OPENCV", [40, 43, 23, 17, 0.1, -0.05, 0.01, -0.02], [0.1, -0.05, 0.01, -0.02]),
        ("FULL_OPENCV", [40, 43, 23, 17, 0.1, -0.05, 0.01, -0.02, 0.2, 0, 0, 0], [0.1, -0.05, 0.01, -0.02, 0.2]),
        ("SIMPLE_RADIAL_FISHEYE", [40, 23, 17, 0.1], [0.1, 0, 0, 0]),
        ("RADIAL_FISHEYE", [40, 23, 17, 0.1, -0.05], [0.1, -0.05, 0, 0]),
        ("OPENCV_FISHEYE", [40, 43, 23, 17, 0.1, -0.05, 0.03, 0.08], [0.1, -0.05, 0.03, 0.08]),
    ],
)
def test_rays_project_onto_their_own_pixels(tmp_path, model, params, opencv_terms):
    write_colmap(tmp_path, KnownScene(), model=model, params=params)
    matrix = np.array([[40, 0, 23], [0, 43 if 43 in params else 40, 17], [0, 0, 1]], float)
    project = cv2.fisheye.projectPoints if "FISHEYE" in model else cv2.projectPoints
    rays = camera_rays(tmp_path).reshape(-1, 1, 3)
    pixels = project(rays, np.zeros(3), np.zeros(3), matrix, np.array(opencv_terms, float))[0]
    centres = np.stack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT)), axis=-1) + 0.5
    np.testing.assert_allclose(pixels.reshape(HEIGHT, WIDTH, 2), centres, atol=1e-3)


@pytest.mark.parametrize("top", [{"camera_model": "OPENCV_FISHEYE"}, {"is_fisheye": True}])
def test_fisheye_in_json(tmp_path, top):
    write_transforms(tmp_path, KnownScene(), **top)
    assert np.arccos(camera_rays(tmp_path)[0, 0, 2]) == pytest.approx(np.hypot(23.5, 15.5) / 40, abs=1e-5)


def test_a_panorama_spans_the_sphere(tmp_path):
    write_transforms(tmp_path, KnownScene(), camera_model="EQUIRECTANGULAR")
    x, y, z = camera_rays(tmp_path)[0, 0]
    assert np.arctan2(x, z) == pytest.approx(-np.pi * (1 - 1 / WIDTH), abs=1e-4)
    assert np.arcsin(-y) == pytest.approx(np.pi / 2 * (1 - 1 / HEIGHT), abs=1e-4)


def test_distortion_as_a_list(tmp_path):
    terms = [0.1, 0.2, 0.3, 0.4, 0.01, 0.02]
    write_transforms(tmp_path, KnownScene(), distortion_params=terms)
    torch.testing.assert_close(parse(tmp_path).cameras.distortion_params[0], torch.tensor(terms))
