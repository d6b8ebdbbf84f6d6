"""Depth maps and label images, and that their faults stop only those who read them."""

import numpy as np
import pytest
from PIL import Image

from radnerf_ns.common.captures import read_capture
from radnerf_ns.common.captures.annotations import SCANNET_TABLE, UNLABELLED, Legend, read_depth, read_labels
from radnerf_ns.common.errors import InputError
from tests.support.annotations import LABELS, LEGEND, save, write_annotated
from tests.support.captures import KnownScene, assert_scene, write_scannet

SIZE = (3, 2)
NAN = np.nan


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("8.png", np.uint8(LABELS)),
        ("16.png", np.uint16(np.where(LABELS == 255, 65535, LABELS))),
        ("rgb8.png", np.uint8(np.dstack([LABELS] * 3))),
        ("rgb16.png", np.uint16(np.dstack([LABELS] * 3))),
        ("signed.npy", np.where(LABELS == 255, -1, LABELS)),
        ("float.npy", np.where(LABELS == 255, NAN, LABELS)[..., None]),
    ],
)
def test_label_formats(tmp_path, name, values):
    assert read_labels(save(tmp_path / name, values), SIZE, LEGEND).tolist() == [[0, 1, 2], [2, UNLABELLED, 0]]


def test_a_palette_image_gives_its_indices(tmp_path):
    image = Image.fromarray(np.uint8(LABELS))
    image.putpalette(np.random.default_rng(0).bytes(768))
    image.save(tmp_path / "a.png", transparency=255)
    assert read_labels(tmp_path / "a.png", SIZE, LEGEND).tolist() == [[0, 1, 2], [2, UNLABELLED, 0]]


def test_255_is_a_class_where_there_are_so_many(tmp_path):
    path = save(tmp_path / "a.png", np.uint16(LABELS))
    assert read_labels(path, SIZE, Legend(("a",) * 300, ignore=0)).tolist() == [[-1, 1, 2], [2, 255, -1]]
    assert read_labels(path, SIZE, Legend(("a",) * 300)).tolist() == LABELS.tolist()


@pytest.mark.parametrize(
    ("name", "values", "unit", "scale"),
    [
        ("a.png", np.uint16([[1000, 0, 2500], [65535, 40000, 1]]), None, 1),
        ("a.png", np.uint16([[1000, 0, 2500], [65535, 40000, 1]]), 0.002, 2),
        ("a.npy", np.array([[1, 0, 2.5], [np.inf, 40, 0.001]]), None, 1),
        ("a.npy", np.float32([[[1, NAN, 2.5], [-1, 40, 0.001]]]), 3, 3),
    ],
)
def test_depth_units_and_holes(tmp_path, name, values, unit, scale):
    depth = read_depth(save(tmp_path / name, values), SIZE, Legend(depth_unit=unit))
    assert depth.dtype == np.float32
    np.testing.assert_allclose(depth, scale * np.array([[1, NAN, 2.5], [NAN, 40, 0.001]]), rtol=1e-6)


def test_other_sizes_take_the_value_under_each_centre(tmp_path):
    values = np.arange(54, dtype=np.float32).reshape(6, 9)
    path = save(tmp_path / "a.npy", values)
    np.testing.assert_array_equal(read_depth(path, SIZE, LEGEND), values[1::3, 1::3])
    doubled = np.kron(np.where(values, values, NAN), np.ones((2, 2)))
    np.testing.assert_array_equal(read_depth(path, (18, 12), LEGEND), doubled)


def test_scannet_depth_fits_its_colour_at_any_reduction(tmp_path):
    path = save(tmp_path / "a.npy", np.ones((480, 640), np.float16))
    for width, height in [(1296, 968), (579, 432), (666, 497), (320, 240)]:
        assert read_depth(path, (width, height), LEGEND).shape == (height, width)


@pytest.mark.parametrize(
    ("read", "name", "values", "cause"),
    [
        (read_labels, "a.png", np.uint8(LABELS + 1), "the label 3, but the capture names 3 classes"),
        (read_labels, "a.npy", LABELS / 2, "the label 0.5"),
        (read_labels, "a.jpg", np.uint8(LABELS), "JPEG changes the values"),
        (read_labels, "a.png", np.uint8(np.dstack([LABELS, LABELS, LABELS // 2])), "not colours"),
        (read_depth, "a.png", np.uint8(LABELS), "8 bits"),
        (read_depth, "a.npy", np.ones((90, 20)), "another aspect ratio"),
        (read_depth, "a.npy", np.ones((0, 3)), "one number for each pixel"),
        (read_depth, "a.npy", np.array([{}]), "cannot be read"),
    ],
)
def test_files_that_are_refused(tmp_path, read, name, values, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read(save(tmp_path / name, values), SIZE, LEGEND)


@pytest.mark.parametrize(
    "classes",
    [["floor", None, "cat"], {"2": "cat", "0": "floor", "-1": "void"}, {"cat": 2, "floor": 0}],
)
def test_transforms_with_some_frames_annotated(tmp_path, classes):
    write_annotated(tmp_path, classes=classes, ignore_label=255, depth_unit_scale_factor=2)
    capture = read_capture(tmp_path)
    assert (capture.legend, capture.notes) == (Legend(("floor", "", "cat"), 255, None, 2), ())
    assert [i for i, view in enumerate(capture.views) if view.labels or view.depth] == [2, 5]
    view = capture.views[5]
    assert (read_depth(view.depth, view.lens.size, capture.legend) == 10).all()
    assert read_labels(view.labels, view.lens.size, capture.legend)[::16, ::16].tolist() == [[0, 1, 2], [2, -1, 0]]


@pytest.mark.parametrize(
    ("top", "left_out"),
    [
        ({"classes": "floor, wall"}, "labels"),
        ({"classes": 3}, "labels"),
        ({"classes": [{"id": 0, "name": "floor"}]}, "labels"),
        ({"classes": {"1000000000000": "floor"}}, "labels"),
        ({"ignore_label": [0, 255]}, "labels"),
        ({"ignore_label": "none"}, "labels"),
        ({"depth_unit_scale_factor": "mm"}, "depth"),
        ({"depth_unit_scale_factor": 0}, "depth"),
    ],
)
def test_a_faulty_legend_leaves_out_only_what_it_explains(tmp_path, top, left_out):
    write_annotated(tmp_path, **top)
    capture = read_capture(tmp_path)
    assert_scene(capture)
    assert [note.split(".")[0] for note in capture.notes] == [f"Left out the {left_out}"]
    assert [kind for kind in ("labels", "depth") if not getattr(capture.views[2], kind)] == [left_out]


def test_absent_damaged_and_ambiguous_files_do_not_stop_the_capture(tmp_path):
    write_annotated(tmp_path)
    (tmp_path / "labels/2.png").unlink()
    (tmp_path / "labels/5.png").write_bytes(b"")
    for copy in ("a", "b"):
        (tmp_path / copy).mkdir()
        save(tmp_path / copy / "depth/2.npy", np.ones((2, 3)))
    (tmp_path / "depth").rename(tmp_path / "old")
    capture = read_capture(tmp_path)
    assert_scene(capture)
    assert "several others" in capture.notes[0] and "labels/2.png" in capture.notes[1]


def test_scannet(tmp_path):
    scene = tmp_path / "scans/scene0000_00"
    write_scannet(scene, KnownScene())
    save(scene / "label-filt/3.png", np.uint16([[0, 1, 7], [1163, 22, 9999]]))
    save(scene / "depth/4.png", np.full((4, 6), 1500, np.uint16))
    capture = read_capture(scene)
    assert [i for i, view in enumerate(capture.views) if view.labels or view.depth] == [3, 4]
    np.testing.assert_allclose(read_depth(capture.views[4].depth, SIZE, capture.legend), 1.5, rtol=1e-6)
    with pytest.raises(InputError, match=SCANNET_TABLE):
        read_labels(capture.views[3].labels, SIZE, capture.legend)

    rows = [
        "ID \traw_category\tnyu40id",
        "1\twall\t1",
        "7\tdesk\t14.0",
        "22\tbooks\t23",
        "1163\tbin\t39",
        "5\tother\t",
        "  ",
    ]
    (tmp_path / SCANNET_TABLE).write_text("\n".join(rows), encoding="utf-8-sig", newline="\r\n")
    labels = read_labels(capture.views[3].labels, SIZE, capture.legend)
    names = np.array([*capture.legend.classes, ""])[labels]
    assert names.tolist() == [["", "wall", "desk"], ["other furniture", "", ""]]
