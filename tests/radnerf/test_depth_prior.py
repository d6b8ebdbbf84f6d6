"""What rad-nerf takes for known before it trains."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from radnerf_ns.common.captures.masking import Masking
from radnerf_ns.kernels.interface import CHANNELS, DEPTH, DISTORTION, OPACITY
from radnerf_ns.prior import finding
from radnerf_ns.training.losses import depth_prior_loss

PRIOR = "pipeline.model.depth_prior"
FEW = {
    "pipeline.datamanager.train_views": ("0003.png", "0004.png", "0006.png"),
    "pipeline.datamanager.test_views": ("0002.png", "0005.png"),
}


def guidance(trainer):
    return trainer.pipeline._guidance


@pytest.fixture
def copy(capture, tmp_path):
    return shutil.copytree(capture, tmp_path / "scene")


@pytest.fixture(scope="module")
def sensed(make_trainer, capture):
    return make_trainer(capture, 100, FEW | {PRIOR: "auto"})


@pytest.fixture(scope="module")
def matched(make_trainer, capture):
    return make_trainer(capture, 100, FEW | {PRIOR: "stereo"})


def test_fog_around_a_surface_costs_more_than_the_surface():
    rays = torch.zeros(3, CHANNELS)
    rays[:, [OPACITY, DEPTH, DISTORTION]] = torch.tensor([[1, 0.5, 0], [1, 0.5, 0.2], [1, 0.3, 0]])
    exact, foggy, short = (depth_prior_loss(ray[None], torch.tensor([0.5]), torch.ones(1)) for ray in rays)
    assert exact == 0 and foggy > 0 and short == pytest.approx(0.2)


def test_the_gnts_depth_is_right_where_it_is_sure(sensed, matched):
    truth, found = guidance(sensed).prior, guidance(matched).prior
    errors = (found.distances / truth.distances - 1).abs()
    sure, unsure = (errors[(truth.weights > 0) & ((found.weights > 0.5) == is_sure)] for is_sure in (True, False))
    assert len(sure) > 0.04 * errors.numel() and sure.median() < min(0.04, unsure.median() / 3)


@pytest.mark.slow
def test_few_views_learn_a_better_scene_with_either(make_trainer, capture, sensed, matched, without_lpips):
    trainers = make_trainer(capture, 100, FEW), sensed, matched
    assert sensed.pipeline.seconds_trained > 0 == trainers[0].pipeline.seconds_trained
    for trainer in trainers:
        trainer.train()
    plain, *guided = (trainer.pipeline.get_average_eval_image_metrics() for trainer in trainers)
    for each in guided:
        assert each["psnr"] > plain["psnr"] + 0.5 and each["abs_rel"] < 0.85 * plain["abs_rel"]
    assert ["trained_on_depth_maps" in each for each in (plain, *guided)] == [False, True, False]
    resumed = make_trainer(capture, 101, FEW | {PRIOR: "auto", "load_dir": matched.base_dir})
    assert resumed.pipeline.config.model.depth_prior == "stereo"
    assert make_trainer(capture, 101, FEW | {"load_dir": sensed.base_dir}).pipeline.evaluator.was_taught_depth


@pytest.mark.parametrize("kind", ["sensor", "stereo"])
def test_only_training_views_take_part(make_trainer, copy, sensed, matched, kind, monkeypatch):
    for file in (*copy.glob("images/*.png"), *copy.glob("depth/*.png")):
        if file.name not in FEW["pipeline.datamanager.train_views"]:
            Image.fromarray(np.asarray(Image.open(file))[::-1] // 2).save(file)
    files, read = set(), Masking.read
    monkeypatch.setattr(Masking, "read", lambda self, file, *rest: files.add(file.name) or read(self, file, *rest))
    found = guidance(make_trainer(copy, 1, FEW | {PRIOR: kind}))
    expected = guidance(sensed if kind == "sensor" else matched)
    assert files == set(FEW["pipeline.datamanager.train_views"])
    assert torch.equal(found.prior.distances, expected.prior.distances)
    assert torch.equal(found.prior.weights, expected.prior.weights)


def test_views_too_far_apart_to_match_go_without(make_trainer, capture, capsys):
    apart = {"pipeline.datamanager.train_views": ("0001.png", "0009.png", "0017.png"), PRIOR: "stereo"}
    assert guidance(make_trainer(capture, 1, FEW | apart)).name == "none" and "hardly agree" in capsys.readouterr().out


def test_depth_maps_in_another_scale_are_left_out(make_trainer, copy, capsys):
    for file in copy.glob("depth/*.png"):
        Image.fromarray(np.asarray(Image.open(file)) // 2).save(file)
    assert guidance(make_trainer(copy, 1, {PRIOR: "auto"})).name == "none"
    assert "typically 0.50 times as far" in " ".join(capsys.readouterr().out.split())


def test_one_bad_depth_map_costs_only_itself(make_trainer, copy, capsys):
    Image.new("L", (96, 72)).save(copy / "depth/0006.png")
    make_trainer(copy, 1, FEW | {PRIOR: "auto"})
    printed = " ".join(capsys.readouterr().out.split())
    assert "8 bits" in printed and "Depth prior: the depth maps of 2 views" in printed


@pytest.mark.parametrize(("views", "steps", "is_used"), [(FEW, 5000, True), (FEW, 10, False), ({}, 50_000, False)])
def test_the_gnt_is_asked_only_where_it_pays(make_trainer, copy, monkeypatch, views, steps, is_used):
    shutil.rmtree(copy / "depth")
    calls = []
    monkeypatch.setattr(finding, "_from_stereo", lambda *arguments: (calls.append(1), 0.0))
    make_trainer(copy, steps, views | {PRIOR: "auto"})
    assert bool(calls) == is_used
