"""The GPU checklist's timing of rad-nerf: the default back end, and then the others beside it."""

from collections.abc import Iterator
from pathlib import Path

import torch
from nerfstudio.cameras.cameras import Cameras

from benchmarks.gpu_setting import NO_TCNN, Scale, Setting
from benchmarks.records import Row
from benchmarks.timing import frame_seconds, seconds_each
from radnerf_ns.common.training.budget import Budget
from radnerf_ns.common.training.request import TrainingRequest
from radnerf_ns.kernels import BackendName
from radnerf_ns.pipeline import RadNerfPipelineConfig

_TARGET_STEP_MS = 0.8
_TARGET_OVER_TCNN = 2


def speed(setting: Setting, capture: Path | None) -> Iterator[Row]:
    scale, capture = setting.scale, capture or setting.procedural()
    ours = _milliseconds(scale, capture, scale.backend)
    (step, step_ms), *pictures = ours.items()
    target = setting.against_target(f"{_TARGET_STEP_MS} ms on an H100", is_met=step_ms <= _TARGET_STEP_MS)
    yield f"{step}, {scale.backend}", f"{step_ms:.2f} ms{target}", None
    for what, ms in pictures:
        yield f"{what}, {scale.backend}", f"{ms:.2f} ms", None

    def beside(baseline: BackendName, least_ratio: float | None = None) -> Iterator[Row]:
        for what, ms in _milliseconds(scale, capture, baseline).items():
            ratio = ms / ours[what]
            target = setting.against_target(f"{least_ratio}x", is_met=ratio >= least_ratio) if least_ratio else ""
            yield f"{what}, {baseline}", f"{ms:.2f} ms, {ratio:.1f}x our {ours[what]:.2f}{target}", None

    yield from beside("torch")
    yield from beside("tcnn", _TARGET_OVER_TCNN) if setting.has_tcnn() else [NO_TCNN]


def _milliseconds(scale: Scale, capture: Path, backend: BackendName) -> dict[str, float]:
    config = RadNerfPipelineConfig()
    config.datamanager.data, config.datamanager.train_num_rays_per_batch = capture, scale.rays
    config.model.backend, config.model.num_decoders = backend, 2
    config.model.num_samples, config.model.log2_rows = scale.samples, scale.log2_rows
    torch.manual_seed(0)
    pipeline = config.asking_for(TrainingRequest(budget=Budget(scale.steps, None))).setup(device=scale.device)
    for step in range(scale.steps):
        pipeline.train_step(step, 0)
    timed, side = range(scale.steps, scale.steps + scale.timed_steps), scale.frame
    poses = pipeline.datamanager.eval_dataset.cameras.camera_to_worlds[:8]
    cameras = Cameras(poses, float(side), float(side), side / 2, side / 2)
    seconds = {
        f"sparse K = 2 step of {scale.rays * scale.samples:,} samples": seconds_each(
            lambda step: pipeline.train_step(step, 0), timed
        ),
        f"{side}x{side} picture": frame_seconds(pipeline.model, cameras, fused_only=True),
        f"{side}x{side} with all outputs": frame_seconds(pipeline.model, cameras, fused_only=False),
    }
    return {what: 1e3 * value for what, value in seconds.items()}
