"""The paper's baselines, and the larger recipe."""

import pytest
import torch
from nerfstudio.utils.eval_utils import eval_setup

from radnerf_ns.field.rays import Rays
from radnerf_ns.field.routing import BlockRouting, PointRouting
from radnerf_ns.gate import GateConfig
from radnerf_ns.methods import rad_nerf, rad_nerf_big
from tests.support.trainers import RAYS, set_up

pytestmark = pytest.mark.usefixtures("without_lpips")


@pytest.mark.slow
@pytest.mark.parametrize("routing", ["image", "point", "block"])
def test_each_routing_learns_and_opens_again(make_trainer, capture, routing):
    trainer = make_trainer(capture, 120, {"pipeline.model.routing": routing, "pipeline.model.form": "published"})
    before = trainer.pipeline.get_average_eval_image_metrics()["psnr"]
    first = {name: weight.clone() for name, weight in trainer.pipeline.model.field.named_parameters()}
    trainer.train()
    after = trainer.pipeline.get_average_eval_image_metrics()["psnr"]
    assert after > before + 3
    assert not any(weight.equal(first[name]) for name, weight in trainer.pipeline.model.field.named_parameters())

    pipeline = eval_setup(trainer.base_dir / "config.yml")[1]
    assert pipeline.get_average_eval_image_metrics()["psnr"] == pytest.approx(after, abs=1e-3)
    camera = pipeline.datamanager.eval_dataset.cameras[:1]
    outputs = pipeline.model.get_outputs_for_camera(camera)
    assert all(values.isfinite().all() for values in outputs.values())
    assert ("gate_1" in outputs) == (routing != "point") and outputs["gate_0"].std() < 1e-5
    assert torch.allclose(pipeline.model(camera.generate_rays(0))["gate_0"], outputs["gate_0"], atol=1e-3)
    if routing == "block":
        assert outputs["depth_0"].equal(outputs["depth_1"]) and not outputs["rgb_0"].equal(outputs["rgb_1"])


@pytest.mark.slow
@pytest.mark.parametrize("routing", ["ray", "image", "block"])
def test_one_decoder_has_no_gate(make_trainer, capture, routing):
    pipeline = make_trainer(capture, 1, {"pipeline.model.routing": routing, "pipeline.model.num_decoders": 1}).pipeline
    assert not pipeline.model.field.routing.state_dict() and "gate" not in pipeline.optimizers


def test_blocks_are_clusters_of_cameras():
    centres = torch.tensor([[0.0, 0, 0], [10, 0, 0], [0, 7, 0]])
    positions, gate = (
        (centres + torch.tensor([[[0.5, 0, 0]], [[-0.5, 0, 0]]])).flatten(0, 1),
        BlockRouting(3, GateConfig(), features=32, width=16),
    )
    gate.fit_cameras(positions)
    assert sorted(gate.centres.tolist()) == sorted(centres.tolist())
    assert torch.allclose(gate.scores(Rays(gate.centres, gate.centres)), torch.eye(3))
    gate.fit_cameras(torch.ones(5, 3))  # a tripod
    assert torch.allclose(gate.scores(Rays(positions, positions)), torch.tensor(1 / 3))


def test_a_sample_goes_through_one_expert_as_often_as_its_score_says():
    torch.manual_seed(0)
    switch, features = (
        PointRouting(3, GateConfig(), features=32, width=16),
        torch.randn(8, 1, 4).expand(-1, 4000, -1) * 3,
    )
    outputs, loads = switch.route_features(features, torch.rand(3, 4000))
    _, counts = outputs[0, :, 0].mul(1e3).round().unique(return_counts=True)
    assert sorted(counts.tolist()) == pytest.approx(sorted(loads.tolist()), abs=120)
    switch.route_features(features, None)[0].sum().backward()
    assert (switch.layers[0].grad.abs().sum((1, 2)) > 0).tolist() == (loads == loads.max()).tolist()


@pytest.mark.slow
def test_the_big_recipe_doubles_the_table_and_the_run(capture, tmp_path):
    usual, big = (set_up(method, capture, None, tmp_path, {RAYS: 512}) for method in (rad_nerf, rad_nerf_big))
    assert big.config.pipeline.model.log2_rows == usual.config.pipeline.model.log2_rows + 1
    assert big.pipeline.budget.steps == pytest.approx(2 * usual.pipeline.budget.steps, abs=100)
    losses = [big.pipeline.train_step(step, 0)["colour_loss"] for step in range(40)]
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.slow
def test_the_cosine_decay_runs_from_the_rate_to_its_last_share(make_trainer, capture):
    learning = {"decay": "cosine", "decay_share": 1, "final_lr_share": 0.2, "table_lr": 1, "losses.opacity_entropy": 1}
    options = {f"pipeline.model.learning.{name}": value for name, value in learning.items()}
    pipeline = make_trainer(capture, 9, {**options, "pipeline.model.background": "blank"}).pipeline
    for step, (progress, rate) in enumerate([(0, 1), (1 / 3, 0.8), (1, 0.2)]):
        logged = pipeline.train_step(step, progress)
        assert pipeline.learner.optimizers["table"].param_groups[0]["lr"] == pytest.approx(rate)
        assert step or logged["opacity_entropy_loss"] > 0
