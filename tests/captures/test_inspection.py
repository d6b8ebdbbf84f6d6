"""`radnerf inspect`."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from radnerf_ns import cli
from radnerf_ns.common.errors import InputError
from tests.support.annotations import write_annotated
from tests.support.captures import (
    COUNT,
    KnownScene,
    capture_path,
    every_layout,
    image_files,
    write_colmap,
    write_llff,
    write_nerfpp,
    write_realestate,
    write_scannet,
    write_transforms,
)
from tests.support.labels import CORNER, labelme, shape, write


@pytest.fixture
def inspect(monkeypatch, capsys, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))

    def run(path, *flags):
        monkeypatch.setattr(sys, "argv", ["radnerf", "inspect", str(path), *flags])
        cli.main()
        output = capsys.readouterr().out
        return json.loads(output) if flags else output

    return run


@every_layout
def test_a_clean_capture(tmp_path, inspect, write):
    write(tmp_path, KnownScene())
    report = inspect(capture_path(tmp_path), "--json")
    assert (report["views"], report["split"]) == (COUNT, {"train": 10, "test": 2, "unused": 0})
    assert [(camera["size"], camera["views"]) for camera in report["cameras"]] == [([48, 32], COUNT)]
    np.testing.assert_allclose(report["bounds"]["max"], KnownScene().c2w[:, :3, 3].max(0))
    assert not any(report[key] for key in ("skipped", "photographs_without_pose", "far_poses", "pretraining_error"))


def test_the_depth_range_is_in_the_captures_unit(tmp_path, inspect):
    scene = KnownScene()
    write_transforms(tmp_path / "m", scene)
    scene.c2w[:, :3, 3] *= 1000
    write_transforms(tmp_path / "mm", scene)
    metres, millimetres = (scene["bounds"]["depth_range"] for scene in inspect(tmp_path, "--json")["scenes"])
    assert millimetres == pytest.approx({name: 1000 * depth for name, depth in metres.items()})


@pytest.mark.parametrize("write", [write_transforms, write_scannet, write_nerfpp])
def test_what_is_amiss_is_pointed_out(tmp_path, inspect, write):
    scene = KnownScene()
    scene.c2w[2], scene.c2w[5, :3, 3] = np.nan, 100
    write(tmp_path, scene)
    absent = image_files(tmp_path)[3]
    absent.rename(absent.with_name("extra.png"))
    for name in ("0004.jpg", "0004_depth.png"):
        Image.new("L", (48, 32)).save(absent.with_name(name))
    report, text = inspect(tmp_path, "--json"), inspect(tmp_path)
    folder = "train/rgb/" if write is write_nerfpp else ""
    assert (report["photographs_without_pose"], report["far_poses"]) == ([f"{folder}extra.png"], [f"{folder}0005.png"])
    assert sorted(frame["reason"] for frame in report["skipped"]) == ["no image file", "no valid pose"]
    assert all(name in text for name in ("0002", "0003", "0005.png", "extra.png"))


def test_labels_and_depth(tmp_path, inspect):
    write_annotated(tmp_path)
    (tmp_path / "depth/2.npy").write_bytes(b"")
    report = inspect(tmp_path, "--json")
    assert report["labels"] == {"views": 2, "error": None, "classes": ["floor", "wall", "cat"]}
    assert report["depth"]["views"] == 2 and "2.npy: cannot be read" in report["depth"]["error"]


def test_labels_that_no_frame_lists(tmp_path, inspect):
    write_colmap(tmp_path, KnownScene())
    write(tmp_path / "images/0003.json", labelme(shape("cat", CORNER)))
    write(tmp_path / "images/0004.json", labelme(shape("floor", [[0, 16], [48, 32]], "rectangle")))
    assert "Painted       cat 4.17%, floor 25% of 0003.png, 0004.png" in inspect(tmp_path)
    write(tmp_path / "images/0005.json", labelme(shape("cat", CORNER), size=(48, 48)))
    labels = inspect(tmp_path, "--json")["labels"]
    assert (labels["views"], labels["classes"]) == (3, ["cat", "floor"])
    assert "0005.json: is 48x48, another aspect ratio" in labels["error"]


def test_a_folder(tmp_path, inspect):
    write_transforms(tmp_path / "fisheye", KnownScene(), camera_model="OPENCV_FISHEYE")
    write_colmap(tmp_path / "colmap", KnownScene())
    write_llff(tmp_path / "broken", KnownScene())
    (tmp_path / "broken/images/0001.png").unlink()
    for video in ("10", "9"):
        write_realestate(tmp_path / "train", KnownScene(), video)
    report = inspect(tmp_path, "--json")
    broken, _, fisheye, *_ = scenes = report["scenes"]
    assert [scene["name"] for scene in scenes] == ["broken", "colmap", "fisheye", "train/frames/9", "train/frames/10"]
    assert (report["views"], broken["views"], fisheye["views"]) == (4 * COUNT, 0, COUNT)
    assert "has 12 poses" in broken["error"] and "fisheye cameras" in fisheye["pretraining_error"]
    assert inspect(tmp_path).endswith("Usable: 4 of 5 scenes, 48 views\n")


def test_nothing_usable_fails(tmp_path, inspect):
    with pytest.raises(InputError, match="radnerf pose"):
        inspect(tmp_path)
    (tmp_path / "scene").mkdir()
    (tmp_path / "scene/transforms.json").write_text("{")
    with pytest.raises(InputError, match="none of its captures"):
        inspect(tmp_path)


def test_names_stay_text(tmp_path, inspect):
    write_annotated(tmp_path / "[bold]:cat:[", classes=["[/red]", "\x1b[2J", "{0} é"])
    text = inspect(tmp_path)
    assert text.startswith("[bold]:cat:[\n") and r"[/red], \x1b[2J, {0} é" in text


@pytest.mark.slow
def test_writing_and_inspecting_a_scene_leave_torch_alone(tmp_path):
    code = "import sys, radnerf_ns.cli; radnerf_ns.cli.main(); sys.exit('torch' in sys.modules)"
    for arguments in ["synth", tmp_path, "--views=6", "--width=48", "--height=36"], ["inspect", tmp_path]:
        subprocess.run([sys.executable, "-c", code, *arguments], check=True)
