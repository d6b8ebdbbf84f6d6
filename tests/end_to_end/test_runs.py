"""Runs on disk: the stock commands, budgets and resuming."""

import json
import math
import shutil
import subprocess
import sys

import pytest
import torch
import yaml
from nerfstudio.scripts.render import DatasetRender
from nerfstudio.utils.eval_utils import eval_setup

from gnt_pretrain_ns.methods import nerf_finetune
from radnerf_ns.common.checkpoints.migration import FORMAT_VERSION
from radnerf_ns.common.errors import InputError
from radnerf_ns.methods import rad_nerf
from tests.support import commands
from tests.support.trainers import configured


@pytest.mark.slow
def test_ns_train_then_ns_eval_with_no_network(capture, tmp_path, monkeypatch):
    monkeypatch.chdir(capture.parent)
    config, training = commands.train(capture.name, tmp_path, "scene", "--max-seconds", 2)
    monkeypatch.chdir(tmp_path)
    scores, evaluation = commands.evaluate(config, {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"})
    assert "back end" in training.output and "0.0.0.0" not in training.output
    assert "deprecated" not in training.output
    assert " test view" in training.output and f"ns-viewer --load-config {config}\n" in training.output
    assert math.isfinite(scores["psnr"]) and 0 < scores["ssim"] < 1 and "lpips" not in scores
    assert sum("LPIPS" in line for line in evaluation.output.splitlines()) == 1
    assert len(list(config.parent.glob("eval-*/*.png"))) == 4 * 4


@pytest.mark.slow
def test_registering_the_method_loads_no_compiler():
    code = "import json, sys, radnerf_ns.methods, gnt_pretrain_ns.methods; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
    assert "radnerf_ns.field" in loaded and not {"numba", "radnerf_ns.kernels.cuda", "timm"} & set(loaded)


def test_a_stored_run_opens_whole(trained):
    pipeline = eval_setup(trained.base_dir / "config.yml")[1].cpu()
    torch.testing.assert_close(pipeline.model.state_dict(), trained.pipeline.model.state_dict(), rtol=0, atol=0)


@pytest.mark.slow
def test_max_seconds_ends_the_run_and_drives_the_schedule(make_trainer, capture, monkeypatch):
    trainer, clock, seen = make_trainer(capture, None, {"max_seconds": 8.0}), [0.0], []
    step = trainer.pipeline.train_step

    def slow_step(number, progress):
        clock[0] += 2
        seen.append(progress)
        return step(number, progress)

    trainer.pipeline.train_step = slow_step
    monkeypatch.setattr("radnerf_ns.common.training.loop.perf_counter", lambda: clock[0])
    trainer.train()
    assert seen == [0, 0.25, 0.5, 0.75]
    share = 0.25 / 0.4  # of the decay that is left
    assert trainer.optimizers.optimizers["table"].param_groups[0]["lr"] == pytest.approx(
        0.05 * (share + (1 - share) / 30)
    )


@pytest.mark.slow
@pytest.mark.parametrize("steps", [None, 6000])
def test_a_run_of_the_default_length_resumes_with_its_own_sizes(make_trainer, capture, steps):
    automatic = {"pipeline.datamanager.train_num_rays_per_batch": None}
    first = make_trainer(capture, None, automatic)
    first.save_checkpoint(-1)
    resumed = make_trainer(capture, steps, {**automatic, "load_dir": first.base_dir})
    assert resumed.pipeline.budget.steps == (steps or first.pipeline.budget.steps)
    sizes = resumed.pipeline.sizes
    assert sizes == first.pipeline.sizes
    assert (sizes.train_num_rays_per_batch, sizes.num_samples, sizes.sampler_resolution) == (2048, 24, 256)


@pytest.mark.slow
@pytest.mark.parametrize("method", [rad_nerf, nerf_finetune])
def test_setting_up_leaves_the_given_config_as_it_was(capture, tmp_path, method):
    config = configured(method, capture, None, tmp_path, {})
    before = yaml.dump(config)
    trainer = config.setup()
    trainer.setup()
    assert yaml.dump(config) == before and config.pipeline.model.num_samples is None
    assert trainer.config.pipeline.model.num_samples == trainer.pipeline.sizes.num_samples


@pytest.mark.parametrize(("side", "loaded"), [(512, 128), (64, 64)])
def test_a_run_resumes_with_another_sampler_resolution(make_trainer, capture, trained, side, loaded):
    resumed = make_trainer(capture, 700, {"load_dir": trained.base_dir, "pipeline.model.sampler_resolution": side})
    before, after = (trainer.pipeline.model.field.sampler.grid for trainer in (trained, resumed))
    assert (len(before), len(after)) == (128, loaded) and after.mean().item() == pytest.approx(
        before.mean().item(), rel=1e-3
    )


def test_a_trained_run_is_not_overwritten(make_trainer, capture, trained):
    with pytest.raises(InputError, match="already holds"):
        make_trainer(capture, 1, {"output_dir": trained.config.output_dir})
    with pytest.raises(InputError, match="no checkpoint"):
        make_trainer(capture, 1, {"load_dir": capture})


def test_ns_render_writes_every_kind_of_output(trained, tmp_path):
    names = ["rgb", "depth", "normals", "gate", "rgb_1"]
    DatasetRender(trained.base_dir / "config.yml", output_path=tmp_path, rendered_output_names=names).main()
    assert [len(list((tmp_path / "test" / name).iterdir())) for name in names] == [4] * len(names)


@pytest.mark.slow
def test_a_diverged_run_stops_and_is_not_saved(make_trainer, capture):
    trainer = make_trainer(capture, 20, {"pipeline.model.learning.gate_lr": math.inf})
    with pytest.raises(InputError, match="not finite"):
        trainer.train()
    assert not trainer.checkpoint_dir.exists()


def test_another_capture_or_split_is_refused_by_name(make_trainer, capture, trained, tmp_path):
    with pytest.raises(InputError, match=r"28 training views, and .* now gives 24"):
        make_trainer(capture, 700, {"load_dir": trained.base_dir, "pipeline.datamanager.test_every": 4})
    other = shutil.copytree(capture, tmp_path / "other")
    top = json.loads((other / "transforms.json").read_text())
    top["frames"][3]["transform_matrix"][0][3] += 0.05
    (other / "transforms.json").write_text(json.dumps(top))
    with pytest.raises(InputError, match="other poses"):
        make_trainer(other, 700, {"load_dir": trained.base_dir})


def test_checkpoints_that_do_not_fit_are_refused(make_trainer, capture, trained):
    with pytest.raises(InputError, match="another model"):
        make_trainer(capture, 1, {"load_dir": trained.checkpoint_dir, "pipeline.model.num_decoders": 3})
    state = trained.pipeline.state_dict()
    assert state["_extra_state"]["format_version"] == FORMAT_VERSION
    state["_extra_state"]["format_version"] += 1
    with pytest.raises(InputError, match="Upgrade"):
        trained.pipeline.load_pipeline(state, 0)
