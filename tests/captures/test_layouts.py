"""What is particular to a layout, and telling a capture from a folder of captures."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from radnerf_ns.common.captures import read_capture
from radnerf_ns.common.captures.read import NoCaptureError
from tests.support.captures import (
    COUNT,
    FOCAL,
    HEIGHT,
    MATRIX,
    WIDTH,
    WRITERS,
    KnownScene,
    assert_scene,
    capture_path,
    edit_json,
    every_layout,
    layouts_but,
    write_colmap,
    write_nerfpp,
    write_nsvf,
    write_realestate,
    write_scanned_object,
    write_spaces,
    write_transforms,
)


@pytest.mark.parametrize(
    ("prefixes", "roles"),
    [("000000000111", "tttttttttxxx"), ("000000011222", "tttttttuuxxx"), ("000000000000", "xtttttttxttt")],
)
def test_nsvf_prefixes(tmp_path, prefixes, roles):
    write_nsvf(tmp_path, KnownScene(names=[f"{prefix}_{i:04}_00.png" for i, prefix in enumerate(prefixes)]))
    names = {"t": "train", "x": "test", "u": "unused"}
    assert [view.role for view in read_capture(tmp_path).views] == [names[role] for role in roles]


@pytest.mark.parametrize(
    "text",
    ["40", "40 0 0 0", "40. 24. 16. 0.\n0. 0. 0.\n0.\n1.\n32 48", "80 48 32 0\n0 0 0\n1\n1", "40 0 24\n0 40 16\n0 0 1"],
)
def test_nsvf_intrinsics(tmp_path, text):
    write_nsvf(tmp_path, KnownScene())
    (tmp_path / "intrinsics.txt").write_text(text)
    assert_scene(read_capture(tmp_path))


def test_nsvf_goes_by_order_if_no_name_agrees(tmp_path):
    write_nsvf(tmp_path, KnownScene())
    for path in list((tmp_path / "rgb").iterdir()):
        path.rename(path.with_stem(f"frame{int(path.stem)}"))
    capture = read_capture(tmp_path)
    assert_scene(capture)
    assert "by order" in capture.notes[0]


def test_each_scanned_view_has_its_own_matrix(tmp_path):
    write_scanned_object(tmp_path, KnownScene())
    np.savetxt(tmp_path / "intrinsics/0003.txt", MATRIX + np.diag([1, 2, 0, 0]))
    lenses = [view.lens for view in read_capture(tmp_path).views]
    assert lenses[3] == replace(lenses[4], fx=FOCAL + 1, fy=FOCAL + 2)


@pytest.mark.parametrize("folder", ["test", "validation"])
def test_nerfpp_has_its_own_split(tmp_path, folder):
    write_nerfpp(tmp_path, KnownScene(), test=[3, 4, 5])
    (tmp_path / "test").rename(tmp_path / folder)
    (tmp_path / "outputs/run").mkdir(parents=True)
    assert_scene(read_capture(tmp_path), test=[3, 4, 5])


def test_spaces_pixel_aspect_ratio_and_principal_point(tmp_path):
    write_spaces(tmp_path, KnownScene())
    edit_json(tmp_path / "models.json", lambda rigs: rigs[0][0].update(pixel_aspect_ratio=1.5, principal_point=[3, 4]))
    lens = read_capture(tmp_path).views[0].lens
    assert (lens.size, lens.fx, lens.fy, lens.cx, lens.cy) == ((WIDTH, HEIGHT), FOCAL, 1.5 * FOCAL, 3, 4)


def test_another_programs_models_json_is_no_capture(tmp_path):
    (tmp_path / "models.json").write_text('{"best": "run 3"}')
    with pytest.raises(NoCaptureError):
        read_capture(tmp_path)


def test_realestate_never_takes_another_videos_frames(tmp_path):
    write_realestate(tmp_path, KnownScene(), "a")
    write_realestate(tmp_path, KnownScene(), "b")
    (tmp_path / "frames/a/0011.png").unlink()
    assert_scene(read_capture(tmp_path / "cameras/a.txt"), range(COUNT - 1))
    for folder in (tmp_path, tmp_path / "frames", tmp_path / "cameras"):
        with pytest.raises(NoCaptureError):
            read_capture(folder)


@layouts_but(write_realestate)
def test_a_folder_of_scenes_is_no_capture_whatever_their_names(tmp_path, write):
    write(tmp_path / "scene", KnownScene())
    for name in ("sparse", "colmap", "train", "test", "pose", "poses", "images", "rgb", "color", "intrinsics"):
        (tmp_path / name).symlink_to("scene")
    with pytest.raises(NoCaptureError):
        read_capture(tmp_path)


@pytest.mark.parametrize("name", ["sparse", "sparse/0", "colmap"])
def test_a_colmap_scene_that_is_named_as_a_models_folder(tmp_path, name):
    write_colmap(tmp_path / name, KnownScene())
    if name != "colmap":
        shutil.copytree(tmp_path / name / "sparse/0", tmp_path / name, dirs_exist_ok=True)
    with pytest.raises(NoCaptureError):
        read_capture(tmp_path)
    assert_scene(read_capture(tmp_path / name))


def test_a_scanned_object_called_train_beside_another_layout(tmp_path):
    write_scanned_object(tmp_path / "train", KnownScene())
    write_transforms(tmp_path / "truck", KnownScene())
    with pytest.raises(NoCaptureError):
        read_capture(tmp_path)


@every_layout
def test_each_layout_reads_back_as_the_scene(tmp_path, write):
    write(tmp_path, KnownScene())
    capture = read_capture(capture_path(tmp_path))
    assert_scene(capture)
    assert (capture.layout, capture.skipped, capture.notes) == (WRITERS[write], (), ())
    if write is not write_nerfpp:
        assert [view.name for view in capture.views] == KnownScene().names
