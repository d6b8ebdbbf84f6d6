"""The paper's baselines, the larger recipe, and the command that compares them."""

import json

import pytest
import torch
from conftest import RAYS, set_up
from nerfstudio.utils.eval_utils import eval_setup

from benchmarks import commands, gain
from radnerf_ns.baselines import BlockGate, Switch
from radnerf_ns.methods import rad_nerf, rad_nerf_big
from radnerf_ns.rays import Rays

pytestmark = pytest.mark.usefixtures("without_lpips")


@pytest.mark.parametrize("routing", ["image", "point", "block"])
def test_each_routing_learns_and_opens_again(make_trainer, capture, routing):
    trainer = make_trainer(capture, 120, {"pipeline.model.routing": routing})
    before = trainer.pipeline.get_average_eval_image_metrics()["psnr"]
    first = {name: weight.clone() for name, weight in trainer.pipeline.model.field.named_parameters()}
    trainer.train()
    after = trainer.pipeline.get_average_eval_image_metrics()["psnr"]
    assert after > before + 3
    unchanged = {name for name, weight in trainer.pipeline.model.field.named_parameters() if weight.equal(first[name])}
    assert all(routing == "point" and name.startswith("gate") for name in unchanged)

    pipeline = eval_setup(trainer.base_dir / "config.yml")[1]
    assert pipeline.get_average_eval_image_metrics()["psnr"] == pytest.approx(after, abs=1e-3)
    camera = pipeline.datamanager.eval_dataset.cameras[:1]
    outputs = pipeline.model.get_outputs_for_camera(camera)
    assert all(values.isfinite().all() for values in outputs.values())
    assert ("gate_1" in outputs) == (routing != "point") and outputs["gate_0"].std() < 1e-5
    assert torch.allclose(pipeline.model(camera.generate_rays(0))["gate_0"], outputs["gate_0"], atol=1e-3)
    if routing == "block":
        assert outputs["depth_0"].equal(outputs["depth_1"]) and not outputs["rgb_0"].equal(outputs["rgb_1"])


def test_blocks_are_clusters_of_cameras():
    centres = torch.tensor([[0.0, 0, 0], [10, 0, 0], [0, 7, 0]])
    positions, gate = (centres + torch.tensor([[[0.5, 0, 0]], [[-0.5, 0, 0]]])).flatten(0, 1), BlockGate(3)
    gate.fit_cameras(positions)
    assert sorted(gate.centres.tolist()) == sorted(centres.tolist())
    assert torch.allclose(gate(Rays(gate.centres, gate.centres)), torch.eye(3))
    gate.fit_cameras(torch.ones(5, 3))  # a tripod
    assert torch.allclose(gate(Rays(positions, positions)), torch.tensor(1 / 3))


def test_a_sample_goes_through_one_expert_as_often_as_its_score_says():
    torch.manual_seed(0)
    switch, features = Switch(3, 32, 16), torch.randn(8, 1, 4).expand(-1, 4000, -1) * 3
    outputs, loads = switch(features, torch.rand(3, 4000))
    _, counts = outputs[0, :, 0].mul(1e3).round().unique(return_counts=True)
    assert sorted(counts.tolist()) == pytest.approx(sorted(loads.tolist()), abs=120)
    switch(features, None)[0].sum().backward()
    assert (switch.layers[0].grad.abs().sum((1, 2)) > 0).tolist() == (loads == loads.max()).tolist()


def test_the_big_recipe_doubles_the_table_and_the_run(capture, tmp_path):
    usual, big = (set_up(method, capture, None, tmp_path, {RAYS: 512}) for method in (rad_nerf, rad_nerf_big))
    assert big.config.pipeline.model.log2_rows == usual.config.pipeline.model.log2_rows + 1
    assert big.budget.steps == pytest.approx(2 * usual.budget.steps, abs=100)
    losses = [big.pipeline.train_step(step, 0)["colour_loss"] for step in range(40)]
    assert losses[-1] < 0.8 * losses[0]


def test_the_cosine_decay_runs_from_the_rate_to_its_last_share(make_trainer, capture):
    learning = {"decay": "cosine", "decay_share": 1, "final_lr_share": 0.2, "table_lr": 1, "losses.opacity_entropy": 1}
    options = {f"pipeline.model.learning.{name}": value for name, value in learning.items()}
    pipeline = make_trainer(capture, 9, {**options, "pipeline.model.background": "blank"}).pipeline
    for step, (progress, rate) in enumerate([(0, 1), (1 / 3, 0.8), (1, 0.2)]):
        logged = pipeline.train_step(step, progress)
        assert pipeline.learner.optimizers["table"].param_groups[0]["lr"] == pytest.approx(rate)
        assert step or logged["opacity_entropy_loss"] > 0


def test_the_comparison_tabulates_and_plots_what_was_scored(capture, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    gain.gain([capture], steps=10, seeds=1, rows=("k1-wider",), interference=False, output=tmp_path)
    run = tmp_path / "scene_k1-wider_0/rad-nerf/run"
    row = next(line for line in capsys.readouterr().out.splitlines() if "│ k1-wider" in line)
    model = eval_setup(run / "config.yml")[1].model
    assert (model.config.num_decoders, model.config.hidden_width) == (1, 64)
    assert f"{json.loads((run / 'scores.json').read_text())['psnr']:.2f}" in row
    assert f"{sum(weight.numel() for name, weight in model.named_parameters() if 'gate' not in name):,}" in row
    assert (tmp_path / "gain.png").stat().st_size > 5000
    with pytest.raises(SystemExit, match="other options"):
        commands.scored_run(capture, tmp_path, "scene_k1-wider_0", "--max-num-iterations", 11)


def test_the_interference_runs_share_their_test_views_and_train_on_none(tmp_path):
    (tmp_path / "transforms.json").touch()
    sides = {}
    for job in gain._interference_jobs(tmp_path, 1, 100):
        trains, tests = (words.split()[1:] for words in " ".join(job.options).split("--")[1:3])
        assert tests == ["0000", "0008", "0016", "0024", "0032", "0040"] and not set(tests) & set(trains)
        sides[job.row] = len(trains), job.steps
    assert list(sides.values()) == [(42, 100), (42, 50), (84, 100), (84, 100)]
