"""The scores that end a run, and the file that `ns-eval` writes."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from nerfstudio.scripts.eval import ComputePSNR

from gnt_pretrain_ns.methods import nerf_finetune
from radnerf_ns import cli
from radnerf_ns.api import Run
from radnerf_ns.common.errors import note_once
from radnerf_ns.common.metrics import evaluation, images, lpips
from radnerf_ns.common.training.progress import worded_result

CAPTURE = Path(__file__).parents[1] / "stored/capture"
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_lpips")]


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    monkeypatch.setattr(evaluation, "_GLANCE_SECONDS", math.inf)


@pytest.fixture(params=["rad-nerf", "gnt"])
def make(request, make_trainer, make_gnt):
    if request.param == "rad-nerf":
        return make_trainer
    return lambda data, steps, options=(): make_gnt(data, steps, options, nerf_finetune)


def closing_line(trainer, capsys):
    trainer.train()
    return re.search("^Trained .*", capsys.readouterr().out, re.MULTILINE)[0]


@pytest.mark.parametrize(
    ("make", "options", "task_score"),
    [
        ("rad-nerf", {"pipeline.model.camera_optimizer.mode": "SO3xR3"}, None),
        ("gnt", {"task": "semantic"}, "miou"),
        ("gnt", {"task": "depth"}, "abs_rel"),
    ],
    indirect=["make"],
)
def test_a_run_ends_with_what_ns_eval_gives(make, capture, capsys, monkeypatch, options, task_score):
    trainer = make(capture, 3, options)
    with monkeypatch.context() as patch:
        patch.setattr(images, "load_lpips", lambda: pytest.fail("LPIPS may need a download"))
        line = closing_line(trainer, capsys)
    scores = Run(trainer.base_dir).pipeline.get_average_eval_image_metrics()
    task = f"{task_score} {scores[task_score]:.3f} and " if task_score else ""
    assert line.endswith(f"to {task}{scores['psnr']:.1f} dB on 4 test views. Next:")


def test_a_sample_has_the_whole_pictures_colours(trained, monkeypatch):
    monkeypatch.setattr("radnerf_ns.evaluation.views._GLANCE_RAYS", {"cpu": 300})
    monkeypatch.setattr("radnerf_ns.evaluation.views.GLANCE_VIEWS", 2)
    glance, scores = trained.pipeline.glance(), trained.pipeline.get_average_eval_image_metrics()
    assert worded_result(glance, trained.loop).endswith("on 2 test views, from a sample of the pixels")
    expected = np.mean([scores[f"images/{view.name}/psnr"] for view in glance.views])
    assert glance.scores["psnr"] == pytest.approx(expected, abs=0.7)
    view, lattice = glance.views[0], np.s_[2::5, 1::5]
    whole = view.render()["rgb"][lattice]
    assert (view.sample(lattice, whole[..., 0] >= 0)[0] - whole).abs().mean() < 1e-3


def test_a_costly_gnt_takes_shortcuts_and_says_so(make_gnt, capture, monkeypatch):
    trainer = make_gnt(capture, 0, {}, nerf_finetune)
    whole = trainer.pipeline.glance()
    monkeypatch.setattr("gnt_pretrain_ns.evaluation.views._MOST_RAYS", 2000)
    assert trainer.pipeline.glance().scores["psnr"] == pytest.approx(whole.scores["psnr"], abs=0.5)
    monkeypatch.setattr("gnt_pretrain_ns.evaluation.views._ENCODER_WORK", 2**22)
    monkeypatch.setattr(evaluation, "_GLANCE_SECONDS", 0)
    words = worded_result(trainer.pipeline.glance(), trainer.loop)
    assert words.endswith("on 1 test view, at reduced size, from a sample of the pixels")


def test_a_run_without_test_views_or_steps_says_so(make, capsys):
    line = closing_line(make(CAPTURE, 1, {"pipeline.datamanager.test_every": 0}), capsys)
    assert "dB on training batches, as nothing was held out" in line
    assert "dB" not in closing_line(make(CAPTURE, 0), capsys)


def test_a_score_that_fails_does_not_fail_the_run(make_trainer, capsys):
    trainer = make_trainer(CAPTURE, 1)
    trainer.pipeline.evaluator.glance = lambda: 1 / 0
    trainer.train()
    assert "could not be scored" in capsys.readouterr().out and any(trainer.checkpoint_dir.iterdir())


def test_ns_evals_file_is_strict_json(make, capture, tmp_path, monkeypatch):
    """Of one test view, which is perfect, and too small for SSIM and LPIPS."""
    trainer = make(capture, 0, {"pipeline.datamanager.test_views": ("0008.png",)})
    trainer.train()
    score = images.image_scores
    monkeypatch.setattr(images, "load_lpips", lambda: lpips.Lpips([]))
    monkeypatch.setattr(images, "image_scores", lambda _, target, mask: score(target[:8, :8], target[:8, :8]))
    ComputePSNR(trainer.base_dir / "config.yml", tmp_path / "scores.json").main()
    scores = json.loads((tmp_path / "scores.json").read_text(), parse_constant=pytest.fail)["results"]
    assert (scores["psnr"], scores["psnr_std"]) == (pytest.approx(100), 0) and not {"ssim", "lpips"} & set(scores)


def test_a_view_that_lacks_a_score_is_left_out_of_its_mean(trained, monkeypatch):
    values = iter([math.nan, 1, 0.2, 1, 0.4, 1, 0.6, 1])  # each view's, and then its sharp's
    monkeypatch.setattr(images, "ssim", lambda *_: next(values))
    scores = trained.pipeline.get_average_eval_image_metrics()
    assert (scores["ssim"], scores["ssim_std"]) == pytest.approx((0.4, 0.2)) and "images/0000.png/ssim" not in scores


def test_lpips_is_called_vggs_wherever_it_is_shown(trained, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(images, "load_lpips", lambda: lambda *_: 0.25)
    note_once.cache_clear()
    assert trained.pipeline.get_average_eval_image_metrics()["lpips"] == 0.25
    assert "lpips is LPIPS-VGG" in capsys.readouterr().out
    cli.report([trained.base_dir], tmp_path / "report.html")
    assert "(VGG)" in capsys.readouterr().out and "<th>lpips (VGG) ↓</th>" in (tmp_path / "report.html").read_text()
