"""Trainers as `ns-train` sets them up."""

import copy
import functools

import torch

from radnerf_ns.common import ranks


def configured(method, data, steps, output_dir, options):
    """A method's config, with no viewer. Options are dotted paths into its config."""
    config = copy.deepcopy(method.config)
    config.output_dir, config.timestamp, config.vis = output_dir, "run", "tensorboard"
    config.max_num_iterations, config.machine.device_type = steps, "cpu"
    config.pipeline.datamanager.data = data
    for path, value in options.items():
        *parents, name = path.split(".")
        owner = functools.reduce(getattr, parents, config)
        assert hasattr(owner, name), path
        setattr(owner, name, value)
    return config


def set_up(*arguments):
    config = configured(*arguments)
    torch.manual_seed(config.machine.seed + ranks.rank())
    trainer = config.setup()
    trainer.setup()
    return trainer


RAYS = "pipeline.datamanager.train_num_rays_per_batch"
QUICK_GNT = {
    RAYS: 256,
    "pipeline.model.num_sources": 4,
    "pipeline.model.num_samples": 16,
    "pipeline.model.precision": "float32",
    "pipeline.datamanager.augmentation.target_crop": 48,
}
