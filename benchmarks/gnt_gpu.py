"""GNT's part of the GPU checklist."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

import torch

from benchmarks import gnt_speed
from benchmarks.records import Row
from benchmarks.timing import seconds_each
from gnt_pretrain_ns.network import presets
from gnt_pretrain_ns.pipeline import GntPipeline, GntPipelineConfig
from gnt_pretrain_ns.training.request import GntRequest
from radnerf_ns.common.synth import write_scene


def rows(folder: Path, device: str, size: tuple[int, int] = (504, 378), rays: int = 4096) -> Iterator[Row]:
    """With random weights, on a procedural capture of this size."""
    capture = write_scene(folder / "forward", kind="forward", views=16, width=size[0], height=size[1])
    for preset in ("small", "standard"):
        error = _gradient_error(capture, preset, device)
        yield f"GNT {preset}: gradient against the CPU's", f"{error:.1e}", error < 0.02
    for preset in get_args(gnt_speed.Preset):
        pipeline = _pipeline(capture, preset, device, rays)
        if device == "cuda":
            torch.cuda.reset_peak_memory_stats()
        step = seconds_each(partial(pipeline.train_step, progress=0), range(3))
        gigabytes = gnt_speed.peak_megabytes(device) / 1e3
        yield (
            f"GNT {preset}: step of {rays} rays",
            f"{step * 1e3:.0f} ms, {gigabytes:.1f} GB",
            preset == "big" or gigabytes < 8,
        )
        if preset in ("small", "standard"):
            frame = seconds_each(partial(pipeline.model.renderer.render_view, pipeline.model.scene), [0, 0])
            yield f"GNT {preset}: {size[0]}x{size[1]} picture", f"{frame * 1e3:.0f} ms", None


def _pipeline(capture: Path, preset: str, device: str, rays: int, *, exact: bool = False) -> GntPipeline:
    config = GntPipelineConfig()
    config.datamanager.data, config.datamanager.train_num_rays_per_batch = capture, rays
    config.model.network = replace(getattr(presets, preset.upper()))
    if exact:
        config.model.precision = "float32"
        config.datamanager.augmentation.target_crop = config.datamanager.augmentation.source_crop = 96
    torch.manual_seed(0)
    pipeline = config.asking_for(GntRequest()).setup(device=device)
    return pipeline


def _gradient_error(capture: Path, preset: str, device: str) -> float:
    """Relative, on one batch with no jitter, since each device draws its own."""
    gradients = []
    for where in ("cpu", device):
        pipeline = _pipeline(capture, preset, where, 37, exact=True).eval()
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            pipeline.warm_up()
        weights = pipeline.model.network.parameters()
        gradients.append(torch.cat([weight.grad.cpu().flatten() for weight in weights if weight.grad is not None]))
    return float((gradients[1] - gradients[0]).norm() / gradients[0].norm())
