"""7-Scenes, and the data sets that name their frames as it does."""

import shutil

import numpy as np
import pytest
from PIL import Image

from radnerf_ns.common.captures import Lens, read_capture
from radnerf_ns.common.captures.annotations import read_depth
from radnerf_ns.common.errors import InputError
from tests.support.annotations import save
from tests.support.captures import COUNT, MATRIX, KnownScene, assert_scene, write_seven_scenes


@pytest.mark.parametrize("given", [".", "seq-01"])
def test_a_scene_or_a_sequence(tmp_path, given):
    write_seven_scenes(tmp_path, KnownScene())
    save(tmp_path / "seq-01/frame-0003.depth.png", np.full((32, 48), 1500, np.uint16))
    capture = read_capture(tmp_path / given)
    assert_scene(capture)
    assert (capture.layout, capture.notes) == ("7-Scenes", ())
    assert [i for i, view in enumerate(capture.views) if view.depth] == [3]
    np.testing.assert_allclose(read_depth(capture.views[3].depth, (48, 32), capture.legend), 1.5, rtol=1e-6)


def test_the_split_goes_by_sequence(tmp_path):
    for sequence in ("seq-01", "seq-02", "seq-10"):
        write_seven_scenes(tmp_path, KnownScene(), sequence)
    (tmp_path / "TrainSplit.txt").write_bytes(b"sequence10\r\nsequence4\r\n")
    (tmp_path / "TestSplit.txt").write_bytes(b"sequence1\r\n\r\n")
    assert [view.role for view in read_capture(tmp_path).views] == np.repeat(
        ["test", "unused", "train"], COUNT
    ).tolist()
    for sequence in ("seq-02", "seq-10"):
        shutil.rmtree(tmp_path / sequence)
    assert_scene(read_capture(tmp_path))


def test_a_kinects_colour_and_depth_have_different_fields(tmp_path):
    write_seven_scenes(tmp_path, KnownScene())
    (tmp_path / "camera-intrinsics.txt").unlink()
    with pytest.raises(InputError, match=r"48x32 are not .*camera-intrinsics\.txt"):
        read_capture(tmp_path)
    for path in tmp_path.glob("*/*.png"):
        Image.new("RGB", (640, 480)).save(path)
    slopes = (np.arange(640) + 0.5 - 320) / 585
    save(tmp_path / "seq-01/frame-0000.depth.png", np.tile(np.uint16(2000 + 1000 * slopes), (480, 1)))
    capture = read_capture(tmp_path)
    assert capture.views[0].lens == Lens((640, 480), 525, 525, 320, 240) and "Kinect" in capture.notes[0]
    row = read_depth(capture.views[0].depth, (640, 480), capture.legend)[240]
    np.testing.assert_allclose(row[35:-35], 2 + (np.arange(35, 605) + 0.5 - 320) / 525, atol=0.003)
    assert np.isnan(row[:30]).all() and np.isnan(row[-30:]).all()


def test_intrinsics_in_a_sensors_description(tmp_path):
    write_seven_scenes(tmp_path, KnownScene(), "data")
    (tmp_path / "camera-intrinsics.txt").unlink()
    matrix = " ".join(map(str, MATRIX.ravel()))
    (tmp_path / "info.txt").write_text(f"m_colorWidth = 48\nm_calibrationColorIntrinsic = {matrix}\n")
    assert_scene(read_capture(tmp_path))
