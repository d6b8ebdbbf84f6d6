import copy

import pytest
import torch

from radnerf_ns.common import metrics
from radnerf_ns.common.synth import write_scene
from radnerf_ns.methods import rad_nerf


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("captures") / "scene"
    write_scene(folder, views=32, width=96, height=72)
    return folder


@pytest.fixture
def without_lpips(monkeypatch):
    monkeypatch.setattr(metrics, "load_lpips", lambda: None)


@pytest.fixture(scope="session")
def make_trainer(tmp_path_factory):
    """What `ns-train rad-nerf` sets up, small and with no viewer. Options are dotted paths into its config."""

    def make(data, steps, options=()):
        config = copy.deepcopy(rad_nerf.config)
        config.output_dir, config.timestamp, config.vis = tmp_path_factory.mktemp("outputs"), "run", "tensorboard"
        config.max_num_iterations, config.machine.device_type = steps, "cpu"
        config.pipeline.datamanager.data, config.pipeline.datamanager.train_num_rays_per_batch = data, 512
        for path, value in dict(options).items():
            *parents, name = path.split(".")
            owner = config
            for parent in parents:
                owner = getattr(owner, parent)
            assert hasattr(owner, name)
            setattr(owner, name, value)
        torch.manual_seed(config.machine.seed)
        trainer = config.setup()
        trainer.setup()
        return trainer

    return make


@pytest.fixture(scope="session")
def trained(make_trainer, capture):
    trainer = make_trainer(capture, 600)
    trainer.train()
    return trainer
