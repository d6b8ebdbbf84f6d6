"""Which of COLMAP's models is read, its newer cameras, and what stands in for damaged files."""

import shutil
import struct

import numpy as np
import pytest

from gnt_pretrain_ns.corpus.index import find_captures, load_scene
from radnerf_ns.common.captures import Lens, read_capture
from radnerf_ns.common.captures.checking.corrected import ReadingOptions
from radnerf_ns.common.dataparser import CaptureParserConfig
from radnerf_ns.common.errors import InputError
from tests.support.captures import (
    COUNT,
    HEIGHT,
    WIDTH,
    KnownScene,
    assert_scene,
    write_colmap,
    write_colmap_text,
    write_llff,
    write_transforms,
)


def add(root, write, *names, **options):
    """Copies these files of another layout into the capture, each to its own name or to a pair's second."""
    write(other := root.parent / "other", KnownScene(), **options)
    for name in names:
        old, new = name if isinstance(name, tuple) else (name, name)
        (root / new).parent.mkdir(parents=True, exist_ok=True)
        (other / old).rename(root / new)
    shutil.rmtree(other)


def keep_first(model, count):
    lines = (model / "images.txt").read_text().splitlines()
    (model / "images.txt").write_text("\n".join([line for line in lines if line.endswith(".png")][-count:]))


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    KnownScene().write_images(tmp_path / "scene/images")
    return tmp_path / "scene"


@pytest.mark.parametrize("largest", ["sparse/1", "sparse/10", "colmap/sparse/2"])
def test_the_model_with_most_images_is_read(root, largest):
    add(root, write_colmap_text, "sparse/0")
    keep_first(root / "sparse/0", 3)
    add(root, write_colmap, ("sparse/0", largest))
    capture = read_capture(root)
    assert_scene(capture)
    (note,) = capture.notes
    assert f"{largest} is used, with 12 images (sparse/0 has 3)" in note

    fragment = read_capture(root / "sparse/0")
    assert_scene(fragment, range(3), test=[0])
    assert fragment.notes == ("9 of 12 photographs have no pose (0003.png, 0004.png, 0005.png, ...)",)


@pytest.mark.parametrize(
    ("model", "given"),
    [
        ("sparse/1", "sparse/1"),
        ("sparse/1", "sparse"),
        ("sparse", "sparse"),
        ("sparse/0", "sparse/0/images.bin"),
        ("colmap/sparse/3", "colmap/sparse/3"),
        ("colmap/sparse/0", "colmap"),
    ],
)
def test_a_model_may_be_named_and_its_capture_is_found_once(root, model, given):
    add(root, write_colmap, ("sparse/0", model))
    shutil.copytree(root / "images", root / "masks")
    capture = read_capture(root / given)
    assert_scene(capture)
    assert all(view.mask == root / "masks" / view.name for view in capture.views)
    assert [path for path, _, _ in find_captures(root.parent, ReadingOptions())] == [root]


def test_the_index_notices_a_change_in_the_images_above_a_model(root):
    add(root, write_colmap, "sparse/0")
    assert len(load_scene(root / "sparse/0", ReadingOptions(), check_files=True).images) == COUNT
    (root / "images/0003.png").unlink()
    assert len(load_scene(root / "sparse/0", ReadingOptions(), check_files=True).images) == COUNT - 1


def test_a_whole_camera_of_a_rig_without_poses_is_counted(root):
    add(root, write_colmap, "sparse/0")
    (root / "images").rename(root / "left")
    KnownScene(names=["a.png", "b.png"]).write_images(root / "images/right")
    (root / "left").rename(root / "images/left")
    assert read_capture(root).notes[-1].startswith("2 of 14 photographs have no pose")


@pytest.mark.parametrize("name", ["images.bin", "cameras.bin"])
@pytest.mark.parametrize(
    ("write", "whole", "layout"),
    [(write_colmap_text, ("sparse/0", "sparse/1"), "COLMAP"), (write_llff, "poses_bounds.npy", "LLFF")],
)
def test_a_damaged_model_is_passed_over(root, name, write, whole, layout):
    add(root, write_colmap, "sparse/0")
    add(root, write, whole)
    (root / "sparse/0" / name).write_bytes(b"\1")
    capture = read_capture(root)
    assert_scene(capture)
    assert capture.layout == layout
    assert capture.notes[-1].startswith("Passed over") and f"sparse/0/{name}: cannot be read" in capture.notes[-1]


def test_damaged_transforms_are_passed_over_unless_named(root):
    add(root, write_colmap, "sparse/0")
    (root / "transforms.json").write_text('{"frames": [')
    assert read_capture(root).notes[0].startswith("Passed over transforms.json and read COLMAP")
    with pytest.raises(InputError, match="cut short"):
        read_capture(root / "transforms.json")


def test_nothing_stands_in_for_whole_files_that_cannot_be_followed(root):
    add(root, write_llff, "poses_bounds.npy")
    add(root, write_colmap_text, "sparse/0", model="EUCM", params=[40, 40, 24, 16, 0.5, 1])
    with pytest.raises(InputError, match="EUCM"):
        read_capture(root)
    add(root, write_transforms, "transforms.json", mask_path="absent.png")
    with pytest.raises(InputError, match=r"absent\.png"):
        read_capture(root)


def test_llff_does_not_stand_in_for_a_damaged_model_of_fisheyes(root):
    add(root, write_llff, "poses_bounds.npy")
    add(root, write_colmap_text, "sparse/0/cameras.txt", model="FISHEYE", params=[40, 40, 24, 16])
    with pytest.raises(InputError, match=r"images\.txt: .*it is absent"):
        read_capture(root)


def with_camera(root, suffix, number, model, parameters):
    add(root, write_colmap, "sparse/0", suffix=suffix)
    binary = struct.pack(f"<QIiQQ{len(parameters)}d", 1, 7, number, WIDTH, HEIGHT, *parameters)
    text = f"7 {model} {WIDTH} {HEIGHT} {' '.join(map(str, parameters))}".encode()
    (root / f"sparse/0/cameras{suffix}").write_bytes(binary if suffix == ".bin" else text)
    return root


@pytest.mark.parametrize("suffix", [".bin", ".txt"])
@pytest.mark.parametrize(
    ("number", "model", "parameters", "expected"),
    [
        (13, "DIVISION", [30, 31, 23, 15, 0], Lens((WIDTH, HEIGHT), 30, 31, 23, 15)),
        (14, "SIMPLE_FISHEYE", [30, 23, 15], Lens((WIDTH, HEIGHT), 30, 30, 23, 15, projection="fisheye")),
        (15, "FISHEYE", [30, 31, 23, 15], Lens((WIDTH, HEIGHT), 30, 31, 23, 15, projection="fisheye")),
    ],
)
def test_newer_models(root, suffix, number, model, parameters, expected):
    assert read_capture(with_camera(root, suffix, number, model, parameters)).views[0].lens == expected


@pytest.mark.parametrize("suffix", [".bin", ".txt"])
def test_a_panoramas_rays_project_to_their_pixels_as_colmap_defines_it(root, suffix):
    with_camera(root, suffix, 17, "EQUIRECTANGULAR", [WIDTH, HEIGHT])
    camera = CaptureParserConfig(data=root).setup().get_dataparser_outputs().cameras[0]
    right, up, backward = (camera.generate_rays(0).directions @ camera.camera_to_worlds[:, :3]).numpy().T
    columns = (0.5 + np.arctan2(right, -backward) / (2 * np.pi)) * WIDTH
    rows = (0.5 - np.arcsin(up) / np.pi) * HEIGHT
    np.testing.assert_allclose([columns, rows], np.mgrid[:WIDTH, :HEIGHT] + 0.5, atol=1e-3)


@pytest.mark.parametrize("suffix", [".bin", ".txt"])
@pytest.mark.parametrize(
    ("number", "model", "count"),
    [(11, "RAD_TAN_THIN_PRISM_FISHEYE", 16), (12, "SIMPLE_DIVISION", 4), (16, "EUCM", 6), (99, "NEW", 3)],
)
def test_other_models_are_refused_by_name(root, suffix, number, model, count):
    with pytest.raises(InputError, match=f"camera model ({model}|number 99).* is not supported"):
        read_capture(with_camera(root, suffix, number, model, [20] * count))
