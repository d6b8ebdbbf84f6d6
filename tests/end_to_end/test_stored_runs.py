"""Runs that earlier releases wrote, which every release must open whole. Add some for each new format; change none.

A folder's name ends in its format. `rad-nerf-1` and `nerf-finetune-1` are older than release 0.3.0.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from nerfstudio.data.utils.colmap_parsing_utils import rotmat2qvec
from nerfstudio.utils.eval_utils import eval_setup

from gnt_pretrain_ns.methods import nerf_finetune
from radnerf_ns import cli
from radnerf_ns.common.captures import read_capture
from radnerf_ns.common.captures.checking import corrected
from radnerf_ns.common.errors import InputError
from tests.support.edits import OPENCV, with_masks

STORED = Path(__file__).parents[1] / "stored"
pytestmark = pytest.mark.usefixtures("without_lpips")
every_run = pytest.mark.parametrize("name", sorted(path.parent.name for path in STORED.glob("*/config.yml")))


def assert_scores(pipeline, name):
    scores = pipeline.get_average_eval_image_metrics()
    for score, value in json.loads((STORED / name / "scores.json").read_text()).items():
        assert scores[score] == pytest.approx(value, rel=1e-2 if score == "abs_rel" else 2e-3), score


def relocated(name, folder):
    run = shutil.copytree(STORED / name, folder / "moved here")
    cli.relocate(run, data=STORED / "capture")
    return run


def test_a_moved_run_says_how_to_mend_it(tmp_path):
    run = shutil.copytree(STORED / "rad-nerf-1", tmp_path / "moved here")
    with pytest.raises(InputError, match="radnerf relocate RUN"):
        eval_setup(run / "config.yml")
    before = (run / "config.yml").read_text()
    with pytest.raises(InputError, match=r"radnerf relocate .* --data NEW"):
        cli.relocate(run)
    assert (run / "config.yml").read_text() == before


@pytest.mark.slow
@every_run
def test_a_stored_run_scores_as_it_did(name, tmp_path):
    assert_scores(eval_setup(relocated(name, tmp_path) / "config.yml")[1], name)


@pytest.mark.slow
@every_run
def test_a_stored_run_resumes_with_its_optimisers(name, tmp_path):
    run = relocated(name, tmp_path)
    config = yaml.load((run / "config.yml").read_text(), yaml.Loader)
    config.load_dir, config.max_num_iterations = run, 43
    trainer = config.setup()
    trainer.setup()
    assert_scores(trainer.pipeline, name)
    (stored,) = (torch.load(path)["optimizers"] for path in run.glob("*/*.ckpt"))
    for part, optimizer in trainer.pipeline.optimizers.items():
        if part in stored:
            found, expected = (state.get("state", state) for state in (optimizer.state_dict(), stored.pop(part)))
            torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert not any(unused["state"] for unused in stored.values())
    trainer.train()
    assert (trainer._start_step, trainer.step) == (40, 43)
    assert eval_setup(run / "config.yml")[3] == 42


@pytest.mark.parametrize("name", ["rad-nerf-1", "one-decoder-1"])
def test_an_old_run_resumes_in_its_own_form_and_without_an_appearance_embedding(make_trainer, name):
    stored = yaml.load((STORED / name / "config.yml").read_text(), yaml.Loader).pipeline.model
    sizes = "log2_rows", "finest_resolution", "sampler_resolution", "hidden_width"
    options = {f"pipeline.model.{size}": getattr(stored, size) for size in sizes}
    trainer = make_trainer(STORED / "capture", 43, {**options, "load_dir": STORED / name})
    trainer.train()
    assert trainer.step == 43 and trainer.config.pipeline.model.appearance is False
    assert (trainer.pipeline.sizes.form, trainer.pipeline.sizes.num_decoders) == ("published", stored.num_decoders)


@pytest.mark.parametrize("file", sorted(STORED.glob("*/*.safetensors")), ids=lambda file: file.parent.name)
def test_stored_weights_score_as_their_run_did_and_train_on(make_gnt, file):
    options = {"pretrained": str(file), "pipeline.model.num_sources": None, "pipeline.model.num_samples": None}
    trainer = make_gnt(STORED / "capture", 2, options, nerf_finetune)
    assert_scores(trainer.pipeline, file.parent.name)
    trainer.train()
    assert trainer.step == 2


@pytest.mark.parametrize("name", ["appearance-1", "nerf-pretrain-1"])
def test_a_run_of_format_1_takes_up_no_unlisted_masks(tmp_path, name):
    capture = with_masks(
        shutil.copytree(STORED / "capture", tmp_path / "capture"),
        lambda *_: np.tri(*read_capture(STORED / "capture").views[0].lens.size[::-1], dtype=bool),
    )
    cli.relocate(run := shutil.copytree(STORED / name, tmp_path / "run"), data=capture)
    assert read_capture(capture).views[0].mask
    assert_scores(eval_setup(run / "config.yml")[1], name)


def test_a_run_of_format_1_reads_its_capture_as_it_did(tmp_path, make_trainer, monkeypatch):
    """From COLMAP's first model, with no check of its cameras."""
    views, root = read_capture(STORED / "capture").views, tmp_path / "capture"
    shutil.copytree(STORED / "capture/images", root / "images")
    shutil.copy(root / "images/0001.png", root / "images/0006.png")
    lens = views[0].lens
    for model, listed in enumerate((views, (*views, replace(views[1], name="0006.png")))):
        (folder := root / f"sparse/{model}").mkdir(parents=True)
        camera = f"1 PINHOLE {lens.size[0]} {lens.size[1]} {lens.fx} {lens.fy} {lens.cx} {lens.cy}"
        (folder / "cameras.txt").write_text(camera)
        w2c = [np.linalg.inv(np.vstack([view.c2w, [0, 0, 0, 1]]) @ OPENCV) for view in listed]
        poses = [" ".join(map(str, [*rotmat2qvec(it[:3, :3]), *it[:3, 3]])) for it in w2c]
        (folder / "images.txt").write_text("".join(f"{i} {poses[i]} 1 {it.name}\n\n" for i, it in enumerate(listed)))
    assert len(read_capture(root).views) == 7
    run = shutil.copytree(STORED / "appearance-1", tmp_path / "run")
    cli.relocate(run, data=root)
    monkeypatch.setattr(corrected, "judge_cameras", None)
    psnr = eval_setup(run / "config.yml")[1].get_average_eval_image_metrics()["psnr"]
    assert psnr == pytest.approx(json.loads((run / "scores.json").read_text())["psnr"], rel=2e-3)
    sizes = {"log2_rows": 10, "finest_resolution": 256, "hidden_width": 16}
    assert make_trainer(root, 43, {f"pipeline.model.{k}": v for k, v in sizes.items()} | {"load_dir": run}).step == 40
