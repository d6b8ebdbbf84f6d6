"""Pretraining and finetuning, from the commands to the files that they leave."""

import json
import os
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from nerfstudio.scripts.render import DatasetRender
from nerfstudio.utils.eval_utils import eval_setup
from nerfstudio.viewer_legacy.server.viewer_utils import IOChangeException
from PIL import Image
from torchmetrics import functional as outside

from gnt_pretrain_ns.corpus.curriculum import Stage
from gnt_pretrain_ns.methods import nerf_finetune, nerf_pretrain, nerf_pretrain_big
from gnt_pretrain_ns.model import GntModel, Viewing
from gnt_pretrain_ns.network import presets
from gnt_pretrain_ns.tasks import Depth, Semantic
from gnt_pretrain_ns.weights.pretrained import PACKAGED
from radnerf_ns import cli
from radnerf_ns.common.errors import InputError, note_once
from tests.support import commands

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_lpips")]
HELD_OUT = {"pipeline.datamanager.test_scenes": ("scene_0001",)}


def weights(trainer):
    return {name: weight for name, weight in trainer.pipeline.model.named_parameters() if weight.numel()}


def test_pretraining_carries_over_to_an_unseen_scene(make_gnt, corpus, pretrained):
    before = make_gnt(corpus, 0, HELD_OUT).pipeline.get_average_eval_image_metrics()
    after = eval_setup(pretrained.base_dir / "config.yml")[1].get_average_eval_image_metrics()
    assert after["psnr"] > before["psnr"] + 1.5
    assert after["psnr"] == after["scene_0001/psnr"] and "scene_0000/psnr" not in after


def test_the_packaged_weights_score_a_folder_straight_after_the_install(corpus, tmp_path, pretrained):
    config, _ = commands.train(corpus, tmp_path, "new", "--max-num-iterations", 0, method="nerf-finetune")
    scores, _ = commands.evaluate(config, {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"})
    assert scores["psnr"] == pytest.approx(np.mean([scores[f"scene_000{index}/psnr"] for index in range(3)]))
    assert scores["scene_0001/psnr"] > pretrained.pipeline.get_average_eval_image_metrics()["psnr"] + 0.5
    assert len(list(config.parent.glob("eval-*/*/*.png"))) == 3 * 3 * 2 and PACKAGED.stat().st_size < 8e6


@pytest.mark.parametrize("method", [nerf_pretrain, nerf_pretrain_big])
def test_every_weight_of_the_large_presets_gets_a_gradient(make_gnt, corpus, method):
    options = {"pipeline.datamanager.train_num_rays_per_batch": 8, "pipeline.model.precision": "auto"}
    trainer = make_gnt(corpus, 1, options, method)
    trainer.pipeline.warm_up()
    unreached = [name for name, weight in weights(trainer).items() if weight.grad is None or not weight.grad.any()]
    assert all(name.endswith("score.3.bias") for name in unreached)  # a softmax over views cancels it


def test_the_curriculum_is_logged_and_validation_is_capped(make_gnt, corpus, monkeypatch):
    options = {"pipeline.datamanager.curriculum.irregular": False, "pipeline.datamanager.validation_views": 2}
    options["pipeline.datamanager.curriculum.schedule"] = "published"
    pipeline = make_gnt(corpus / "scene_0001", 100, options).pipeline
    logged = [pipeline.train_step(step, step / 100) for step in (0, 28, 99)]
    assert [(int(each["sources"]), int(each["excluded"])) for each in logged] == [(4, 0), (3, 1), (2, 8)]
    render, views = pipeline.model.renderer.render_view, []
    monkeypatch.setattr(pipeline.model.renderer, "render_view", lambda s, view: views.append(view) or render(s, view))
    assert "psnr" in pipeline.get_average_eval_image_metrics(step=100) and views == [0, 8]


def test_accumulation_averages_the_batches_gradients_whatever_the_chunk(make_gnt, corpus, monkeypatch):
    trainer = make_gnt(corpus, 1, {"pipeline.model.learning.recipe": "published"})
    learner, fetch = trainer.pipeline.learner, trainer.pipeline.batches
    trainer.pipeline.eval()  # no jitter, which is drawn for each chunk
    monkeypatch.setattr(learner.updater, "step", lambda _: {})

    def gradient(*numbers):
        learner.step([fetch(number, Stage(3)) for number in numbers], 0)
        return torch.cat([weight.grad.flatten() for weight in weights(trainer).values()])

    mean = (gradient(0) + gradient(1)) / 2
    monkeypatch.setattr("gnt_pretrain_ns.learner.rays_at_once", lambda *_, training: 100)
    assert (gradient(0, 1) - mean).norm() < 1e-4 * mean.norm()


def test_resuming_gives_the_unbroken_runs_weights(make_gnt, corpus):
    options = {"pipeline.model.learning.accumulation": 2, "logging.steps_per_log": 4}
    unbroken, broken = make_gnt(corpus, 10, options), make_gnt(corpus, 10, options)
    unbroken.train()
    step = broken.pipeline.train_step
    broken.pipeline.train_step = lambda *when: os.kill(os.getpid(), signal.SIGTERM) or step(*when)
    with pytest.raises(SystemExit, match="143"):
        broken.train()
    resumed = make_gnt(corpus, 10, options | {"load_dir": broken.base_dir})
    resumed.train()
    assert (broken.step, resumed.step) == (1, 10)
    torch.testing.assert_close(weights(resumed), weights(unbroken), rtol=0, atol=0)


def test_a_run_warms_up_once_when_resumed_and_once_when_opened(make_gnt, corpus, pretrained, monkeypatch):
    calls = []
    monkeypatch.setattr(GntModel, "warm_up", lambda model: calls.append(model))
    make_gnt(corpus, 151, HELD_OUT | {"load_dir": pretrained.base_dir}).train()
    assert len(calls) == 1
    eval_setup(pretrained.base_dir / "config.yml")
    assert len(calls) == 2


def test_another_architecture_is_refused_by_name(make_gnt, corpus, pretrained):
    wider = {"pipeline.model.network": replace(presets.SMALL, width=48)}
    with pytest.raises(InputError, match="width is 32, not 48"):
        make_gnt(corpus, 200, wider | {"load_dir": pretrained.base_dir})
    with pytest.raises(InputError, match="comes from --pretrained"):
        make_gnt(corpus, 1, wider | {"pretrained": str(pretrained.base_dir)}, nerf_finetune)


def test_resuming_cannot_turn_what_was_trained_on_into_a_test(make_gnt, corpus, pretrained):
    resume = {"load_dir": pretrained.base_dir}
    with pytest.raises(InputError, match="trained on scene_0000"):
        make_gnt(corpus, 200, resume | {"pipeline.datamanager.test_scenes": ("scene_0000",)})
    with pytest.raises(InputError, match="test-every None, and not 3"):
        make_gnt(corpus, 200, resume | HELD_OUT | {"pipeline.datamanager.test_every": 3})
    with pytest.raises(InputError, match="optimisers"):
        make_gnt(corpus, 200, resume | HELD_OUT | {"pipeline.model.learning.recipe": "published"})


def test_scoring_what_a_parent_trained_on_says_so(make_gnt, corpus, pretrained, capsys):
    note_once.cache_clear()
    make_gnt(corpus, 0, {"pretrained": str(pretrained.base_dir)}, nerf_finetune)
    assert "2 of the scored scenes, which are not unseen: scene_0000, scene_0002" in capsys.readouterr().out
    for split, is_said in (({}, False), ({"pipeline.datamanager.test_every": 3}, True)):
        make_gnt(corpus / "scene_0000", 1, {"pretrained": str(pretrained.base_dir), **split}, nerf_finetune)
        assert ("with another split" in capsys.readouterr().out) == is_said


def test_a_file_that_goes_bad_is_named_and_loses_no_step(make_gnt, corpus, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("gnt_pretrain_ns.datamanager._DECODED_BYTES", {"cpu": 0})
    root = shutil.copytree(corpus / "scene_0001", tmp_path / "scene")
    trainer = make_gnt(root, 60)
    (root / "images/0005.png").write_bytes(b"")
    step = trainer.pipeline.train_step

    def step_until_the_disk_goes(number, progress):
        if number == 15:
            shutil.rmtree(root / "images")
        return step(number, progress)

    trainer.pipeline.train_step = step_until_the_disk_goes
    with pytest.raises(InputError, match="cannot be read"):
        trainer.train()
    assert trainer.step >= 15 and "0005.png" in capsys.readouterr().out
    assert (trainer.checkpoint_dir / f"step-{trainer.step - 1:09d}.ckpt").exists()


def test_a_source_that_goes_bad_costs_the_viewer_only_the_frames_that_need_it(make_gnt, corpus, tmp_path, capsys):
    root = shutil.copytree(corpus / "scene_0001", tmp_path / "scene")
    pipeline = make_gnt(root, 0).pipeline
    model, camera = pipeline.model, pipeline.datamanager.eval_dataset.cameras[:1]
    model.get_outputs_for_camera(camera)
    bad = root / f"images/{model.renderer.last_sources[0]:04d}.png"
    bad.write_bytes(b"")
    model.renderer.forget()
    with pytest.raises(InputError, match=bad.name):
        model.get_outputs_for_camera(camera)
    model.viewing = Viewing(model.scene, Stage(4))
    with pytest.raises(IOChangeException):  # which the viewer's render thread takes for a dropped frame
        model.get_outputs_for_camera(camera)
    assert bad.name in capsys.readouterr().out
    model.viewing.stage = Stage(4, excluded=1)
    assert model.get_outputs_for_camera(camera)["rgb"].isfinite().all()


@pytest.fixture(scope="module", params=["semantic", "depth"])
def finetuned(request, make_gnt, corpus, pretrained, tmp_path_factory):
    parent = tmp_path_factory.mktemp("parent") / "weights.safetensors"
    cli.weights(pretrained.base_dir, parent)
    trainer = make_gnt(corpus / "scene_0002", 100, {"task": request.param, "pretrained": str(parent)}, nerf_finetune)
    parent.unlink()
    trainer.train()
    return trainer


def test_a_task_is_learned_and_scored(finetuned, tmp_path):
    pipeline = eval_setup(finetuned.base_dir / "config.yml")[1]
    scores, task, scene = (
        pipeline.get_average_eval_image_metrics(output_path=tmp_path),
        pipeline.model.task,
        pipeline.model.scene,
    )
    truth = np.stack([task.read(scene, view) for view in scene.test])
    constant = np.full(truth.size, np.median(truth))
    guess = task.scores([task.tally(constant, truth.ravel(), scene)])
    assert scores["miou"] > 1.5 * guess["miou"] if "miou" in guess else scores["abs_rel"] < 0.7 * guess["abs_rel"]
    assert len(list(tmp_path.glob(f"*/eval_{task.name}_*.png"))) == 3
    name = "labels" if "miou" in guess else "z_depth"
    DatasetRender(finetuned.base_dir / "config.yml", output_path=tmp_path, rendered_output_names=["rgb", name]).main()
    assert len(list((tmp_path / "test" / name).iterdir())) == 3


def test_predictions_for_an_unlabelled_capture_are_those_of_the_labelled_one(finetuned, make_gnt, corpus, tmp_path):
    bare = shutil.copytree(corpus / "scene_0002", tmp_path / "bare", ignore=shutil.ignore_patterns("depth", "labels"))
    top = json.loads((bare / "transforms.json").read_text())
    (bare / "transforms.json").write_text(json.dumps(top | {"classes": []}))
    zero_step = make_gnt(bare, 0, {"pretrained": str(finetuned.base_dir)}, nerf_finetune)
    zero_step.train()
    cli.predict(zero_step.base_dir, tmp_path / "out")
    model = finetuned.pipeline.model
    expected = model.renderer.render_view(replace(model.scene, lends=False), 8)[model.task.name][..., 0].numpy()
    assert len(list((tmp_path / "out").glob("00*"))) == 18
    if model.task.is_length:
        depth = np.load(tmp_path / "out/0008.npy")
        np.testing.assert_allclose(depth * model.scene.capture_transform.unit, expected, rtol=1e-4)
        assert np.median(depth / np.asarray(Image.open(corpus / "scene_0002/depth/0008.png"))) == pytest.approx(
            1e-3, 0.2
        )
    else:
        np.testing.assert_array_equal(Image.open(tmp_path / "out/0008.png"), expected)
        assert json.loads((tmp_path / "out/classes.json").read_text()) == top["classes"]
    with pytest.raises(InputError, match="already holds"):
        cli.predict(zero_step.base_dir, tmp_path / "out")
    with pytest.raises(InputError, match="no scene has"):
        make_gnt(bare, 1, {"pretrained": str(finetuned.base_dir)}, nerf_finetune)


def test_a_frozen_backbone_stays_as_it_was(make_gnt, corpus, pretrained):
    options = {"task": "depth", "pretrained": str(pretrained.base_dir), "pipeline.model.learning.freeze_backbone": True}
    trainer = make_gnt(corpus, 2, options, nerf_finetune)
    before = {name: weight.clone() for name, weight in weights(trainer).items()}
    trainer.train()
    assert {name[:4] for name, weight in weights(trainer).items() if not weight.equal(before[name])} == {"head"}
    torch.testing.assert_close(
        trainer.pipeline.model.network.state_dict(), pretrained.pipeline.model.network.state_dict()
    )


@pytest.mark.parametrize("task", ["semantic", "depth"])
def test_a_network_with_no_cost_volume_takes_a_head(make_gnt, corpus, task):
    network = replace(presets.STANDARD, blocks=1, encoder_width=8)
    trainer = make_gnt(
        corpus, 1, {"task": task, "pretrained": "none", "pipeline.model.network": network}, nerf_finetune
    )
    logged = trainer.pipeline.train_step(0, 0)
    assert logged[f"{trainer.pipeline.model.task.name}_loss"] > 0 and not logged["skipped"]


def test_segmentation_scores_agree_with_torchmetrics():
    rng, task = np.random.default_rng(0), Semantic("abcdef")
    truth = rng.choice(4, (3, 500), p=[0.6, 0.3, 0.08, 0.02])
    predicted = np.where(rng.random(truth.shape) < 0.6, truth, rng.integers(5, size=truth.shape))
    scores = task.scores([task.tally(*pair, None) for pair in zip(predicted, truth, strict=True)])
    pair = torch.tensor(predicted), torch.tensor(truth)
    ious, recalls = (
        f(*pair, "multiclass", num_classes=6, average=None) for f in (outside.jaccard_index, outside.recall)
    )
    assert [scores[f"iou/{name}"] for name in "abcde"] == pytest.approx(ious[:5].tolist()) and "iou/f" not in scores
    assert scores["miou"] == pytest.approx(float(outside.jaccard_index(*pair, "multiclass", num_classes=6)))
    assert scores["total_acc"] == pytest.approx(float(outside.accuracy(*pair, "multiclass", num_classes=6)))
    assert scores["avg_acc"] == pytest.approx(float(recalls[:4].mean()))
    each = [
        outside.jaccard_index(*view, "multiclass", num_classes=6, average=None)[:4] for view in zip(*pair, strict=True)
    ]
    assert scores["miou_per_image"] == pytest.approx(float(torch.stack(each).mean()))


def test_depth_scores_agree_with_torchmetrics_in_the_captures_unit(pretrained):
    scene, truth, predicted = pretrained.pipeline.model.scene, 1 + torch.rand(99), 1 + torch.rand(99)
    unit = scene.capture_transform.unit
    scores = Depth(()).scores([Depth(()).tally(unit * predicted.numpy(), unit * truth.numpy(), scene)])
    assert scores["abs_rel"] == pytest.approx(float(outside.mean_absolute_percentage_error(predicted, truth)), 1e-5)
    assert scores["rmse"] == pytest.approx(float(outside.mean_squared_error(predicted, truth, squared=False)), 1e-5)
