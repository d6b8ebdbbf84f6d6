"""Cut-out subjects, passers-by and frames, as both methods read them."""

import numpy as np
import pytest
from PIL import Image

from gnt_pretrain_ns.corpus.index import load_scene
from radnerf_ns.common.captures.checking.corrected import ReadingOptions
from radnerf_ns.common.captures.letterbox import find_letterbox
from radnerf_ns.common.datamanager import CaptureDataManagerConfig
from radnerf_ns.common.synth import write_scene
from tests.support.edits import edited, frames, is_subject, passer_by, true_depth, with_masks

SHAPE = (120, 160)
Y, X = np.mgrid[:120, :160] - np.array([59.5, 79.5])[:, None, None]


@pytest.fixture(scope="module")
def garden(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("garden") / "scene", views=40, width=160, height=120)


def with_alpha(garden, folder, alpha):
    return edited(garden, folder, lambda index, frame, rgb: np.dstack([rgb, np.uint8(255 * alpha(index, frame))]))


def as_both_read(folder, **options):
    """The masking, and which pixels of test view 8 each method scores."""
    dataset = CaptureDataManagerConfig(data=folder, check_cameras=False, **options).setup().eval_dataset
    scene = load_scene(folder, ReadingOptions(correction={}, **options))
    mask = dataset.get_data(1).get("mask", np.ones((*SHAPE, 1), bool))[..., 0]
    np.testing.assert_array_equal(scene.read(8, to_score=True)[..., 3] > 0, mask)
    assert (dataset.masking.alpha_hides, dataset.masking.notes) == (scene.masking.alpha_hides, scene.masking.notes)
    return dataset.masking, np.asarray(mask)


@pytest.mark.slow
@pytest.mark.parametrize("size", [(0.35, 0.7), (0.8, 1.0)])
def test_a_passer_by_in_alpha_is_a_hole(garden, tmp_path, size):
    folder = with_alpha(garden, tmp_path / "scene", lambda index, _: ~passer_by(index, SHAPE, size))
    masking, mask = as_both_read(folder)
    assert masking.alpha_hides and (mask == ~passer_by(8, SHAPE, size)).all()
    assert as_both_read(folder, find_masks=False)[1].all()


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [np.where(X + Y == -139, 254 / 255, 1), np.full(SHAPE, 0.8)])
def test_a_little_transparency_hides_nothing(garden, tmp_path, alpha):
    folder = with_alpha(garden, tmp_path / "scene", lambda *_: alpha)
    masking, mask = as_both_read(folder)
    assert masking.alpha_hides and mask.all()
    np.testing.assert_array_equal(
        load_scene(folder, ReadingOptions()).read(8)[..., :3], Image.open(garden / "images/0008.png")
    )


def test_a_round_vignette_in_alpha_or_in_masks_cuts_nothing_out(garden, tmp_path):
    inside = np.hypot(X, Y) < 58
    assert as_both_read(with_alpha(garden, tmp_path / "alpha", lambda *_: inside))[0].alpha_hides
    folder = edited(garden, tmp_path / "masks", lambda *it: it[2])
    masking, mask = as_both_read(with_masks(folder, lambda index, _: inside & ~passer_by(index, SHAPE, (0.15, 0.3))))
    assert not masking.masks_cut_out and not mask[~inside].any()


def test_a_plain_round_subject_is_cut_out(garden, tmp_path):
    disc = np.dstack([np.full((*SHAPE, 3), 200), 255 * (np.hypot(X, Y) < 48)]).astype(np.uint8)
    assert not as_both_read(edited(garden, tmp_path / "scene", lambda *_: disc))[0].alpha_hides


@pytest.mark.parametrize("channels", [3, 4])
def test_a_black_or_wholly_transparent_photograph_is_left_out(garden, tmp_path, channels):
    nothing = np.full((*SHAPE, channels), (2, 2, 2) if channels == 3 else (90, 90, 90, 0), np.uint8)
    assert not as_both_read(edited(garden, tmp_path / "scene", lambda i, _, rgb: nothing if i == 8 else rgb))[1].any()


def test_the_index_notices_masks_that_were_written_anew(garden, tmp_path):
    folder = with_masks(edited(garden, tmp_path / "scene", lambda *it: it[2]), lambda _, it: is_subject(garden, it))
    assert load_scene(folder, ReadingOptions(correction={})).masking.masks_cut_out
    for mask in folder.glob("masks/*"):
        Image.fromarray(~np.array(Image.open(mask))).save(mask)
    assert not load_scene(folder, ReadingOptions(correction={}), check_files=True).masking.masks_cut_out


def test_alpha_around_a_subject_or_in_the_distance_is_empty(garden, tmp_path):
    keeps = {"subject": lambda _, it: is_subject(garden, it), "near": lambda _, it: abs(true_depth(garden, it) - 3) < 3}
    for name, keep in keeps.items():
        masking, mask = as_both_read(with_alpha(garden, tmp_path / name, keep))
        assert not masking.alpha_hides and mask.all()


@pytest.mark.slow
def test_masks_of_a_subject_are_told_from_masks_of_a_passer_by(garden, tmp_path):
    keeps = {
        True: lambda _, frame: is_subject(garden, frame),
        False: lambda index, _: ~passer_by(index, SHAPE, (0.8, 1)),
    }
    for cuts_out, keep in keeps.items():
        folder = with_masks(edited(garden, tmp_path / str(cuts_out), lambda *it: it[2]), keep)
        masking, mask = as_both_read(folder)
        assert masking.masks_cut_out == cuts_out and (mask == keep(8, frames(garden)[8])).all()
        assert (load_scene(folder, ReadingOptions()).read(8)[~mask] == 255).all() == cuts_out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("inside", "colour"),
    [
        ((abs(X) < 74) & (abs(Y) < 54), 0),
        (abs(Y) < 45, 0),
        (abs(X) < 30, 0),
        (np.hypot(X, Y) < 62, 0),
        (abs(Y) < 50 + X**2 / 600, 0),
        ((abs(X) < 74) & (abs(Y) < 54), 255),
    ],
    ids=["border", "letterbox", "pillarbox", "fisheye", "undistorted", "white"],
)
def test_a_frame_is_left_out_and_little_else(garden, tmp_path, inside, colour):
    folder = edited(garden, tmp_path / "scene", lambda _, __, rgb: np.where(inside[..., None], rgb, np.uint8(colour)))
    masking, mask = as_both_read(folder)
    assert not mask[~inside].any() and mask.sum() > 0.92 * inside.sum() and "frame" in masking.notes[0]


@pytest.mark.parametrize("colour", [0, 255])
def test_a_plain_ground_is_no_frame(garden, colour):
    photographs = [
        (np.array(Image.open(garden / it["file_path"])), is_subject(garden, it)) for it in frames(garden)[::4]
    ]
    assert find_letterbox([rgb for rgb, _ in photographs]) is None
    for keep in (lambda subject: subject), (lambda _: np.hypot(2 * X, Y) < 50), (lambda _: 5 * np.sin(X) - 20 < Y):
        assert find_letterbox([np.where(keep(it)[..., None], rgb, np.uint8(colour)) for rgb, it in photographs]) is None
