"""The options that follow from the network and the device, and the ranges that all must be in."""

import math

from gnt_pretrain_ns.datamanager import CorpusDataManagerConfig
from gnt_pretrain_ns.model import GntModelConfig
from radnerf_ns.common.errors import InputError, check_ranges

_PUBLISHED_EVAL_SAMPLES = 192


def fill_in(model: GntModelConfig, data: CorpusDataManagerConfig, *, on_gpu: bool) -> None:
    """Sets what the configs leave open, so that config.yml records it."""
    network, learning, augmentation = model.network, model.learning, data.augmentation
    if network.matching:
        sources, samples, rays, crops, rates = 6, (48, 8), 1024, (256, 384) if on_gpu else (128, 192), (2e-3, 2e-3)
    elif network.published:
        sources, samples, rays, crops, rates = 10, (64, 0), 256, (512, 512), (1e-3, 5e-4)
    else:
        sources, samples, rays, crops, rates = 10, (32, 32), 256, (384, 512) if on_gpu else (96, 160), (1e-3, 1e-3)
    if model.task != "rgb":  # a head reads more of the picture than matching does
        crops = max(crops[0], 160), max(crops[1], 224)
    if learning.is_pretrained:
        rates = rates[0] / 4, rates[1] / 4
    _default(model, num_sources=sources, num_samples=samples[0], num_fine_samples=samples[1])
    _default(model, eval_num_samples=_PUBLISHED_EVAL_SAMPLES if network.published else model.num_samples)
    _default(model, precision="float32" if network.published else "auto")
    _default(
        learning, recipe="published" if network.published else "muon", encoder_lr=rates[0], transformer_lr=rates[1]
    )
    _default(data, train_num_rays_per_batch=4096 if on_gpu else rays)
    _default(augmentation, target_crop=crops[0], source_crop=crops[1], jitter=not network.published)


def _default(config: object, **values: object) -> None:
    for name, value in values.items():
        if getattr(config, name) is None:
            setattr(config, name, value)


def check(model: GntModelConfig, data: CorpusDataManagerConfig) -> None:
    network, curriculum = model.network, data.curriculum
    check_ranges(
        {
            "model.network.width": (network.width, 16, 1024),
            "model.network.blocks": (network.blocks, 1, 64),
            "model.network.heads": (network.heads, 1, 64),
            "model.network.frequencies": (network.frequencies, 0, 16),
            "model.network.dropout": (network.dropout, 0, 0.9),
            "model.network.encoder-width": (network.encoder_width, 4, 512),
            "model.network.features": (network.features, 16, 512),
            "model.network.encoder-pixels": (network.encoder_pixels, 1024, 10**8),
            "model.num-sources": (model.num_sources, 1, 64),
            "model.num-samples": (model.num_samples, 4, 1024),
            "model.eval-num-samples": (model.eval_num_samples, 4, 1024),
            "model.num-fine-samples": (model.num_fine_samples, 2 if network.matching else 0, 1024),
            "model.learning.accumulation": (model.learning.accumulation, 1, 1024),
            "model.learning.encoder-lr": (model.learning.encoder_lr, 0, 1),
            "model.learning.transformer-lr": (model.learning.transformer_lr, 0, 1),
            "datamanager.train-num-rays-per-batch": (data.train_num_rays_per_batch, 1, 2**20),
            "datamanager.downscale": (data.downscale, 1, 1024),
            "datamanager.eval-scenes": (data.eval_scenes, 0, 10**9),
            "datamanager.max-train-scenes": (data.max_train_scenes, 1, 10**9),
            "datamanager.validation-views": (data.validation_views, 1, 10**6),
            "datamanager.augmentation.target-crop": (data.augmentation.target_crop, 16, 10**5),
            "datamanager.augmentation.source-crop": (data.augmentation.source_crop, 32, 10**5),
            "datamanager.curriculum.start-step": (curriculum.start_step, 0, 10**12),
            "datamanager.curriculum.interval-steps": (curriculum.interval_steps, 1, 10**12),
            "datamanager.curriculum.min-sources": (curriculum.min_sources, 1, 64),
            "datamanager.curriculum.pool-size": (curriculum.pool_size, 1, 1024),
            "datamanager.curriculum.irregular-share": (curriculum.irregular_share, 0, 1),
        }
    )
    multiples = {
        "network.width": (network.width, math.lcm(16, network.heads)),
        "network.features": (network.features, 16),
    }
    if network.matching:
        multiples |= {"num-samples": (model.num_samples or 0, 4), "eval-num-samples": (model.eval_num_samples or 0, 4)}
    for name, (value, divisor) in multiples.items():
        if value % divisor:
            raise InputError(f"--pipeline.model.{name} is {value}. Give a multiple of {divisor}.")
    if network.published and (network.matching or network.statistics or network.blending):
        raise InputError("The published network has no matching, statistics or blending. Start from nerf-pretrain.")
    if model.learning.freeze_backbone and model.task == "rgb":
        raise InputError("freeze-backbone leaves nothing to train. Give --task semantic or depth.")
    if data.eval_data and (data.eval_scenes is not None or data.test_scenes):
        raise InputError("eval-data, eval-scenes and test-scenes all choose the scenes to score. Give only eval-data.")
