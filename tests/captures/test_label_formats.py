"""What the pixels of each format of labels come to."""

import base64
import io

import numpy as np
import pytest
from matplotlib.path import Path as Outline
from PIL import ExifTags, Image, ImageOps

from gnt_pretrain_ns.tasks import Semantic
from radnerf_ns.common.captures import read_capture
from radnerf_ns.common.captures.labels.class_lists import read_class_list
from radnerf_ns.common.captures.labels.shapes import Polygon
from radnerf_ns.common.errors import InputError
from tests.support.captures import HEIGHT, WIDTH, KnownScene, write_transforms
from tests.support.labels import CORNER, boxes, coco, labelme, labels_of, shape, write

VALUES = np.uint8([[0, 1, 2], [2, 0, 1]])
NAMES = [["", "floor", "cat"], ["cat", "", "floor"]]
COLOURS = np.uint8([[0, 0, 0], [250, 50, 83], [9, 9, 200]])
LABELMAP = "# label:color_rgb:parts:actions\nbackground:0,0,0::\nfloor:250,50,83::\ncat:9,9,200::\n"


@pytest.fixture
def root(tmp_path):
    write_transforms(tmp_path, KnownScene())
    return tmp_path


def with_palette(values, colours, **info):
    image = Image.fromarray(np.uint8(values))
    image.putpalette(np.uint8(colours).tobytes())
    image.info.update(info)
    return image


@pytest.mark.parametrize(
    ("list_name", "classes", "image"),
    [
        ("classes.txt", "background\nfloor\ncat", VALUES),
        ("CLASSES.TXT", "\ufeffUnlabeled\r\n floor \r\n\r\ncat\r\n", np.dstack([VALUES] * 3)),
        ("classes.txt", "floor\ncat", VALUES - 1),
        ("classes.txt", "floor\ncat", np.uint16(VALUES) - 1),
        ("classes.txt", "floor\ncat", np.dstack([np.where(VALUES, VALUES - 1, 77), 255 * VALUES.clip(0, 1)])),
        ("classes.txt", "floor\ncat", with_palette((VALUES + 2) % 3, COLOURS, transparency=2)),
        ("classes.txt", "300 cat\n150: floor", np.uint16(VALUES) * 150),
        ("classes.txt", "cat #0909c8\nfloor 250 50 83", COLOURS[VALUES]),
        ("classes.txt", "cat 9 9 200\nfloor 250 50 83", np.uint8([[255] * 3, *COLOURS[1:]])[VALUES]),
        ("labels.txt", "__ignore__\n_background_\nfloor\ncat", with_palette(VALUES, 128 * np.eye(3, k=-1))),
        ("classes.json", {"1": "floor", "2": "cat"}, VALUES),
        ("labelmap.txt", LABELMAP, COLOURS[VALUES]),
        ("labelmap.txt", LABELMAP, VALUES),
        ("labelmap.txt", LABELMAP, with_palette(2 - VALUES, COLOURS[::-1])),
        ("labelmap.txt", LABELMAP.replace("0,0,0", "0,128,0"), np.uint8([[0, 128, 0], *COLOURS[1:]])[VALUES]),
        ("labelmap.txt", LABELMAP, np.uint16(VALUES)),
        ("labelmap.txt", LABELMAP, Image.fromarray((COLOURS - (COLOURS > 0))[VALUES]).quantize()),
    ],
)
def test_label_images(root, list_name, classes, image):
    write(root / "labels" / list_name, classes)
    write(root / "labels/0003.png", image)
    assert labels_of(root, (3, 2))["0003.png"].tolist() == NAMES


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("floor 1\noffice chair 2", ("", "floor", "office chair")),
        ("background: 0\nfloor: 1", ("", "floor")),
        ("1. floor\n2) wall\n3 - door", ("", "floor", "wall", "door")),
        ("name r g b\nfloor 1 2 3", ("floor",)),
        ("class_id,class_name\n1,floor", ("", "floor")),
        ("room 1\nroom 2", ("room 1", "room 2")),
        ("label\nwall 2", ("label", "wall 2")),
        ("cafe\u0301\n3.5 mm jack", ("caf\u00e9", "3.5 mm jack")),
    ],
)
def test_lists_as_people_write_them(tmp_path, text, names):
    assert read_class_list(write(tmp_path / "classes.txt", text)).names == names


def test_predictions_never_rename_what_was_painted(root):
    write(root / "labels/classes.txt", "unlabelled\nfloor\ncat")
    write(root / "labels/0003.png", VALUES)
    listed = write(root / "labels/classes.json", ["floor", "cat", "dog"])
    assert not labels_of(root) and "labels/predicted" in read_capture(root).notes[0]
    write(root / "labels/predicted/0004.png", VALUES)
    listed.rename(root / "labels/predicted/classes.json")
    painted, predicted = labels_of(root, (3, 2)).values()
    assert set(painted[VALUES == 1]) == {"floor"} and set(predicted[VALUES == 1]) == {"cat"}


def test_names_may_hold_numbers_and_spaces(tmp_path):
    text = "background:0,0,0::\n2 seater:1,2,3::\nwall 2:4,5,6:a,b:\ndoor:::"
    found = read_class_list(write(tmp_path / "labelmap.txt", text))
    assert found.names == ("", "2 seater", "wall 2", "door")
    assert found.colours == {(0, 0, 0): 0, (1, 2, 3): 1, (4, 5, 6): 2}


@pytest.mark.parametrize("mode", ["P", "RGB"])
def test_predictions_are_read_back_with_corrections_on_top(root, mode):
    task = Semantic(["background", "floor", "cat"])
    write(root / "labels/classes.json", task.classes)
    task.write(VALUES, None, root / "labels/0003")
    write(root / "labels/0003.png", Image.open(root / "labels/0003.png").convert(mode))
    corrections = shape("dog", CORNER), shape("__ignore__", [[32, 16], [48, 32]], "rectangle")
    write(root / "images/0003.json", labelme(*corrections))
    assert labels_of(root, (6, 4))["0003.png"][::2, ::2].tolist() == [
        ["dog", "floor", "cat"],
        ["cat", "background", ""],
    ]


def test_a_soft_edge_is_unknown_and_a_patch_of_another_colour_is_refused(root):
    write(root / "labels/labelmap.txt", LABELMAP)
    pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    pixels[3:11, 3:21] = COLOURS[1] // 2
    pixels[4:10, 4:20] = COLOURS[1]
    write(root / "labels/0003.png", pixels)
    np.testing.assert_array_equal(labels_of(root)["0003.png"], boxes(("floor", 4, 4, 20, 10)))
    pixels[20:24, 20:24] = 1, 200, 3
    write(root / "labels/0003.png", pixels)
    with pytest.raises(InputError, match=r"0003\.png: has the colour 1,200,3, which no class in .*labelmap\.txt"):
        labels_of(root)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (VALUES, "the label 2, but the capture names 2 classes.*start the list with `unlabelled`"),
        (COLOURS[VALUES], "the colour 250,50,83.*`chair 250 50 83`"),
        (np.zeros((40, 20), np.uint8), "20x40, another aspect ratio"),
        ("no image", "cannot be read as an image"),
    ],
)
def test_a_faulty_image_stops_only_those_who_read_it(root, image, cause):
    write(root / "labels/classes.txt", "floor\ncat")
    write(root / "labels/0003.png", image)
    assert read_capture(root).views[3].labels
    with pytest.raises(InputError, match=f"0003.png: .*{cause}"):
        labels_of(root)


def test_polygons_cover_the_pixels_whose_centres_they_hold():
    angles, rng = np.linspace(0, 6, 17), np.random.default_rng(0)
    points = [240, 160] + rng.uniform(30, 300, (17, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    centres = 10 * np.dstack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))).reshape(-1, 2) + 5
    covered = Polygon(points).covers((480, 320), (WIDTH, HEIGHT))
    np.testing.assert_array_equal(covered.ravel(), Outline(points).contains_points(centres))


def test_every_shape_of_labelme_drawn_at_ten_times_the_size(root):
    patch = io.BytesIO()
    Image.fromarray(np.kron(np.uint8([[1, 0, 1], [1, 1, 0]]), np.ones((10, 10), np.uint8))).save(patch, "PNG")
    shapes = [
        shape("floor", [[0, 0], [160, 0], [160, 80], [0, 80]], None),
        shape("background", [[200, 100], [100, 40]], "rectangle"),
        shape("box", [[400, -50], [900, -50], [900, 20], [400, 20]], "oriented_rectangle"),
        shape("ball", [[305, 55], [305, 71]], "circle"),
        shape("line", [[15, 155], [95, 155]], "line"),
        shape("strip", [[15, 205], [55, 205], [55, 245]], "linestrip"),
        shape(None, [[0, 300], [50, 320]], "rectangle"),
        shape("dot", [[255, 255]], "point"),
        shape("dot", [[275, 255], [295, 255]], "points"),
        shape("mask", [[400, 200], [429, 219]], "mask", mask=base64.b64encode(patch.getvalue()).decode()),
    ]
    write(root / "images/0003.json", labelme(*shapes, size=(480, 320)))
    expected = boxes(
        *[("floor", 0, 0, 16, 8), ("background", 10, 4, 20, 10), ("box", 40, 0, 48, 2), ("ball", 29, 4, 32, 7)],
        *[("line", 1, 15, 10, 16), ("strip", 1, 20, 6, 21), ("strip", 5, 20, 6, 25)],
        *[("dot", x, 25, x + 1, 26) for x in (25, 27, 29)],
        *[("mask", 40, 20, 41, 22), ("mask", 41, 21, 42, 22), ("mask", 42, 20, 43, 21)],
    )
    np.testing.assert_array_equal(labels_of(root)["0003.png"], expected)
    assert (labels_of(root, (480, 320))["0003.png"][:, 50] == "line").sum() == pytest.approx(6, abs=1)


@pytest.mark.parametrize(
    "segmentation",
    [
        [[2, 3, 4, 3, 4, 30, 2, 30], [40, 1, 41, 1, 41, 5, 40, 5]],
        {"size": [HEIGHT, WIDTH], "counts": [67, 27, 5, 27, 1155, 4, 251]},
        {"size": [HEIGHT, WIDTH], "counts": "S2k050nS1YOhSO"},  # from pycocotools
    ],
)
def test_coco_with_the_smaller_object_on_top(root, segmentation):
    floor = [[0, 0, 16, 0, 16, 8, 0, 8]]
    annotations = [("0003.png", "cat", segmentation), ("0003.png", "floor", floor), ("0005.png", "floor", floor)]
    write(root / "annotations/instances_default.json", coco(*annotations, ("0006.png", "box", [])))
    labels, capture = labels_of(root), read_capture(root)
    assert list(labels) == ["0003.png", "0005.png"] and capture.legend.classes == ("floor", "cat")
    expected = boxes(("floor", 0, 0, 16, 8), ("cat", 2, 3, 4, 30), ("cat", 40, 1, 41, 5))
    np.testing.assert_array_equal(labels["0003.png"], expected)
    np.testing.assert_array_equal(labels["0005.png"], boxes(("floor", 0, 0, 16, 8)))
    assert "1 annotations" in capture.notes[0] and "no polygon or mask" in capture.notes[0]


def write_turned(path, stored, orientation):
    """Returns the image as a viewer shows it."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(stored).save(path, exif=exif)
    return np.asarray(ImageOps.exif_transpose(Image.open(path)))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_labels_drawn_upright_follow_exif_back_to_the_stored_pixels(root, orientation):
    stored = np.kron(VALUES, np.ones((16, 16), np.uint8))
    write(root / "labels/classes.txt", "background\nfloor\ncat")
    write(root / "labels/0003.png", write_turned(root / "images/0003.png", stored, orientation))
    assert labels_of(root, (3 * 8, 2 * 8))["0003.png"][::8, ::8].tolist() == NAMES
    write(root / "labels/classes.json", ["unlabelled", "floor", "cat"])  # predictions are as the camera sees them
    write(root / "labels/0003.png", stored)
    assert labels_of(root)["0003.png"][::16, ::16].tolist() == NAMES


def test_labels_of_the_stored_pixels_follow_exif_where_the_camera_does(root):
    stored = np.kron(np.rot90(VALUES), np.ones((16, 16), np.uint8))
    write_turned(root / "images/0003.png", stored, 6)
    write(root / "labels/classes.txt", "background\nfloor\ncat")
    write(root / "labels/0003.png", stored)
    assert labels_of(root)["0003.png"][::16, ::16].tolist() == NAMES


def test_the_full_size_photograph_tells_the_turn_that_its_reduced_copy_lost(root):
    (root / "images").rename(root / "images_2")
    (root / "images").mkdir()
    write_turned(root / "images/0003.jpg", np.zeros((64, 96), np.uint8), 6)
    write(root / "transforms.json", (root / "transforms.json").read_text().replace("images/", "images_2/"))
    write(root / "images/0003.json", labelme(shape("cat", CORNER), size=(64, 96)))
    np.testing.assert_array_equal(labels_of(root)["0003.png"], boxes(("cat", 0, 24, 4, 32)))
