"""Which files count as a capture's labels, which photograph each belongs to, and what is said of the others."""

import json

import numpy as np
import pytest

from gnt_pretrain_ns.corpus.index import load_scene
from gnt_pretrain_ns.tasks import Semantic
from radnerf_ns.common.captures import read_capture
from radnerf_ns.common.captures.checking.corrected import ReadingOptions
from tests.support.annotations import LEGEND, write_annotated
from tests.support.captures import (
    COUNT,
    WRITERS,
    KnownScene,
    assert_scene,
    capture_path,
    write_nerfpp,
    write_seven_scenes,
    write_transforms,
)
from tests.support.labels import CORNER, boxes, coco, labelme, labels_of, shape, write

CAT = boxes(("cat", 0, 0, 16, 8))
CAT_VALUES = np.uint8(CAT == "cat")
OUTLINE = [np.ravel(CORNER).tolist()]
DRAWING = labelme(shape("cat", CORNER))
CLASSES = "background\ncat\ndog\n"


@pytest.fixture
def root(tmp_path):
    write_transforms(tmp_path, KnownScene())
    return tmp_path


def assert_cats(path, names):
    labels = labels_of(path)
    assert list(labels) == names
    for pixels in labels.values():
        np.testing.assert_array_equal(pixels, CAT)


@pytest.mark.parametrize("write_layout", [*WRITERS, write_seven_scenes])
def test_every_format_in_every_layout(tmp_path, write_layout):
    write_layout(tmp_path, KnownScene())
    home = capture_path(tmp_path)
    views = read_capture(home).views[3:6]
    write(home / "labels/classes.txt", CLASSES)
    write(home / f"labels/{views[0].image.stem}.png", CAT_VALUES)
    write(views[1].image.with_suffix(".json"), DRAWING)
    write(home / "annotations/instances_default.json", coco((views[2].image.name, "cat", OUTLINE)))
    assert_cats(home, [view.name for view in views])
    capture = read_capture(home)
    assert_scene(capture)
    assert capture.legend.classes == ("cat", "dog")
    assert [note[:22] for note in capture.notes] == ["3 views have labels in"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels/0003.png.png", CAT_VALUES),
        ("Labels/0003.PNG", CAT_VALUES),
        ("labels/images/3.tif", CAT_VALUES),
        ("labels/labels/0003_label.png", CAT_VALUES),
        ("SegmentationClass/0003.png", CAT_VALUES),
        ("labels/0003.JSON", DRAWING),
        ("labels/0003.jpg.json", "\ufeff" + json.dumps(DRAWING, indent=2).replace("\n", "\r\n")),
        ("labels/first try.json", labelme(shape("cat", CORNER), image="..\\images\\0003.png")),
        ("images/0003.json", labelme(shape("cat", CORNER), image="0004.png")),
        ("result.json", coco(("C:\\Users\\me\\images\\0003.JPG", "cat", OUTLINE))),
    ],
)
def test_names_and_places(root, name, content):
    write(root / "classes.txt", CLASSES)
    write(root / name, content)
    assert_cats(root, ["0003.png"])


def test_a_cvat_export_among_stray_files_labels_only_the_painted_frames(root):
    export = root / "labels/task_1"
    write(export / "labelmap.txt", "background:0,0,0::\ncat:200,0,0::\ndog:0,200,0::")
    for i in range(COUNT):
        write(export / f"SegmentationClass/{i:04}.png", np.uint8([[0, 0, 0], [200, 0, 0]])[CAT_VALUES * (i == 3)])
    for stray in ("SegmentationObject/0003.png", "../__MACOSX/0004.png", "._0005.png", "Thumbs.db", "0006.jpg"):
        write(export / stray, "stray")
    write(export / "notes.json", ["no annotation"])
    write(root / "images/0004.json", labelme())
    write(root / "images/0005.json", {"exposure": 0.01})
    write(root / "settings.json", "{damaged")
    assert_cats(root, ["0003.png"])
    assert len(read_capture(root).notes) == 1


def test_subfolders_tell_photographs_of_one_name_apart(tmp_path):
    write_nerfpp(tmp_path, KnownScene())
    for kind in ("rgb/{}.png", "pose/{}.txt", "intrinsics/{}.txt"):
        (tmp_path / "test" / kind.format("0008")).rename(tmp_path / "test" / kind.format("0003"))
    write(tmp_path / "labels/0003.json", DRAWING)
    assert "1 labels that fit several photographs (labels/0003)" in read_capture(tmp_path).notes[0]
    write(tmp_path / "labels/test/0003.json", DRAWING)
    write(tmp_path / "labels/test/0004.json", DRAWING)
    assert_cats(tmp_path, ["test/rgb/0003.png"])
    write(tmp_path / "train/labels/0003.json", DRAWING)
    assert_cats(tmp_path, ["test/rgb/0003.png", "train/rgb/0003.png"])


def test_the_frames_of_a_video_are_not_taken_for_those_of_ns_process_data(tmp_path):
    write_transforms(tmp_path, KnownScene([f"frame_{i:05}.png" for i in range(COUNT)]))
    write(tmp_path / "annotations/a.json", coco(("frame_000003.PNG", "cat", OUTLINE)))
    (note,) = read_capture(tmp_path).notes
    assert "match no photograph with a pose (frame_000003.PNG). Those have names such as frame_00000.png" in note


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"labels/0004.png": CAT_VALUES}, "has no list of classes"),
        ({"labels/0004.png": CAT_VALUES, "classes.json": "[1,"}, "classes.json: cannot be read as a list of classes"),
        ({"labels/0004.png": CAT_VALUES, "classes.txt": "a 1 2 3\nb 1 2 3"}, "line 2: b has the colour of an earlier"),
        ({"labels/0004.png": CAT_VALUES, "classes.txt": "\n"}, "names no class"),
        ({"labels/other.png": CAT_VALUES, "classes.txt": CLASSES}, "match no photograph with a pose (labels/other)"),
        ({"images/0004.json": json.dumps(DRAWING)[:50]}, "0004.json: cannot be read as JSON"),
        ({"labels/0004.json": labelme(shape("cat", CORNER, "cube"))}, 'the shape_type "cube" is not known'),
        ({"labels/0004.json": labelme(shape("cat", [[1, None]]))}, "entry 1 of shapes: cannot be read as a shape"),
        ({"labels/0004.json": labelme(shape("cat", CORNER, "mask", mask="AAAA"))}, "its mask is no PNG"),
        ({"labels/0004.json": labelme(size=(0, 5))}, "imageWidth and imageHeight are 0 and 5"),
        ({"a.json": coco(("0004.png", "cat", {"size": [32, 48], "counts": [5, 5]}))}, "the size of its image, 48x32"),
        ({"a.json": coco(("0004.png", "cat", OUTLINE)) | {"categories": []}}, "does not list its category_id, 7"),
    ],
)
def test_what_cannot_be_used_is_named_and_stops_nothing_else(root, files, words):
    write(root / "images/0003.json", DRAWING)
    for name, content in files.items():
        write(root / name, content)
    assert words in read_capture(root).notes[0]
    assert_cats(root, ["0003.png"])


def test_notes_on_labels_that_would_teach_nothing(root):
    write(root / "labels/0000.xml", "<annotation/>")
    assert "(0000.xml). They must be PNGs" in read_capture(root).notes[0]
    write(root / "labels/0000.json", DRAWING)
    _, one_class, only_test = read_capture(root).notes
    assert "only the class cat" in one_class and "test-every 0" in only_test


def test_listed_labels_are_the_only_ones(tmp_path):
    write_annotated(tmp_path)
    write(tmp_path / "labels/classes.txt", CLASSES)
    write(tmp_path / "images/0003.json", DRAWING)
    assert list(labels_of(tmp_path)) == ["0002.png", "0005.png"]
    assert read_capture(tmp_path).legend == LEGEND


@pytest.mark.parametrize("poses", ["transforms.json", "poses/transforms.json"])
def test_the_index_notices_new_and_changed_labels(root, poses):
    text = (root / "transforms.json").read_text()
    path = write(root / poses, text.replace("images/", "../images/") if "/" in poses else text)
    options = ReadingOptions(correction={})
    assert not any(load_scene(path, options, check_files=True).label_images)
    for name in ("cat", "horse"):
        write(root / "labels/coco.json", coco(("0003.png", name, OUTLINE)))
        load_scene(path, options, check_files=True)
        scene, task = load_scene(path, options), Semantic(["dog", name])
        assert task.training_views(scene) == [3]
        np.testing.assert_array_equal(task.read(scene, 3), np.where(CAT_VALUES, 1, np.nan))
