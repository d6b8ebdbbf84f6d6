"""The options that follow from the network and the device, and the ranges that all must be in."""

import math
from dataclasses import dataclass
from typing import Any

from gnt_pretrain_ns.backbone import NONE
from gnt_pretrain_ns.network.config import NetworkConfig, Sampling
from gnt_pretrain_ns.network.precision import Precision
from gnt_pretrain_ns.training.recipes import RecipeName
from radnerf_ns.common.errors import InputError, check_ranges

_RANGES = {
    "model.network.width": (16, 1024),
    "model.network.blocks": (1, 64),
    "model.network.heads": (1, 64),
    "model.network.frequencies": (0, 16),
    "model.network.dropout": (0, 0.9),
    "model.network.encoder-width": (4, 512),
    "model.network.features": (16, 512),
    "model.network.encoder-pixels": (1024, 10**8),
    "model.num-sources": (1, 64),
    "model.num-samples": (4, 1024),
    "model.eval-num-samples": (4, 1024),
    "model.learning.accumulation": (1, 1024),
    "model.learning.encoder-lr": (0, 1),
    "model.learning.transformer-lr": (0, 1),
    "datamanager.train-num-rays-per-batch": (1, 2**20),
    "datamanager.downscale": (1, 1024),
    "datamanager.eval-scenes": (0, 10**9),
    "datamanager.max-train-scenes": (1, 10**9),
    "datamanager.validation-views": (1, 10**6),
    "datamanager.augmentation.target-crop": (16, 10**5),
    "datamanager.augmentation.source-crop": (32, 10**5),
    "datamanager.curriculum.start-step": (0, 10**12),
    "datamanager.curriculum.interval-steps": (1, 10**12),
    "datamanager.curriculum.min-sources": (1, 64),
    "datamanager.curriculum.pool-size": (1, 1024),
    "datamanager.curriculum.irregular-share": (0, 1),
}


@dataclass(frozen=True, kw_only=True)
class Sizes:
    """All that a run's config may leave open, under the same names. It is resolved once, and then recorded there."""

    network: NetworkConfig
    task: str
    backbone: str
    lends_labels: bool
    is_pretrained: bool
    freeze_backbone: bool
    num_sources: int
    num_samples: int
    num_fine_samples: int
    eval_num_samples: int
    precision: Precision
    recipe: RecipeName
    encoder_lr: float
    transformer_lr: float
    train_num_rays_per_batch: int
    target_crop: int
    source_crop: int
    jitter: bool

    def counts(self, *, training: bool) -> Sampling:
        return Sampling(self.num_samples if training else self.eval_num_samples, self.num_fine_samples)


def choose_sizes(given: dict[str, Any], inherited: dict[str, Any], *, on_gpu: bool) -> Sizes:
    """What is `given` holds, then what is `inherited` from pretrained weights. The rest follows the network."""
    chosen = _defaults(given["network"], on_gpu)
    if given["task"] != "rgb":  # a head reads more of the picture than the cost volume does
        chosen |= {"target_crop": max(chosen["target_crop"], 160), "source_crop": max(chosen["source_crop"], 224)}
    if given["is_pretrained"]:
        chosen |= {rate: chosen[rate] / 4 for rate in ("encoder_lr", "transformer_lr")}
    # Labels then come from the head alone, which gets three times the steps.
    chosen["freeze_backbone"] = given["is_pretrained"] and given["task"] == "semantic" and given["backbone"] != NONE
    if on_gpu:
        chosen["train_num_rays_per_batch"] = 4096
    if "eval_num_samples" not in chosen:  # it then follows num_samples, from wherever that comes
        chosen["eval_num_samples"] = chosen["num_samples"]
        given = {"eval_num_samples": given["num_samples"], **given} if "num_samples" in given else given
    return Sizes(**chosen | inherited | given)


def _defaults(network: NetworkConfig, on_gpu: bool) -> dict[str, Any]:
    standard = {
        "num_sources": 10,
        "num_samples": 32,
        "num_fine_samples": 32,
        "precision": "auto",
        "recipe": "muon",
        "encoder_lr": 1e-3,
        "transformer_lr": 1e-3,
        "train_num_rays_per_batch": 256,
        "target_crop": 384 if on_gpu else 96,
        "source_crop": 512 if on_gpu else 160,
        "jitter": True,
    }
    with_cost_volume = {
        "num_sources": 6,
        "num_samples": 48,
        "num_fine_samples": 8,
        "encoder_lr": 2e-3,
        "transformer_lr": 2e-3,
        "train_num_rays_per_batch": 1024,
        "target_crop": 256 if on_gpu else 128,
        "source_crop": 384 if on_gpu else 192,
    }
    published = {
        "num_samples": 64,
        "num_fine_samples": 0,
        "eval_num_samples": 192,
        "precision": "float32",
        "recipe": "published",
        "transformer_lr": 5e-4,
        "target_crop": 512,
        "source_crop": 512,
        "jitter": False,
    }
    return standard | (with_cost_volume if network.matching else published if network.published else {})


def check(config: Any) -> None:
    """Refuses a resolved pipeline config that cannot work."""
    model, data = config.model, config.datamanager
    network = model.network
    check_ranges(config, _RANGES | {"model.num-fine-samples": (2 if network.matching else 0, 1024)})
    multiples = {
        "network.width": (network.width, math.lcm(16, network.heads)),
        "network.features": (network.features, 16),
    }
    if network.matching:
        multiples |= {"num-samples": (model.num_samples, 4), "eval-num-samples": (model.eval_num_samples, 4)}
    for name, (value, divisor) in multiples.items():
        if value % divisor:
            raise InputError(f"--pipeline.model.{name} is {value}. Give a multiple of {divisor}.")
    if network.published and (network.matching or network.statistics or network.blending):
        raise InputError("The published network has no matching, statistics or blending. Start from nerf-pretrain.")
    if model.learning.freeze_backbone and model.task == "rgb":
        raise InputError("freeze-backbone leaves nothing to train. Give --task semantic or depth.")
    if data.eval_data and (data.eval_scenes is not None or data.test_scenes):
        raise InputError("eval-data, eval-scenes and test-scenes all choose the scenes to score. Give only eval-data.")
