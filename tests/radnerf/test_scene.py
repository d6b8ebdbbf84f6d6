"""The box and the background that a capture gets."""

import struct

import numpy as np
import pytest
import torch

from gnt_pretrain_ns.corpus.index import load_scene
from radnerf_ns.common.captures.checking.corrected import ReadingOptions
from radnerf_ns.common.synth import write_scene, writer
from radnerf_ns.common.synth.labels import Label
from radnerf_ns.common.synth.scene import Light, Material, World, block, direction, look_at
from radnerf_ns.common.synth.texture import Pattern
from radnerf_ns.scene.bounds import bounds_from_cameras
from tests.support.edits import edited, frames, is_subject, passer_by, with_cameras, with_masks

pytestmark = pytest.mark.usefixtures("without_lpips")


def box_of(trainer):
    """Its radius and the near plane, in metres."""
    field, frame = trainer.pipeline.model.field, trainer.pipeline.datamanager.train_dataparser_outputs
    return float(field.radius) / frame.dataparser_scale, float(field.near) / frame.dataparser_scale


def terrace(rng, views):
    """A walk of 4 m past a few posts 1 m away, before a town at 60 m."""

    def paint(period):
        return Material(next(iter(Pattern)), (rng.random(3), rng.random(3)), period, grain=0.8)

    posts = [block((x, 1, 0), (x + 0.25, 1.2, 1.3), paint(0.05), Label.WALL) for x in np.arange(-3, 3, 0.6)]
    town = [
        block((x, 60, z), (x + 4, 64, z + 4), paint(2), Label.WALL)
        for x in range(-60, 60, 4)
        for z in range(-30, 30, 4)
    ]
    eyes = np.linspace((-2, 0, 1.5), (2, 0, 1.5), views)
    return World(
        np.hstack(posts + town),
        Light(direction(-1.5, 0.6)),
        np.stack([look_at(eye, eye + np.eye(3)[1]) for eye in eyes]),
        1.1,
    )


@pytest.mark.slow
def test_a_skyline_leaves_the_foreground_its_box_and_its_depth_range(make_trainer, tmp_path, monkeypatch):
    monkeypatch.setitem(writer.KINDS, "terrace", terrace)
    folder = write_scene(tmp_path / "scene", kind="terrace", views=40, width=200, height=150)
    radius, near = box_of(make_trainer(folder, 0))
    assert 2 < radius < 6 and 0.2 < near < 1
    scene = load_scene(folder, ReadingOptions())
    assert scene.depths.near < scene.capture_transform.unit and scene.depths.far > 60 * scene.capture_transform.unit


def test_a_captures_own_points_give_the_box_where_nothing_matches(make_trainer, capture, tmp_path):
    points = np.random.default_rng(0).uniform(-0.3, 0.3, (900, 3)) + np.array([0.5, 0, 0.6])
    folder = with_cameras(
        edited(capture, tmp_path / "flat", lambda *it: it[2] * 0 + 9 + it[0]),
        tmp_path / "scene",
        ply_file_path="points.ply",
    )
    header = "ply\nformat binary_little_endian 1.0\nelement vertex 900\n" + "".join(
        f"property float {axis}\n" for axis in "xyz"
    )
    (folder / "points.ply").write_bytes(f"{header}end_header\n".encode() + struct.pack("<2700f", *points.ravel()))
    pipeline = make_trainer(folder, 0).pipeline
    frame = pipeline.datamanager.train_dataparser_outputs
    centre = frame.dataparser_scale * frame.dataparser_transform.numpy() @ [0.5, 0, 0.6, 1]
    assert pipeline.model.field.centre.tolist() == pytest.approx(centre, abs=0.01)


def test_without_features_the_box_follows_the_cameras():
    turns = np.linspace(0, 3, 9)
    axes = -np.stack([np.cos(turns), np.sin(turns), 0 * turns], -1)
    bounds = bounds_from_cameras([5, 6, 7] - 2 * axes, axes)
    assert bounds.centre == pytest.approx([5, 6, 7], abs=0.01) and bounds.radius == pytest.approx(2, abs=0.01)


def one_clear_pixel(index, _, rgb):
    rgba = np.dstack([rgb, np.full_like(rgb[..., 0], 255)])
    rgba[0, 0, 3] -= index == 3
    return rgba


def hole(index, _, rgb):
    blob = passer_by(index, rgb.shape[:2])[..., None] * (index % 8 > 0)
    return np.where(blob, np.uint8([255, 0, 255, 0]), np.dstack([rgb, np.full_like(rgb[..., 0], 255)]))


def framed(_, __, rgb):
    return np.pad(rgb[4:-4, 4:-4], ((4, 4), (4, 4), (0, 0)))


@pytest.mark.slow
@pytest.mark.parametrize("edit", [one_clear_pixel, hole, framed, lambda index, _, rgb: rgb * np.uint8(index != 3)])
def test_an_untidy_scene_trains_as_a_clean_one(make_trainer, capture, trained, tmp_path, edit):
    trainer = make_trainer(edited(capture, tmp_path / "scene", edit), 600)
    assert trainer.pipeline.sizes.background == "scene"
    # A hole in every view leaves few matches at this size, and they move the box.
    assert box_of(trainer) == pytest.approx(box_of(trained), rel=1 if edit is hole else 0.3)
    if edit in (hole, framed):
        trainer.train()
        errors = []
        for each in trainer, trained:
            camera, batch = trained.pipeline.datamanager.eval_dataloader.get_camera(1)
            errors.append((each.pipeline.model.get_outputs_for_camera(camera)["rgb"] - batch["image"])[5:-5, 5:-5])
        # A frame takes a quarter of the pixels. With find-masks off, the errors are 8 and 16 times the clean one.
        assert errors[0].square().mean() < 2 * errors[1].square().mean()
    else:
        assert len(trainer.pipeline.learner.pixels) == (28 - (edit is not one_clear_pixel)) * 96 * 72


@pytest.mark.slow
def test_the_box_follows_a_chosen_background(make_trainer, capture, tmp_path):
    folder = edited(
        capture, tmp_path / "scene", lambda _, it, rgb: np.dstack([rgb, np.uint8(255) * is_subject(capture, it)])
    )
    found, chosen = (box_of(make_trainer(folder, 0, {"pipeline.model.background": it}))[0] for it in (None, "scene"))
    assert found < 1.5 and chosen > 2


@pytest.mark.slow
def test_masks_that_keep_only_a_subject_leave_no_fog_around_it(make_trainer, capture, tmp_path):
    backdrop = np.random.default_rng(0).integers(256, size=(72, 96, 3), dtype=np.uint8)
    folder = edited(
        capture, tmp_path / "scene", lambda _, it, rgb: np.where(is_subject(capture, it)[..., None], rgb, backdrop)
    )
    trainer = make_trainer(with_masks(folder, lambda _, frame: is_subject(capture, frame)), 400)
    trainer.train()
    camera = trainer.pipeline.datamanager.eval_dataset.cameras[:1]
    opacity = trainer.pipeline.model.get_outputs_for_camera(camera)["accumulation"][..., 0]
    subject = torch.from_numpy(is_subject(capture, frames(capture)[0]))
    assert opacity[subject].median() > 0.9 and opacity[~subject].mean() < 0.03
