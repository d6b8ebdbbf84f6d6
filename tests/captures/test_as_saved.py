"""Captures as people really save them give the same scene as clean ones."""

import shutil
import unicodedata
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from radnerf_ns.common.captures import locate, read_capture
from tests.support.captures import (
    COUNT,
    FOCAL,
    HEIGHT,
    WIDTH,
    KnownScene,
    assert_scene,
    capture_path,
    edit_json,
    every_layout,
    image_files,
    image_folders,
    layouts_but,
    write_blender,
    write_colmap,
    write_colmap_text,
    write_llff,
    write_nerfpp,
    write_realestate,
    write_scannet,
    write_spaces,
    write_transforms,
)

WITHOUT_2_AND_3 = [0, 1, *range(4, COUNT)]


def resize_all(folder, size):
    for path in folder.iterdir():
        Image.open(path).resize(size).save(path)


def other_extensions(root):
    for i, path in enumerate(image_files(root)):
        Image.open(path).save(path.with_suffix(".PNG" if i % 2 else ".tif"))
        path.unlink()


def stray_files(root):
    for folder in [root, *(path for path in root.rglob("*") if path.is_dir())]:
        for name in ("Thumbs.db", ".DS_Store", "._0001.png", "._0001.txt", "notes.txt"):
            (folder / name).write_bytes(b"\0\5\26\7")


def windows_text(root):
    for path in [*root.rglob("*.txt"), *root.rglob("*.json")]:
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")


def renamed_folder(root):
    for folder in image_folders(root):
        shutil.copytree(folder, folder.with_name("depth"))
        resize_all(folder.with_name("depth"), (5, 5))
        folder.rename(folder.with_name("my photos"))


@layouts_but(write_realestate)  # whose folder is the scene's name
def test_a_renamed_image_folder(tmp_path, write):
    write(tmp_path, KnownScene())
    renamed_folder(tmp_path)
    assert_scene(read_capture(tmp_path))


@every_layout
@pytest.mark.parametrize("change", [other_extensions, stray_files, windows_text])
def test_changes_to_the_files(tmp_path, write, change):
    write(tmp_path, KnownScene())
    change(tmp_path)
    assert_scene(read_capture(capture_path(tmp_path)))


@layouts_but(write_realestate)  # whose names are timestamps
@pytest.mark.parametrize("pattern", ["{}.png", "café v1.5 {:02}.png"])
def test_unpadded_numbers_spaces_and_accents(tmp_path, write, pattern):
    root = tmp_path / "año [1]"
    write(root, KnownScene(names=[pattern.format(i) for i in range(COUNT)]))
    for path in image_files(root):  # as macOS stores them
        path.rename(path.with_name(unicodedata.normalize("NFD", path.name)))
    assert_scene(read_capture(capture_path(root)))


def test_llff_rows_in_numeric_order(tmp_path):
    write_llff(tmp_path, KnownScene())
    for path in (tmp_path / "images").iterdir():
        path.rename(path.with_stem(str(int(path.stem))))
    capture = read_capture(capture_path(tmp_path))
    assert_scene(capture)
    assert "2 before 10" in capture.notes[0]


@every_layout
@pytest.mark.parametrize("scale", [0.25, 2])
def test_images_resized_after_calibration(tmp_path, write, scale):
    write(tmp_path, KnownScene())
    for folder in image_folders(tmp_path):
        resize_all(folder, (int(WIDTH * scale), int(HEIGHT * scale)))
    assert_scene(read_capture(capture_path(tmp_path)), scale=scale)


@pytest.mark.parametrize("write", [write_transforms, write_colmap, write_llff])
def test_the_largest_reduced_copy_is_used(tmp_path, write):
    write(tmp_path, KnownScene())
    for factor in (2, 16):
        shutil.copytree(tmp_path / "images", tmp_path / f"images_{factor}")
        resize_all(tmp_path / f"images_{factor}", (WIDTH // factor, HEIGHT // factor))
    shutil.rmtree(tmp_path / "images")
    assert_scene(read_capture(capture_path(tmp_path)), scale=0.5)


@layouts_but(write_llff)
def test_absent_images_are_skipped_and_never_replaced(tmp_path, write):
    write(tmp_path, KnownScene())
    shutil.copytree(image_folders(tmp_path)[-1], tmp_path / "images_2")
    for path in image_files(tmp_path)[2:4]:
        path.unlink()
    capture = read_capture(capture_path(tmp_path))
    assert_scene(capture, WITHOUT_2_AND_3, test=[0, 8] if write in (write_blender, write_nerfpp) else [0, 10])
    (note,) = capture.notes
    assert "2 with no image file" in note and "0002" in note and "0003" in note


@every_layout
def test_poses_that_are_not_finite_are_skipped(tmp_path, write):
    scene = KnownScene()
    scene.c2w[2], scene.c2w[3, 0, 3] = -np.inf, np.nan
    write(tmp_path, scene)
    capture = read_capture(capture_path(tmp_path))
    assert_scene(capture, WITHOUT_2_AND_3, test=[0, 8] if write in (write_blender, write_nerfpp) else [0, 10])
    assert [frame.reason for frame in capture.skipped] == ["no valid pose"] * 2


@every_layout
def test_geo_referenced_poses_keep_their_precision(tmp_path, write):
    scene = KnownScene()
    scene.c2w[:, :3, 3] += [4.5e5, 5.4e6, 300]
    write(tmp_path, scene)
    assert_scene(read_capture(capture_path(tmp_path)), c2w=scene.c2w)


@pytest.mark.parametrize(
    "patterns",
    [
        [".\\images\\{}.png"],
        ["C:\\Users\\me\\scan\\Images\\{}.PNG"],
        ["/home/nobody/scan/input/{}.jpg"],
        ["images/{}"],
        ["images/{}.png", "/home/nobody/scan/images/{}.png"],
    ],
)
def test_paths_from_elsewhere(tmp_path, patterns):
    def edit(top):
        for i, frame in enumerate(top["frames"]):
            frame["file_path"] = patterns[i % len(patterns)].format(frame["file_path"][-8:-4])

    write_transforms(tmp_path, KnownScene())
    edit_json(tmp_path / "transforms.json", edit)
    assert_scene(read_capture(capture_path(tmp_path)))


def test_an_absent_folder_is_not_replaced_by_its_sibling(tmp_path):
    def edit(top):
        top["frames"] += [{**frame, "file_path": f"right/{frame['file_path']}"} for frame in top["frames"]]
        for frame in top["frames"][:COUNT]:
            frame["file_path"] = f"left/{frame['file_path']}"

    write_transforms(tmp_path, KnownScene())
    edit_json(tmp_path / "transforms.json", edit)
    (tmp_path / "moved/left").mkdir(parents=True)
    (tmp_path / "images").rename(tmp_path / "moved/left/images")
    capture = read_capture(capture_path(tmp_path))
    assert_scene(capture)
    assert [frame.name[:5] for frame in capture.skipped] == ["right"] * COUNT


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (write_transforms, "transforms.json"),
        (write_blender, "transforms_test.json"),
        (write_llff, "poses_bounds.npy"),
        (write_spaces, "models.json"),
        (write_realestate, "cameras/0a1b.txt"),
    ],
)
def test_the_path_may_name_the_file(tmp_path, write, name):
    write(tmp_path, KnownScene())
    assert_scene(read_capture(tmp_path / name))


def test_a_moved_folder_for_each_frame_takes_linear_work(tmp_path, monkeypatch):
    images = [tmp_path / f"moved/{frame}/rgb/image.png" for frame in range(100)]
    for image in images:
        image.parent.mkdir(parents=True)
        image.touch()
    spies = {name: Mock(wraps=getattr(locate, name)) for name in ("visible", "natural_key")}
    for name, spy in spies.items():
        monkeypatch.setattr(locate, name, spy)
    assert locate.locate_images(tmp_path, [f"/elsewhere/{frame}/rgb/image.png" for frame in range(100)]) == images
    assert max(spy.call_count for spy in spies.values()) < 30 * len(images)


def test_a_frame_overrides_the_top_of_its_file(tmp_path):
    write_transforms(tmp_path, KnownScene(), k1=0.1)
    own = {"w": 20, "h": 30, "fl_x": 25, "fl_y": 26, "cx": 9, "cy": 16, "k1": 0, "p2": 0.01}
    edit_json(tmp_path / "transforms.json", lambda top: top["frames"][-1].update(own))
    Image.new("RGB", (40, 60)).save(tmp_path / "images/0000.png")
    first, second = (view.lens for view in read_capture(capture_path(tmp_path)).views[:2])
    assert (first.size, first.fx, first.fy, first.cx, first.cy) == ((40, 60), 50, 52, 18, 32)
    assert (first.distortion, second.distortion) == ((0, 0, 0, 0, 0, 0.01), (0.1, 0, 0, 0, 0, 0))
    assert (second.size, second.fx) == ((WIDTH, HEIGHT), FOCAL)


def test_scale_in_a_matrix_is_dropped(tmp_path):
    scene = KnownScene()
    scene.c2w[:, :3, :3] *= 0.01
    write_transforms(tmp_path, scene)
    assert_scene(read_capture(capture_path(tmp_path)))


def test_colmap_text_without_its_empty_lines(tmp_path):
    write_colmap_text(tmp_path, KnownScene())
    path = tmp_path / "sparse/0/images.txt"
    path.write_text(path.read_text().replace("\n\n", "\n"))
    assert_scene(read_capture(capture_path(tmp_path)))


@pytest.mark.parametrize("folder", ["sparse", "colmap/sparse/0"])
def test_colmap_model_elsewhere(tmp_path, folder):
    write_colmap(tmp_path, KnownScene())
    model = (tmp_path / "sparse/0").rename(tmp_path / "model")
    shutil.copytree(model, tmp_path / folder, dirs_exist_ok=True)
    assert_scene(read_capture(capture_path(tmp_path)))


def test_llff_serves_when_colmap_names_no_image_that_is_there(tmp_path):
    write_colmap(tmp_path, KnownScene(names=[f"IMG_{i}.png" for i in range(COUNT)]))
    shutil.rmtree(tmp_path / "images")
    write_llff(tmp_path, KnownScene())
    assert_scene(read_capture(capture_path(tmp_path)))


def test_scannet_as_rad_nerf_names_it_and_reduced_from_the_sensor(tmp_path):
    write_scannet(tmp_path, KnownScene())
    (tmp_path / "color").rename(tmp_path / "images")
    (tmp_path / "pose").rename(tmp_path / "poses")
    shutil.rmtree(tmp_path / "intrinsic")
    np.savetxt(tmp_path / "intrinsics.txt", [[1170, 0, 647], [0, 1170, 483], [0, 0, 1]])
    resize_all(tmp_path / "images", (320, 240))
    lens = read_capture(capture_path(tmp_path)).views[0].lens
    expected = np.array([1170, 1170, 647, 483]) * [320 / 1296, 240 / 968, 320 / 1296, 240 / 968]
    np.testing.assert_allclose([lens.fx, lens.fy, lens.cx, lens.cy], expected)
