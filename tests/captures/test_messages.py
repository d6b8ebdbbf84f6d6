"""A file that cannot be parsed is refused with its line and the cause."""

import re

import numpy as np
import pytest
import tifffile

from radnerf_ns.common.captures import read_capture
from radnerf_ns.common.captures.images import read_rgba
from radnerf_ns.common.errors import InputError
from tests.support.captures import (
    KnownScene,
    capture_path,
    write_colmap_text,
    write_llff,
    write_nsvf,
    write_realestate,
    write_scannet,
    write_seven_scenes,
    write_spaces,
    write_transforms,
)

JSON = (write_transforms, "transforms.json")
POSE = (write_scannet, "pose/0004.txt")
CAMERAS = (write_colmap_text, "sparse/0/cameras.txt")
IMAGES = (write_colmap_text, "sparse/0/images.txt")


@pytest.mark.parametrize(
    ("write", "name", "content", "cause"),
    [
        (*JSON, b"", "it is empty"),
        (*JSON, b'{\n"frames": [\n', "line 2: it ends early"),
        (*JSON, b'{\n"w": 1,\n}', "a comma must not come before a closing bracket"),
        (*JSON, b'{\n"w": 1\n"h": 2}', "line 3, column 1: a comma or a closing bracket is missing"),
        (*JSON, b"{\n// lens\n}", "line 2, column 1: JSON has no comments"),
        (*JSON, b"{'w': 1}", "line 1, column 2: JSON takes only straight double quotes"),
        (*JSON, b'{\n"a": "images\\0.png"}', "line 2, column 13: a backslash must be doubled"),
        (*JSON, b'{"a": None }', '"None" stands where a value must be'),
        (*JSON, b'{\n"a": "caf\xe9"}', "line 2: it is not UTF-8"),
        (*JSON, b"[1]", "[1], in the file, is not an object"),
        (*JSON, b'{"frames": 3}', "3, in frames, is not a list"),
        (*JSON, b'{"frames": [{}]}', 'entry 1 of frames: cannot be read as a frame ("file_path" is missing'),
        (*JSON, b'{"frames": [{"file_path": "a", "transform_matrix": [[1], [1, 2]]}]}', "rows of transform_matrix"),
        (*POSE, b"1 0 0 0\n\n0 1 0 0,5\n", 'line 3: "0,5" is not a number: write decimals with a point'),
        (*POSE, b"1 0 0 0\n0 1 0\n0 0 1 0\n0 0 0 1", "line 2 has 3 numbers"),
        (*POSE, b"1 0 0 0\n0 1 0 0\n", "it ends on line 2, and there are 8 numbers, not 12 or 16"),
        (*POSE, "1 0 0 0".encode("utf-16"), "line 1: it is not UTF-8"),
        (*CAMERAS, b"# list\n7 PINHOLE 48 32 40 24 16", "line 2: PINHOLE has 4 parameters, not 3"),
        (*CAMERAS, b"7 PINHOLE 48.5 32 40 40 24 16", 'line 1: "48.5" is not a whole number'),
        (*CAMERAS, b"7 PINHOLE", "line 1: it must have an id"),
        (*IMAGES, b"", "it is empty"),
        (*IMAGES, b"\n1 1 0 0 0 0 O 0 7 0000.png", 'line 2: "O" is not a number'),
        (write_nsvf, "intrinsics.txt", b"f=40", 'line 1: "f=40" is not a number'),
        (write_realestate, "cameras/0a1b.txt", b"url\n\n0000 1 2", "line 3: it has 3 numbers"),
        (write_seven_scenes, "TestSplit.txt", b"sequence1\nthe rest", 'line 2: "the rest" is no name'),
        (write_spaces, "models.json", b"[[3]]", "3, in a list of views, is not an object"),
        (write_llff, "poses_bounds.npy", b"1 2 3 4 5 6 7 8", "is no .npy file"),
    ],
)
def test_the_line_and_the_cause(tmp_path, write, name, content, cause):
    write(tmp_path, KnownScene())
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{re.escape(cause)}"):
        read_capture(capture_path(tmp_path))


def test_a_lost_pose_as_windows_programs_print_it(tmp_path):
    write_scannet(tmp_path, KnownScene())
    (tmp_path / "pose/0004.txt").write_text("# lost\n" + "-1.#INF 1.#QNAN -nan(ind) -1.#IND00\n" * 4)
    assert [(frame.name, frame.reason) for frame in read_capture(tmp_path).skipped] == [("0004.txt", "no valid pose")]


@pytest.mark.parametrize("channels", [(), (3,), (4,)])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_float_tiffs_are_refused_by_name(tmp_path, channels, dtype):
    write_transforms(tmp_path, KnownScene())
    (tmp_path / "images/0004.png").unlink()
    path = tmp_path / "images/0004.tif"
    tifffile.imwrite(path, np.full((32, 48, *channels), 0.5, dtype), photometric="rgb" if channels else "minisblack")
    for read in (lambda: read_capture(tmp_path), lambda: read_rgba(path, (48, 32))):
        with pytest.raises(InputError, match=r"0004\.tif: is a TIFF of floating-point values"):
            read()
