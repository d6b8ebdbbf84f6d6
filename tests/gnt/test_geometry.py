import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from nerfstudio.cameras.cameras import Cameras, CameraType
from scipy.spatial.transform import Rotation

from gnt_pretrain_ns.corpus.curriculum import Stage
from gnt_pretrain_ns.corpus.index import load_scene
from gnt_pretrain_ns.corpus.neighbours import candidates
from gnt_pretrain_ns.geometry import sampling
from gnt_pretrain_ns.geometry.cameras import PerspectiveCameras, pixel_centres
from gnt_pretrain_ns.geometry.projection import Projector
from gnt_pretrain_ns.methods import nerf_finetune
from gnt_pretrain_ns.network import presets
from gnt_pretrain_ns.tasks import Depth
from radnerf_ns.common.captures.checking.corrected import ReadingOptions

CPU = torch.device("cpu")
WINDOW = np.array([[-0.5, -0.4], [0.5, 0.4]])
DISTORTION = [-0.25, 0.03, 0.001, 0.0, 0.004, -0.007]


def distorted_cameras():
    rotation = Rotation.from_rotvec([0.3, -0.8, 0.2]).as_matrix()
    return PerspectiveCameras(
        *(np.array([x]) for x in (rotation, [1.0, 2, 3], [70.0, 72], [41.0, 28], DISTORTION, [80, 60]))
    )


def test_points_on_nerfstudios_rays_project_to_their_pixels():
    cameras = distorted_cameras()
    c2w = torch.tensor(np.column_stack([cameras.rotations[0] * [1, -1, -1], cameras.positions[0]])).float()
    rays = Cameras(c2w[None], 70.0, 72.0, 41.0, 28.0, 80, 60, torch.tensor(DISTORTION)).generate_rays(0)
    grid, seen = Projector.of(cameras, CPU)((rays.origins + 3 * rays.directions).view(-1, 3).T)
    x, y = torch.meshgrid(torch.arange(80) + 0.5, torch.arange(60) + 0.5, indexing="xy")
    torch.testing.assert_close(
        (grid[0].T + 1) / 2 * torch.tensor([80, 60]), torch.stack([x, y], -1).view(-1, 2), rtol=0, atol=1e-2
    )
    assert seen.all()


def test_distortion_folds_nothing_into_view():
    cameras = replace(distorted_cameras(), distortion=np.array([[-0.2, 0, 0, 0, 0, 0]]))
    local = np.array([[x, 0, 1] for x in np.linspace(1, 6, 200)] + [[0, 0, -1]])
    points = torch.tensor(local @ cameras.rotations[0].T + cameras.positions).float()
    assert not Projector.of(cameras, CPU)(points.T)[1].any()


def test_a_mirrored_rig_sees_the_mirrored_world():
    cameras, pixels = distorted_cameras(), np.array([[3.0, 5], [70, 50]])
    np.testing.assert_allclose(
        cameras.mirrored().directions(pixels * [-1, 1] + [80, 0]), cameras.directions(pixels) * [-1, 1, 1]
    )


def test_an_images_directions_follow_its_own_lens_and_pose():
    cameras = distorted_cameras()
    for each in (
        cameras,
        replace(cameras, rotations=cameras.rotations.transpose(0, 2, 1)),
        cameras.mirrored(),
        cameras.reduced(2),
    ):
        np.testing.assert_allclose(each.image_directions(0), each.directions(pixel_centres(*each.size(0)))[0])


def test_fine_samples_follow_the_weights():
    weights = torch.zeros(1, 11)
    weights[0, 7] = 1
    u = sampling.by_weight(weights, 16, uniform_share=0.25, jitter=False)
    assert (u.diff() > 0).all() and ((u - 0.7).abs() <= 0.05).sum() in (12, 13) and u.min() < 0.2
    assert sampling.median(torch.linspace(0, 1, 11)[None], weights) == pytest.approx(0.7)


@pytest.mark.parametrize("name", ["scene_0000", "scene_0001", "scene_0002"])
def test_the_depth_range_holds_the_surfaces(corpus, name):
    scene = load_scene(corpus / name, ReadingOptions())
    depths = np.concatenate([Depth(()).read(scene, view).ravel() for view in scene.train])
    near, middle, far = np.nanquantile(depths, [0.05, 0.5, 0.95])
    assert middle / 20 < scene.depths.near < near and far < scene.depths.far


def test_sources_are_the_nearest_training_views_that_look_the_same_way(corpus):
    scene = load_scene(corpus / "scene_0001", ReadingOptions())
    position, rotation = scene.cameras.positions[3], scene.cameras.rotations[3]
    views = candidates(scene, position, rotation, WINDOW)
    assert set(views) == set(scene.train) - {3}
    assert (np.diff(np.linalg.norm(scene.cameras.positions[views] - position, axis=1)) > -1e-4).all()
    scene.cameras.rotations[views[0]] *= [-1, 1, -1]
    assert candidates(scene, position, rotation, WINDOW).tolist() == views[1:].tolist()


def test_a_batch_is_consistent_after_its_crops_and_flips(make_gnt, corpus):
    options = {"task": "depth", "pretrained": "none", "pipeline.datamanager.augmentation.jitter": False}
    pipeline = make_gnt(
        corpus / "scene_0002", 1, options | {"pipeline.datamanager.augmentation.source_crop": 64}, nerf_finetune
    ).pipeline
    batches = pipeline.batches
    for number in range(8):
        batch = batches(number, Stage(sources=1))
        points = torch.tensor(batch.directions * batch.truth[:, None]).float()
        grid, seen = Projector.of(batch.sources, CPU)(points.T)
        x, y = ((grid[0, :, seen[0] > 0] + 1) * 32).long().clamp(max=63)
        own = batch.target_pixels[batch.pixels[:, 1], batch.pixels[:, 0]][seen[0] > 0]
        assert (
            seen.mean() > 0.3 and np.median(np.abs(batch.source_pixels[0][y, x][:, :3] - own[:, :3].astype(int))) <= 5
        )


@pytest.mark.slow
@pytest.mark.parametrize("network", [presets.SMALL, replace(presets.STANDARD, blocks=2, encoder_width=16)])
def test_moving_turning_or_scaling_a_capture_leaves_the_picture(make_gnt, corpus, tmp_path, network):
    moved = shutil.copytree(corpus / "scene_0001", tmp_path / "moved")
    top = json.loads((moved / "transforms.json").read_text())
    turn = Rotation.from_rotvec([1.0, -2.0, 0.5]).as_matrix()
    for frame in top["frames"]:
        pose = turn @ np.array(frame["transform_matrix"])[:3]
        pose[:, 3] = 250 * pose[:, 3] + [4e5, -7e6, 90]
        frame["transform_matrix"] = pose.tolist()
    (moved / "transforms.json").write_text(json.dumps(top))
    options = {
        "pipeline.model.network": network,
        "pipeline.model.num_fine_samples": 8,
        "pipeline.datamanager.downscale": 2,
    }
    pipelines = [make_gnt(path, 0, options).pipeline for path in (corpus / "scene_0001", moved)]
    cameras = [pipeline.datamanager.eval_dataset.cameras[1:2] for pipeline in pipelines]
    first, second = (
        p.model.get_outputs_for_camera(camera)["rgb"] for p, camera in zip(pipelines, cameras, strict=True)
    )
    assert first.std((0, 1)).min() > 0.003 and (first - second).abs().flatten().quantile(0.99) < 1e-3


@pytest.fixture(scope="module")
def zero_shot(make_gnt, corpus):
    return make_gnt(corpus / "scene_0001", 0, {}, nerf_finetune)


def test_a_bare_camera_and_its_bare_rays_give_the_scored_picture(zero_shot):
    model, camera = zero_shot.pipeline.model, zero_shot.pipeline.datamanager.eval_dataset.cameras[1:2]
    scored = model.renderer.render_view(model.scene, model.scene.test[1])["rgb"]
    for outputs in (
        model.get_outputs_for_camera(camera),
        model.get_outputs_for_camera_ray_bundle(camera.generate_rays(0)),
    ):
        assert (outputs["rgb"] - scored).abs().mean() < 1e-3
    assert model(camera.generate_rays(0)[::9, ::9].flatten())["rgb"].shape == (88, 3)


def test_loose_rays_of_several_cameras_render_as_each_cameras_do(zero_shot):
    model, cameras = zero_shot.pipeline.model, zero_shot.pipeline.datamanager.eval_dataset.cameras
    views = torch.tensor([2, 0, 1, 0] * 8)
    rays = cameras.generate_rays(views[:, None], torch.linspace(5, 65, 64).view(32, 2))
    together = model(rays)["rgb"]
    for view in range(3):
        torch.testing.assert_close(together[views == view], model(rays[torch.where(views == view)[0]])["rgb"])


def test_a_panorama_holds_the_view_ahead(zero_shot):
    model, camera = zero_shot.pipeline.model, zero_shot.pipeline.datamanager.eval_dataset.cameras[1:2]
    panorama = Cameras(camera.camera_to_worlds, 90.0, 90.0, 90.0, 45.0, 180, 90, camera_type=CameraType.EQUIRECTANGULAR)
    outputs = model.get_outputs_for_camera(panorama)
    ahead = model(panorama.generate_rays(0)[37:53, 82:98])["rgb"]
    assert all(output.isfinite().all() for output in outputs.values())
    assert (outputs["rgb"][37:53, 82:98] - ahead).abs().mean() < 0.5 * ahead.std()


def test_sources_are_encoded_once_for_a_path(zero_shot, monkeypatch):
    renderer, scene, encoded = zero_shot.pipeline.model.renderer, zero_shot.pipeline.model.scene, []
    encode = renderer.network.encode
    monkeypatch.setattr(renderer.network, "encode", lambda images: encoded.append(images) or encode(images))
    renderer.forget()
    for _ in range(3):
        renderer.render_view(scene, 0)
    assert len(encoded) == 4


@pytest.mark.slow
def test_confident_depths_are_more_often_right(make_gnt, corpus):
    model = make_gnt(corpus / "scene_0002", 0, {"pipeline.model.num_samples": None}, nerf_finetune).pipeline.model
    scene, errors, confidences = model.scene, [], []
    for view in scene.test.tolist():
        outputs = model.renderer.render_view(scene, view)
        lengths = np.linalg.norm(scene.cameras.image_directions(view), axis=-1)
        errors += [np.abs(outputs["depth"].numpy().ravel() / lengths / scene.read_depth(view).ravel() - 1)]
        confidences += [outputs["confidence"].numpy().ravel()]
    errors, confidences = np.concatenate(errors), np.concatenate(confidences)
    low, high = np.quantile(confidences, [0.25, 0.75])
    assert confidences.min() >= 0 and confidences.max() <= 1
    assert np.nanmean(errors[confidences > high]) < 0.5 * np.nanmean(errors[confidences < low])
