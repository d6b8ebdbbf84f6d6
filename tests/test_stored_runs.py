"""Runs that earlier releases wrote, which every release must open whole. Add one for each new format; change none."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from nerfstudio.utils.eval_utils import eval_setup

from radnerf_ns import cli
from radnerf_ns.common.errors import InputError

STORED = Path(__file__).parent / "stored"


def test_a_stored_run_without_appearance_vectors_trains_on(make_trainer):
    stored = yaml.load((STORED / "rad-nerf-1/config.yml").read_text(), yaml.Loader)
    sizes = "log2_rows", "finest_resolution", "sampler_resolution", "hidden_width"
    options = {f"pipeline.model.{name}": getattr(stored.pipeline.model, name) for name in sizes}
    trainer = make_trainer(
        STORED / "capture", stored.max_num_iterations + 3, {**options, "load_dir": STORED / "rad-nerf-1"}
    )
    assert trainer.config.pipeline.model.appearance is False
    trainer.train()
    assert (trainer._start_step, trainer.step) == (stored.max_num_iterations, stored.max_num_iterations + 3)


@pytest.mark.usefixtures("without_lpips")
@pytest.mark.parametrize("name", ["rad-nerf-1", "nerf-finetune-1"])
def test_a_stored_run_scores_as_it_did_once_it_is_relocated(name, tmp_path):
    run = shutil.copytree(STORED / name, tmp_path / "moved here")
    with pytest.raises(InputError, match="radnerf relocate RUN"):
        eval_setup(run / "config.yml")
    before = (run / "config.yml").read_text()
    with pytest.raises(InputError, match=r"radnerf relocate .* --data NEW"):
        cli.relocate(run)
    assert (run / "config.yml").read_text() == before
    cli.relocate(run, data=STORED / "capture")
    scores = eval_setup(run / "config.yml")[1].get_average_eval_image_metrics()
    for score, value in json.loads((run / "scores.json").read_text()).items():
        assert scores[score] == pytest.approx(value, rel=2e-3), score
