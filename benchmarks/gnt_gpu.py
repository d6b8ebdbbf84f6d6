"""GNT's parts of the GPU checklist, with random weights."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from benchmarks import gnt_agreement, gnt_speed
from benchmarks.checklist import NOT_RUN
from benchmarks.gpu_setting import Scale, Setting
from benchmarks.records import Row
from benchmarks.timing import seconds_each
from gnt_pretrain_ns.kernels import kernels_for
from gnt_pretrain_ns.network import presets
from gnt_pretrain_ns.pipeline import GntPipeline, GntPipelineConfig
from gnt_pretrain_ns.training.request import GntRequest
from tests.support import commands

_TARGET_SMALL_FPS = 30
_TARGET_OVER_AUTHORS = 3
_SMALL_CARD_GB = 8
"""Every preset but the big one must train on such a card."""


def against_reference(setting: Setting) -> Iterator[Row]:
    device = setting.scale.device
    name = kernels_for(torch.device(device)).__name__.rpartition(".")[2]
    yield "GNT's kernels", name, name == device
    for kernel, error in gnt_agreement.worst_errors(device).items():
        yield kernel, f"relative error {error:.1e}", error <= gnt_agreement.TOLERANCE


def gradient(setting: Setting, preset: gnt_speed.Preset) -> Iterator[Row]:
    """On one batch with no jitter, since each device draws its own."""
    capture, gradients = _capture(setting), []
    for device in ("cpu", setting.scale.device):
        pipeline = _pipeline(replace(setting.scale, device=device, gnt_rays=37), capture, preset, exact=True).eval()
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            pipeline.warm_up()
        weights = pipeline.model.network.parameters()
        gradients.append(torch.cat([weight.grad.cpu().flatten() for weight in weights if weight.grad is not None]))
    error = float((gradients[1] - gradients[0]).norm() / gradients[0].norm())
    yield "the whole gradient against the CPU's", f"relative error {error:.1e}", error < 0.02


def speed(setting: Setting, preset: gnt_speed.Preset) -> Iterator[Row]:
    scale = setting.scale
    pipeline = _pipeline(scale, _capture(setting), preset)
    step = seconds_each(partial(pipeline.train_step, progress=0), range(3))
    yield f"step of {scale.gnt_rays} rays", f"{step * 1e3:.0f} ms", None
    gigabytes = gnt_speed.peak_megabytes(scale.device) / 1e3
    yield "peak memory", f"{gigabytes:.1f} GB", None if preset == "big" else gigabytes < _SMALL_CARD_GB
    if preset in ("small", "standard"):
        frame = seconds_each(partial(pipeline.model.renderer.render_view, pipeline.model.scene), [0, 0])
        result = f"{frame * 1e3:.0f} ms, {1 / frame:.1f} frames a second"
        if preset == "small":
            result += setting.against_target(f"{_TARGET_SMALL_FPS}", is_met=1 / frame >= _TARGET_SMALL_FPS)
        yield "{}x{} picture".format(*scale.gnt_photograph), result, None


def beside_baseline(setting: Setting, baseline: str | None) -> Iterator[Row]:
    """The published options. The baseline goes first, while the card's memory is all free."""
    capture, theirs = _capture(setting), {}
    rays = setting.scale.gnt_rays // 8  # the authors' code keeps every ray's activations
    if baseline:
        theirs = commands.run([word.format(capture=capture, rays=rays) for word in shlex.split(baseline)]).last_json()
    else:
        yield "the authors' GNT", f"{NOT_RUN}: --gnt-baseline gives its command", None
    for name, ours in gnt_speed.measure(capture, "published", rays, setting.scale.device).items():
        result = f"{ours:.3f}"
        if name in theirs and ours:
            ratio = theirs[name] / ours
            result += f"; the baseline's is {theirs[name]:.3f}, {ratio:.1f}x ours"
            if name in ("step_s", "render_s"):
                result += setting.against_target(f"{_TARGET_OVER_AUTHORS}x", is_met=ratio >= _TARGET_OVER_AUTHORS)
        yield f"{name} for {rays} rays", result, None


def _capture(setting: Setting) -> Path:
    return setting.procedural(setting.scale.gnt_photograph, "forward")


def _pipeline(scale: Scale, capture: Path, preset: str, *, exact: bool = False) -> GntPipeline:
    config = GntPipelineConfig()
    config.datamanager.data, config.datamanager.train_num_rays_per_batch = capture, scale.gnt_rays
    config.model.network = replace(getattr(presets, preset.upper()))
    config.model.num_samples, config.model.num_sources = scale.gnt_samples, scale.gnt_sources
    if exact:
        config.model.precision = "float32"
        config.datamanager.augmentation.target_crop = config.datamanager.augmentation.source_crop = 96
    torch.manual_seed(0)
    return config.asking_for(GntRequest()).setup(device=scale.device)
