"""What a task reads besides the GNT: a frozen backbone's features, and the labels that training views lend."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from nerfstudio.utils.eval_utils import eval_setup
from PIL import Image

from gnt_pretrain_ns import backbone
from gnt_pretrain_ns.corpus.curriculum import Stage
from gnt_pretrain_ns.methods import nerf_finetune
from gnt_pretrain_ns.network.propagation import propagated
from gnt_pretrain_ns.network.witnesses import _corners
from gnt_pretrain_ns.tasks import Semantic
from radnerf_ns import cli
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.hub import UnavailableError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_lpips")]
LABELS = {"task": "semantic"}


@pytest.fixture(scope="module")
def tiny_dino(tmp_path_factory):
    import transformers

    torch.manual_seed(0)
    config = transformers.Dinov2Config(hidden_size=24, num_hidden_layers=1, num_attention_heads=2, image_size=56)
    transformers.Dinov2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("dino"))
    return folder


@pytest.fixture(scope="module")
def one_step(make_gnt, corpus, tiny_dino):
    options = {**LABELS, "backbone": str(tiny_dino), "pipeline.datamanager.test_scenes": ("scene_0001",)}
    trainer = make_gnt(corpus, 1, options, nerf_finetune)
    trainer.train()
    return trainer


def files_read(monkeypatch):
    read, seen = Semantic.read, []
    monkeypatch.setattr(Semantic, "read", lambda *it: seen.append(it[1].label_images[it[2]]) or read(*it))
    return seen


def test_only_training_views_of_training_scenes_lend(one_step, monkeypatch):
    seen = files_read(monkeypatch)
    pipeline = eval_setup(one_step.base_dir / "config.yml")[1]
    data, renderer = pipeline.datamanager, pipeline.model.renderer
    held_out, own = (data.scene(data.corpus.named(name, "")) for name in ("scene_0001", "scene_0002"))
    for view in (held_out.test[1], held_out.train[0]):
        renderer.render_view(held_out, view)
    assert seen == []
    for view in own.test:
        renderer.render_view(own, view)
    assert seen and set(seen) <= {own.label_images[view] for view in own.train}


def test_a_batch_is_never_lent_its_own_labels_or_a_test_views(one_step):
    for number in range(12):
        batch = one_step.pipeline.batches(number, Stage(3))
        views = batch.witnesses
        assert len(views.lenders) and set(views.lenders) <= set(views.scene.train)
        assert np.linalg.norm(views.cameras.positions[views.lenders] - batch.target.positions, axis=1).min() > 1e-3


def test_lent_labels_are_right_before_the_head_has_learned_anything(one_step):
    data, model = one_step.pipeline.datamanager, one_step.pipeline.model
    scene = data.scene(data.corpus.named("scene_0002", ""))
    truth = model.task.read(scene, 8)
    lent, unaided = (
        np.mean(model.renderer.render_view(replace(scene, lends=lends), 8)["label"][..., 0].numpy() == truth)
        for lends in (True, False)
    )
    assert lent > 0.85 and lent > unaided + 0.2


def test_a_mirrored_batch_is_lent_the_same_labels(one_step):
    learner, batches = one_step.pipeline.learner, one_step.pipeline.batches
    scores = {False: [], True: []}
    for batch in (batches(number, Stage(4)) for number in range(12)):
        scores[batch.witnesses.is_mirrored].append(float(learner.backward(batch)["total_acc"]))
    assert min(np.median(each) for each in scores.values()) > 0.7


def test_the_corners_are_those_of_bilinear_sampling():
    torch.manual_seed(0)
    images, grid = torch.randint(9, (2, 5, 7)), torch.rand(2, 2, 50) * 2.4 - 1.2
    values, shares = _corners(images, grid)
    expected = torch.nn.functional.grid_sample(images[:, None].float(), grid.mT[:, None], "bilinear", "border", False)
    torch.testing.assert_close((values * shares).sum(0), expected[:, 0, 0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("guide", ["rgb", "depth"])
def test_a_soft_edge_moves_to_that_of_the_picture(guide):
    columns = torch.arange(200.0).expand(150, -1)
    logits = torch.stack([104 - columns, columns - 104], -1) / 10  # four pixels off
    is_right = (columns >= 100)[..., None].float()
    guides = {"rgb": torch.ones(150, 200, 3), "depth": torch.ones(150, 200, 1)}
    guides[guide] = guides[guide] + is_right
    assert propagated(logits, **guides).argmax(-1).equal(is_right[..., 0].long())


def test_features_are_computed_once_for_a_photograph(one_step, tiny_dino, monkeypatch):
    scene = one_step.pipeline.model.scene
    first = backbone.Backbone(str(tiny_dino), torch.device("cpu")).features(scene, 1)
    monkeypatch.setattr(backbone.Backbone, "_compute", None)
    np.testing.assert_array_equal(backbone.Backbone(str(tiny_dino), torch.device("cpu")).features(scene, 1), first)
    assert first.shape == (10, 14, 24) and first.std() > 0.5


def test_a_large_photograph_has_the_same_features_at_training_size(one_step, tiny_dino, monkeypatch):
    monkeypatch.setattr(backbone, "_READ_PIXELS", 3000)
    scene, network = one_step.pipeline.model.scene, backbone.Backbone(str(tiny_dino), torch.device("cpu"))
    first = network.features(scene.within(3000), 1)
    monkeypatch.setattr(backbone.Backbone, "_compute", None)
    np.testing.assert_array_equal(network.features(scene, 1), first)


def test_a_run_names_its_backbone_and_hands_it_on_with_its_head(one_step, make_gnt, corpus, tiny_dino, tmp_path):
    description = one_step.pipeline.describe_training()
    assert "starting from the packaged weights" in description and "30 labelled frames" in description
    cli.weights(one_step.base_dir, file := tmp_path / "head.safetensors")
    heir = make_gnt(corpus / "scene_0001", 0, {"pretrained": str(file)}, nerf_finetune).pipeline.model
    assert heir.config.backbone == str(tiny_dino)
    torch.testing.assert_close(heir.head.state_dict(), one_step.pipeline.model.head.state_dict())
    with pytest.raises(InputError, match="needs training steps"):
        make_gnt(corpus / "scene_0001", 0, {"pretrained": str(file), "backbone": "none"}, nerf_finetune)


def test_a_head_follows_its_backbone_to_another_folder(one_step, make_gnt, corpus, tiny_dino, tmp_path):
    options = {"pretrained": str(one_step.base_dir), "backbone": str(tiny_dino.rename(tmp_path / "moved"))}
    try:
        heir = make_gnt(corpus / "scene_0001", 0, options, nerf_finetune).pipeline.model
    finally:
        (tmp_path / "moved").rename(tiny_dino)
    assert heir.config.backbone == options["backbone"]
    torch.testing.assert_close(heir.head.state_dict(), one_step.pipeline.model.head.state_dict())


def test_with_no_network_the_task_runs_without_and_a_wrong_folder_is_refused(make_gnt, corpus, monkeypatch, capsys):
    def offline(*_):
        raise UnavailableError("no route")

    monkeypatch.setattr(backbone, "hub_file", offline)
    trainer = make_gnt(corpus / "scene_0002", 1, {**LABELS, "backbone": None}, nerf_finetune)
    assert trainer.config.pipeline.model.backbone == "none" and "without a 2D backbone" in capsys.readouterr().out
    with pytest.raises(InputError, match="holds no DINO backbone"):
        make_gnt(corpus / "scene_0002", 1, {**LABELS, "backbone": str(corpus)}, nerf_finetune)


def test_a_few_strokes_train_and_come_back_unchanged_among_the_predictions(make_gnt, corpus, tmp_path, capsys):
    capture = shutil.copytree(corpus / "scene_0002", tmp_path / "capture", ignore=shutil.ignore_patterns("labels"))
    top = json.loads((capture / "transforms.json").read_text())
    top["frames"] = [{k: v for k, v in frame.items() if k != "label_file_path"} for frame in top["frames"][:6]]
    (capture / "transforms.json").write_text(json.dumps({k: v for k, v in top.items() if k != "classes"}))
    strokes = np.full((72, 96), 255, np.uint8)
    strokes[5:8, 4:9], strokes[60:63, 80:85] = 0, 1
    (capture / "labels").mkdir()
    (capture / "labels/classes.txt").write_text("up\ndown\n")
    Image.fromarray(strokes).save(capture / "labels/0003.png")
    trainer = make_gnt(capture, 2, LABELS, nerf_finetune)
    assert all(np.isfinite(trainer.pipeline.batches(number, Stage(3)).truth).mean() >= 0.5 for number in range(8))
    trainer.train()
    assert re.search(r"to total_acc \S+ on training batches, .*radnerf predict", capsys.readouterr().out, re.DOTALL)
    assert "miou" not in trainer.pipeline.get_average_eval_image_metrics()
    cli.predict(trainer.base_dir, tmp_path / "out")
    predicted = np.array(Image.open(tmp_path / "out/0003.png"))
    assert (predicted[strokes < 2] == strokes[strokes < 2]).all() and predicted.max() == 1
    assert len(list((tmp_path / "out/overlays").glob("*.jpg"))) == 6
    (capture / "labels/classes.txt").write_text("up\nDown\n")
    make_gnt(capture, 1, {"pretrained": str(trainer.base_dir)}, nerf_finetune)
    assert "lacks the classes Down" in capsys.readouterr().out
    Image.fromarray(strokes // 2).save(capture / "labels/0004.png")
    with pytest.raises(InputError, match=r"0004\.png: has the label 127"):
        make_gnt(capture, 1, LABELS, nerf_finetune)
