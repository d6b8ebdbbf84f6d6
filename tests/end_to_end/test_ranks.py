"""Two gloo processes against one that has both their batches, and steps that are not finite."""

import math

import pytest
import torch

from gnt_pretrain_ns.methods import nerf_pretrain_small
from radnerf_ns.common.errors import InputError
from radnerf_ns.methods import rad_nerf
from tests.support.trainers import QUICK_GNT, RAYS, set_up

# Sizes that would otherwise follow the batch, and a CV loss that matters.
RAD_NERF = {
    "pipeline.model.num_samples": 16,
    "pipeline.model.sampler_resolution": 32,
    "pipeline.model.learning.losses.cv": 10,
}
ADAM = {"pipeline.model.learning.recipe": "published"}  # Muon works in bfloat16, which magnifies rounding
RECIPES = {
    "rad-nerf": (rad_nerf, RAD_NERF | {RAYS: 256}, {RAYS: 512}),
    "gnt": (nerf_pretrain_small, QUICK_GNT | ADAM, {"pipeline.model.learning.accumulation": 2}),
}


def updates(method, data, folder, options):
    trainer = set_up(method, data, 3, folder, options)
    before = {name: weight.clone() for name, weight in trainer.pipeline.model.named_parameters()}
    trainer.train()
    return {name: (weight - before[name]).detach() for name, weight in trainer.pipeline.model.named_parameters()}


def run_rank(rank, data, folder):
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    for name, (method, options, _) in RECIPES.items():
        torch.save(updates(method, data, folder / f"rank{rank}", options), folder / f"{name}{rank}.pt")
    torch.distributed.destroy_process_group()


@pytest.mark.slow
def test_two_processes_make_the_update_of_one_with_both_batches(capture, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(run_rank, (capture, tmp_path), nprocs=2)
    assert len(list(tmp_path.glob("rank0/**/*.ckpt"))) == 2 and not (tmp_path / "rank1").exists()
    for name, (method, options, doubled) in RECIPES.items():
        first, second = (torch.load(tmp_path / f"{name}{rank}.pt") for rank in range(2))
        torch.testing.assert_close(first, second, rtol=0, atol=0)
        together, alone = (
            updates(method, capture, tmp_path / str(i), options | o) for i, o in enumerate((doubled, {}))
        )
        flat = [torch.cat([update.flatten() for update in each.values()]) for each in (first, together, alone)]
        assert (flat[0] - flat[1]).norm() < 0.02 * flat[1].norm() < 0.1 * (flat[2] - flat[1]).norm()
        for part in (key for key in first if "gate" in key):
            assert (first[part] - together[part]).norm() <= 0.05 * together[part].norm()


@pytest.mark.slow
def test_several_devices_are_refused_where_there_are_none(make_trainer, capture):
    config = make_trainer(capture, 1).config
    config.machine.num_devices = 2
    with pytest.raises(InputError, match="needs 2 CUDA devices"):
        config.save_config()


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_a_step_that_is_not_finite_changes_nothing_and_many_stop_the_run(name, capture, tmp_path):
    method, options, _ = RECIPES[name]
    trainer = set_up(method, capture, 40, tmp_path, options)
    pipeline, learning = trainer.pipeline, trainer.config.pipeline.model.learning
    owner, weight = (learning, "matching_weight") if name == "gnt" else (learning.losses, "depth_mutual")
    pipeline.train_step(0, 0)
    before, usual = [each.clone() for each in pipeline.parameters()], getattr(owner, weight)
    setattr(owner, weight, math.nan)
    assert pipeline.train_step(1, 0)["skipped"]
    torch.testing.assert_close(list(pipeline.parameters()), before, rtol=0, atol=0)
    setattr(owner, weight, usual)
    assert not pipeline.train_step(2, 0)["skipped"] and all(each.isfinite().all() for each in pipeline.parameters())
    setattr(owner, weight, math.nan)
    with pytest.raises(InputError, match="not finite in the 20 steps"):
        trainer.train()
