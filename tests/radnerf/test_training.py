"""Training on a procedural capture: what is learned, and what the model then shows."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from nerfstudio.data.scene_box import OrientedBox
from nerfstudio.model_components.renderers import background_color_override_context
from PIL import Image

from radnerf_ns.common.errors import InputError
from tests.support.edits import edited, frames, is_subject, true_depth

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_lpips")]


def psnr(trainer):
    return trainer.pipeline.get_average_eval_image_metrics()["psnr"]


def first_test_view(trainer):
    camera, batch = trainer.pipeline.datamanager.eval_dataloader.get_camera(0)
    return camera, batch, trainer.pipeline.model.get_outputs_for_camera(camera)


def test_held_out_views_are_learned(trained):
    assert psnr(trained) > 23


def test_depth_and_normals_are_the_scenes(trained, capture):
    camera, _, outputs = first_test_view(trained)
    scale = trained.pipeline.datamanager.train_dataparser_outputs.dataparser_scale
    z = (outputs["depth"] / camera.generate_rays(0).metadata["directions_norm"])[..., 0].numpy() / scale
    truth = true_depth(capture, frames(capture)[0])
    assert np.median(np.abs(z - truth)[truth > 0] / truth[truth > 0]) < 0.05
    assert (outputs["normals"][-15:] * 2 - 1).mean((0, 1))[2] > 0.3  # the ground faces up


def test_depth_is_scored_in_the_captures_unit(trained, capture):
    camera, _, outputs = first_test_view(trained)
    scale = trained.pipeline.datamanager.train_dataparser_outputs.dataparser_scale
    z = (outputs["depth"] / camera.generate_rays(0).metadata["directions_norm"])[..., 0].numpy() / scale
    truth = true_depth(capture, frames(capture)[0])
    errors, scores = (z - truth)[truth > 0], trained.pipeline.get_average_eval_image_metrics()
    assert scores["images/0000.png/abs_rel"] == pytest.approx(np.mean(np.abs(errors) / truth[truth > 0]), rel=0.02)
    assert scores["images/0000.png/rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.02)
    assert scores["abs_rel"] == pytest.approx(np.mean([v for k, v in scores.items() if k.endswith("/abs_rel")]))


def test_a_bad_depth_map_costs_only_its_own_scores(make_trainer, capture, tmp_path, capsys):
    folder = shutil.copytree(capture, tmp_path / "scene")
    Image.new("L", (96, 72)).save(folder / "depth/0008.png")
    scores = make_trainer(folder, 0).pipeline.get_average_eval_image_metrics()
    assert {"abs_rel", "images/0000.png/rmse", "images/0008.png/psnr"} <= set(scores)
    assert "images/0008.png/rmse" not in scores and "8 bits" in capsys.readouterr().out


def test_outputs_are_computed_when_read_and_are_the_same(trained, monkeypatch):
    camera, _, outputs = first_test_view(trained)
    model, expected, calls = trained.pipeline.model, dict(outputs), []
    normals = model.field.normals
    monkeypatch.setattr(model.field, "normals", lambda *arguments: calls.append(1) or normals(*arguments))
    monkeypatch.setattr(model.config, "eval_num_rays_per_chunk", 101)
    outputs = model.get_outputs_for_camera(camera)
    assert outputs["rgb"].shape == (72, 96, 3) and "normals" in outputs and not calls
    assert all((outputs[name] - values).abs().mean() < 1e-3 for name, values in expected.items()) and calls
    calls.clear()
    with ThreadPoolExecutor() as viewer:
        viewer.submit(model.get_outputs_for_camera, camera).result()
    assert calls


def test_outputs_suit_nerfstudios_colour_maps(trained):
    outputs = first_test_view(trained)[2]
    channels = {"rgb": 3, "depth": 1, "accumulation": 1, "disagreement": 1, "normals": 3, "gate": 3, "sharp": 3}
    channels |= {f"{name}_{k}": count for name, count in (("gate", 1), ("rgb", 3), ("depth", 1)) for k in (0, 1)}
    assert {name: x.shape for name, x in outputs.items()} == {name: (72, 96, n) for name, n in channels.items()}
    assert all(x.dtype == torch.float32 and x.isfinite().all() for x in outputs.values())
    assert torch.allclose(outputs["rgb"], sum(outputs[f"gate_{k}"] * outputs[f"rgb_{k}"] for k in (0, 1)), atol=1e-5)


def test_every_way_to_render_gives_one_picture(trained):
    camera, _, outputs = first_test_view(trained)
    model = trained.pipeline.model
    assert (model(camera.generate_rays(0))["rgb"] - outputs["rgb"]).abs().mean() < 1e-4
    fused = model.render_camera(camera, fused_only=True)
    assert "rgb_0" not in fused and (fused["rgb"] - outputs["rgb"]).abs().mean() < 2e-3


def test_short_rays_across_a_surface_see_it(trained):
    """As `ns-export` casts them to texture a mesh."""
    camera, _, outputs = first_test_view(trained)
    rays = camera.generate_rays(0)
    rays.origins = rays.origins + (outputs["depth"] - 0.1) * rays.directions
    rays.nears, rays.fars = torch.zeros_like(outputs["depth"]), torch.full_like(outputs["depth"], 0.2)
    model = trained.pipeline.model
    rgba = model.get_rgba_image(model.get_outputs_for_camera_ray_bundle(rays))
    assert (rgba[..., :3] - outputs["rgb"])[36:].abs().median() < 0.02


def test_a_crop_shows_only_what_is_inside(trained):
    camera, _, whole = first_test_view(trained)
    rays = camera.generate_rays(0)
    points = rays.origins + whole["depth"] * rays.directions
    box = OrientedBox(R=torch.eye(3), T=points[36, 48], S=torch.full([3], 0.5))
    is_well_inside = (points - box.T).abs().amax(-1) < 0.15
    with background_color_override_context(torch.tensor([1.0, 0.0, 0.0])):
        outputs = trained.pipeline.model.get_outputs_for_camera(camera, box)
    assert outputs["accumulation"][is_well_inside].median() > 0.9 and outputs["rgb"][0, 0].tolist() == [1, 0, 0]
    assert all(x.isfinite().all() for x in outputs.values())


def test_both_back_ends_train_alike(make_trainer, capture):
    scores = []
    for backend, steps in ("numba", 0), ("numba", 60), ("torch", 60):
        trainer = make_trainer(capture, steps, {"pipeline.model.backend": backend})
        trainer.train()
        assert trainer.pipeline.model.field.backend.name == backend
        scores.append(psnr(trainer))
    assert scores[1] > scores[0] + 1.5 and scores[1] == pytest.approx(scores[2], abs=0.5)


def test_the_gate_divides_views_that_disagree(make_trainer, capture, tmp_path):
    def dim_one_side(_, frame, rgb):
        return rgb // 2 if frame["transform_matrix"][0][3] > 0 else rgb

    folder, gaps = edited(capture, tmp_path / "dimmed", dim_one_side), []
    is_dim = torch.tensor([frame["transform_matrix"][0][3] > 0 for frame in frames(capture)[1::2]])
    for steps in 0, 400:
        tests = {"pipeline.datamanager.test_views": [f"{i:04d}" for i in range(1, 32, 2)]}
        trainer = make_trainer(
            folder, steps, {**tests, "pipeline.model.appearance": False, "pipeline.model.form": "published"}
        )
        trainer.train()
        cameras, model = trainer.pipeline.datamanager.eval_dataset.cameras, trainer.pipeline.model
        scores = torch.stack([model.get_outputs_for_camera(cameras[i : i + 1])["gate_0"].mean() for i in range(16)])
        gaps.append(abs(scores[is_dim].mean() - scores[~is_dim].mean()))
    assert gaps[1] > max(0.5, gaps[0] + 0.2)


@pytest.mark.parametrize("background", ["transparent", "blank"])
def test_an_empty_ground_stays_empty(make_trainer, capture, tmp_path, background):
    def cut_out(_, frame, rgb):
        if background == "blank":
            return np.where(is_subject(capture, frame)[..., None], rgb, 255).astype(np.uint8)
        return np.dstack([rgb, is_subject(capture, frame) * np.uint8(255)])

    trainer = make_trainer(edited(capture, tmp_path / "cut", cut_out), 400)
    trainer.train()
    opacity, subject = (
        first_test_view(trainer)[2]["accumulation"][..., 0].numpy(),
        is_subject(capture, frames(capture)[0]),
    )
    assert trainer.config.pipeline.model.background == background
    assert np.median(opacity[subject]) > 0.9 and np.median(opacity[~subject]) < 0.01


def test_test_views_and_masked_pixels_never_reach_the_weights(make_trainer, capture, tmp_path):
    def spoil(index, _, rgb):
        rgb[:, : 96 if index % 8 == 0 else 30] = np.random.default_rng(index).integers(256, size=3)
        return rgb

    weights = []
    for name, edit in ("clean", lambda _, __, rgb: rgb), ("spoiled", spoil):
        folder = edited(capture, tmp_path / name, edit)
        Image.fromarray(np.tile(np.arange(96) >= 30, (72, 1))).save(folder / "mask.png")
        meta = json.loads((folder / "transforms.json").read_text())
        meta["frames"] = [frame | {"mask_path": "mask.png"} for frame in meta["frames"]]
        (folder / "transforms.json").write_text(json.dumps(meta))
        trainer = make_trainer(folder, 10, {"pipeline.model.camera_optimizer.mode": "SO3xR3"})
        trainer.train()
        weights.append(trainer.pipeline.model.state_dict())
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize("decoders", [1, 3])
def test_any_number_of_decoders_logs_each_loss(make_trainer, capture, decoders):
    pipeline = make_trainer(capture, 20, {"pipeline.model.num_decoders": decoders}).pipeline
    logged = [pipeline.train_step(step, 0) for step in range(20)][-1]
    assert logged["colour_loss"] > 0
    assert (logged.get("depth_mutual_loss", 0) > 0) == (logged.get("cv_loss", 0) > 0) == (decoders > 1)


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("pipeline.model.num_decoders", 0, "num-decoders is 0"),
        ("pipeline.model.log2_rows", 40, "log2-rows is 40"),
        ("max_seconds", -1, "negative"),
    ],
)
def test_impossible_options_are_refused(make_trainer, capture, option, value, message):
    with pytest.raises(InputError, match=message):
        make_trainer(capture, 1, {option: value})
