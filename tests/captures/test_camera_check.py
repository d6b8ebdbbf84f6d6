"""Cameras that contradict their photographs are corrected, left out or refused. Right ones are left alone."""

import numpy as np
import pytest
import torch
from nerfstudio.cameras.cameras import Cameras, CameraType
from PIL import Image
from scipy.spatial.transform import Rotation

from radnerf_ns.commands.inspect import report_on
from radnerf_ns.common.captures import Lens, read_capture
from radnerf_ns.common.captures.bearings import bearings
from radnerf_ns.common.captures.checking import corrected
from radnerf_ns.common.captures.checking.corrected import ReadingOptions, read_checked
from radnerf_ns.common.captures.split import SplitOptions
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.runs.opening import open_run
from radnerf_ns.common.synth import write_scene
from tests.support.edits import OPENCV, edited, frames, with_cameras

VIEWS = 20


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("room") / "scene", seed=3, index=2, views=VIEWS, width=160, height=120)


def checked(path, **split):
    return read_checked(path, ReadingOptions(SplitOptions(**split)))


def poses(capture):
    return np.array([view.c2w for view in capture.views])


def turned(c2w):
    c2w[:3, :3] = c2w[:3, :3] @ Rotation.from_rotvec([0.12, 0.1, 0]).as_matrix()
    return c2w


def transposed_rotation(c2w):
    c2w[:3, :3] = c2w[:3, :3].T.copy()
    return c2w


@pytest.mark.slow
def test_right_cameras_pass_without_a_word(room):
    found = checked(room)
    assert not found.capture.notes and found.verdict.error < 0.5 and len(found.train + found.test) == VIEWS
    np.testing.assert_array_equal(poses(found.capture), poses(read_capture(room)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda c2w: c2w @ OPENCV, "y and z reversed"),
        (np.linalg.inv, "inverted"),
        (lambda c2w: np.linalg.inv(c2w @ OPENCV), "inverted"),
        (transposed_rotation, "transposed"),
        (lambda c2w: c2w * [-1, 1, 1, 1], "along -x, +y and +z"),
        (lambda c2w: c2w[:, [1, 0, 2, 3]] * [-1, 1, 1, 1], "along +y, -x and +z"),
    ],
)
def test_another_convention_is_corrected_in_one_line(room, tmp_path, fault, words):
    found = checked(with_cameras(room, tmp_path / "scene", lambda _, c2w: fault(c2w)))
    np.testing.assert_allclose(poses(found.capture), poses(read_capture(room)), atol=1e-9)
    (line,) = found.capture.notes
    assert line.startswith("Corrected the poses") and words in line


@pytest.mark.slow
def test_small_photographs_far_apart_are_still_checked(capture, tmp_path):
    found = checked(with_cameras(capture, tmp_path / "scene", lambda _, c2w: c2w @ OPENCV), test_every=2)
    np.testing.assert_allclose(poses(found.capture), poses(read_capture(capture)), atol=1e-9)


def test_world_to_camera_matrices_of_an_exact_orbit_are_no_tripod(capture, tmp_path):
    def about_a_common_point(_, c2w):
        c2w[:3, 3] = 3 * c2w[:3, 2]
        return np.linalg.inv(c2w)

    orbit = with_cameras(capture, tmp_path / "orbit", about_a_common_point)
    inverted = ReadingOptions(correction={"convention": {"form": "inverse"}})
    assert np.linalg.norm(poses(read_checked(orbit, inverted).capture)[:, :, 3], axis=1) == pytest.approx(3)
    with pytest.raises(InputError, match="at one point"):
        read_checked(orbit, ReadingOptions(correction={}))


def test_a_mirrored_world_is_kept_and_named(room, tmp_path):
    folder = with_cameras(room, tmp_path / "scene", lambda _, c2w: np.diag([-1, 1, 1, 1]) @ c2w)
    found = checked(folder)
    np.testing.assert_array_equal(poses(found.capture), poses(read_capture(folder)))
    assert "mirrored" in found.capture.notes[0]


@pytest.mark.slow
def test_cameras_that_nothing_mends_are_refused_with_the_evidence(room, tmp_path):
    given, focal = [np.array(frame["transform_matrix"]) for frame in frames(room)], read_capture(room).views[0].lens.fx
    order, shear = np.random.default_rng(0).permutation(VIEWS), np.eye(4) + 0.3 * np.eye(4, k=1) * [1, 1, 1, 0]
    faults = {
        r"contradict the photographs.*pixels from where.*belongs to its image": {"pose": lambda i, _: given[order[i]]},
        "would span 17. degrees.*millimetres": {"fl_x": 4.25, "fl_y": 4.25},
        r"focal length of about \d+ pixels would fit": {"fl_x": 3 * focal, "fl_y": 3 * focal},
        "sheared": {"pose": lambda _, c2w: c2w @ shear},
        "transposed": {"pose": lambda _, c2w: c2w[:3].T},
    }
    for index, (message, fault) in enumerate(faults.items()):
        folder = with_cameras(room, tmp_path / str(index), **fault)
        for command in checked, report_on:
            with pytest.raises(InputError, match=message):
                command(folder)
    assert len(read_checked(tmp_path / "0", ReadingOptions(correction={})).capture.views) == VIEWS


def test_single_wrong_views_are_left_out_by_name_and_the_split_stays(room, tmp_path):
    def fault(index, c2w):
        c2w[:3, 3] += 500 * (index == 13)
        return turned(c2w) if index in (4, 8) else c2w

    folder = with_cameras(room, tmp_path / "scene", fault)
    found, report = checked(folder), report_on(folder)
    names = [[found.capture.views[view].name[2:4] for view in split] for split in (found.train, found.test)]
    assert found.verdict.left_out == ("0004.png", "0008.png", "0013.png") and "0013.png" in found.capture.notes[0]
    assert names[1] == ["00", "16"] and len(names[0]) == VIEWS - 5 and not {"04", "13"} & set(names[0])
    assert report["views"] == VIEWS - 3 and tuple(it["name"] for it in report["skipped"]) == found.verdict.left_out
    assert not report["photographs_without_pose"]


def test_test_photographs_decide_nothing_about_training(room, tmp_path):
    other = np.array(Image.open(room / "images/0012.png"))
    found = checked(edited(room, tmp_path / "scene", lambda index, _, rgb: other if index % 8 == 0 else rgb))
    assert found.train == checked(room).train
    np.testing.assert_array_equal(poses(found.capture), poses(read_capture(room)))


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["flat", "noise", "two views", "three far apart"])
def test_nothing_is_refused_for_lack_of_matches(room, tmp_path, fault):
    rng = np.random.default_rng(0)
    edits = {"flat": lambda rgb: rgb * 0 + 90, "noise": lambda rgb: rng.integers(256, size=rgb.shape, dtype=np.uint8)}
    views = {"two views": ("0001", "0002"), "three far apart": ("0001", "0010", "0019")}.get(fault, ())
    found = checked(edited(room, tmp_path / "scene", lambda *it: edits.get(fault, np.copy)(it[2])), train_views=views)
    assert not found.capture.notes and len(found.train) == (len(views) or VIEWS - 3)


def test_a_logo_on_every_photograph_does_not_outvote_the_scene(room, tmp_path):
    logo = np.kron(np.random.default_rng(0).integers(2, size=(8, 40, 1)), np.full((4, 4, 3), 255)).astype(np.uint8)
    found = checked(edited(room, tmp_path / "scene", lambda _, __, rgb: np.vstack([rgb[:-32], logo])))
    assert not found.capture.notes and found.verdict.error < 0.5


@pytest.mark.parametrize("projection", ["perspective", "fisheye", "equirectangular"])
def test_bearings_are_nerfstudios_rays(projection):
    terms = (0.0,) * 6 if projection == "equirectangular" else (-0.05, 0.01, 0.002, 0.001, 0.003, -0.002)
    lens, kind = Lens((80, 40), 40.0, 42.0, 39.0, 21.0, terms, projection), CameraType[projection.upper()]
    camera = Cameras(torch.eye(4)[None, :3], 40.0, 42.0, 39.0, 21.0, 80, 40, torch.tensor(terms), kind)
    xy = np.stack(np.meshgrid(np.arange(80), np.arange(40)), -1).reshape(1, -1, 2) + 0.5
    np.testing.assert_allclose(bearings([lens], xy)[0], camera.generate_rays(0).directions.view(-1, 3), atol=1e-3)


@pytest.mark.slow
@pytest.mark.usefixtures("without_lpips")
@pytest.mark.parametrize("method", ["rad-nerf", "gnt"])
def test_both_methods_train_on_corrected_cameras_as_on_right_ones(
    make_trainer, make_gnt, room, tmp_path, method, monkeypatch
):
    make, scores = make_gnt if method == "gnt" else make_trainer, []
    for name, axes in ("right", np.eye(4)), ("opencv", OPENCV):
        folder = with_cameras(room, tmp_path / name, lambda i, c2w, axes=axes: (turned(c2w) if i == 4 else c2w) @ axes)
        trainer = make(folder, 3)
        trainer.train()
        assert len(trainer.pipeline.datamanager.train_dataset) == VIEWS - 4
        scores.append(trainer.pipeline.get_average_eval_image_metrics()["psnr"])
    monkeypatch.setattr(corrected, "judge_cameras", None)  # the verdict is stored
    scores.append(open_run(trainer.base_dir)[1].get_average_eval_image_metrics()["psnr"])
    assert scores == pytest.approx([scores[0]] * 3, abs=1e-3)
    assert make(folder, 4, {"load_dir": trainer.base_dir}).step == 3
    unchecked = make(folder, 0, {"pipeline.datamanager.check_cameras": False})
    assert len(unchecked.pipeline.datamanager.train_dataset) == VIEWS - 3
