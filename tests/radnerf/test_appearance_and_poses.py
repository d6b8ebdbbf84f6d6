"""The appearance embedding and pose refinement, on captures whose exposure and poses drift."""

import json
import shutil

import numpy as np
import pytest
import torch
from nerfstudio.cameras.camera_optimizers import CameraOptimizerConfig
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.exporter.exporter_utils import collect_camera_poses
from nerfstudio.utils.eval_utils import eval_setup
from PIL import Image
from scipy.spatial.transform import Rotation
from torch.nn import functional

from radnerf_ns.field.appearance import AppearanceEmbedding
from radnerf_ns.field.poses import PoseRefinement
from radnerf_ns.field.rays import Rays

pytestmark = pytest.mark.usefixtures("without_lpips")
POSES = "pipeline.model.camera_optimizer.mode"


@pytest.fixture
def c2w():
    torch.manual_seed(0)
    c2w = torch.eye(4)[:3].repeat(5, 1, 1)
    c2w[:, 0, 3] = torch.tensor([0, 1, 2, 30, 40])
    return c2w


def test_a_camera_takes_its_own_appearance_or_its_neighbours(c2w):
    embedding, axis, near = AppearanceEmbedding(c2w), torch.tensor([0.0, 0, -1]), torch.tensor(0.25)
    own = embedding.vectors.data.normal_(std=0.1)
    for x, expected in (1.0, own[1]), (35.0, (own[3] + own[4]) / 2):
        assert torch.allclose(embedding.at(torch.tensor([x, 0, 0]), axis, near), expected, atol=1e-3)
    assert torch.allclose(embedding.at(None, None, near), own.mean(0))


def test_a_correction_moves_rays_as_nerfstudio_does(c2w):
    refinement = PoseRefinement(CameraOptimizerConfig(mode="SO3xR3"), c2w)
    refinement.camera_optimizer.pose_adjustment.data.normal_(std=0.1)
    rays, views = Rays(torch.randn(7, 3), functional.normalize(torch.randn(7, 3))), torch.randint(5, [7])
    bundle = RayBundle(rays.origins, rays.directions, torch.ones(7, 1), views[:, None])
    refinement.camera_optimizer.apply_to_raybundle(bundle)
    moved = refinement(rays, views)
    torch.testing.assert_close((moved.origins, moved.directions), (bundle.origins, bundle.directions))
    refined = refinement.refined(c2w, torch.tensor(0.25))[views]
    torch.testing.assert_close((refined[..., :3] @ rays.directions[..., None])[..., 0], bundle.directions)
    torch.testing.assert_close(refined[..., 3] - c2w[views, :, 3], bundle.origins - rays.origins)


@pytest.mark.slow
def test_appearance_follows_a_drifting_exposure_into_the_test_views(make_trainer, capture, tmp_path):
    folder, scores = shutil.copytree(capture, tmp_path / "scene"), {}
    for view, path in enumerate(sorted(folder.glob("images/*"))):
        gain = 0.7 + 0.3 * np.cos(2 * np.pi * view / 8)
        Image.fromarray((np.array(Image.open(path)) * gain).astype(np.uint8)).save(path)
    for appearance in False, True:
        trainer = make_trainer(folder, 250, {"pipeline.model.appearance": appearance, "pipeline.model.num_decoders": 1})
        trainer.train()
        scores[appearance] = trainer.pipeline.get_average_eval_image_metrics()["psnr"]
    assert scores[True] > scores[False] + 1.5


@pytest.mark.slow
def test_the_camera_optimiser_turns_a_wrong_pose_back(make_trainer, capture, tmp_path):
    folder = shutil.copytree(capture, tmp_path / "scene")
    meta = json.loads((folder / "transforms.json").read_text())
    c2w, error = np.array(meta["frames"][4]["transform_matrix"]), np.radians(2)
    c2w[:3, :3] = Rotation.from_rotvec([0, 0, error]).as_matrix() @ c2w[:3, :3]
    meta["frames"][4]["transform_matrix"] = c2w.tolist()
    (folder / "transforms.json").write_text(json.dumps(meta))
    trainer = make_trainer(folder, 500, {POSES: "SO3xR3", "pipeline.model.learning.pose_lr": 5e-4})
    trainer.train()
    turns = trainer.pipeline.model.pose_refinement.camera_optimizer.pose_adjustment[:, 5].detach()
    turns = turns - turns.median()  # the whole scene is free to turn
    assert turns[3] < -0.5 * error and turns.abs().median() < 0.1 * error  # view 0 is a test view

    pipeline = eval_setup(trainer.base_dir / "config.yml")[1]
    exported = [np.array(frame["transform"]) for frame in collect_camera_poses(pipeline)[0]]
    given = pipeline.get_extra_state()["train_poses"].numpy()
    moved = [
        Rotation.from_matrix(new[:, :3] @ old[:, :3].T).as_rotvec() for new, old in zip(exported, given, strict=True)
    ]
    assert np.allclose(
        moved, trainer.pipeline.model.pose_refinement.camera_optimizer.pose_adjustment[:, 3:].detach(), atol=1e-4
    )
    scores = [each.get_average_eval_image_metrics()["psnr"] for each in (pipeline, trainer.pipeline)]
    pipeline.datamanager.move_cameras(pipeline._train_poses, pipeline._test_poses)
    camera, batch = pipeline.datamanager.eval_dataloader.get_camera(0)
    unrefined = -10 * (pipeline.model.get_outputs_for_camera(camera)["rgb"] - batch["image"]).square().mean().log10()
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)
    assert pipeline.get_average_eval_image_metrics()["images/0000.png/psnr"] > unrefined + 0.05


@pytest.mark.slow
def test_both_back_ends_give_the_same_gradients_of_appearance_and_poses(make_trainer, capture):
    gradients = []
    for backend in "numba", "torch":
        pipeline = make_trainer(capture, 1, {POSES: "SE3", "pipeline.model.backend": backend}).pipeline
        torch.manual_seed(0)
        pipeline.model.field.table.data.normal_(std=0.3)
        pipeline.train_step(0, 0)
        modules = pipeline.model.appearance_embedding, pipeline.model.pose_refinement
        gradients.append([weight.grad.flatten() for module in modules for weight in module.parameters()])
    assert [functional.cosine_similarity(*pair, 0, 1e-30) > 0.97 for pair in zip(*gradients, strict=True)] == [True] * 2
