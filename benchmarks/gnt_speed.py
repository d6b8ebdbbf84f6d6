"""A GNT's training and rendering speed and its memory, on a few rays of one view, beside a baseline."""

import json
import resource
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import tyro
from rich.console import Console
from rich.table import Table

from benchmarks.timing import seconds_each
from gnt_pretrain_ns.corpus.batches import AugmentationConfig
from gnt_pretrain_ns.geometry.cameras import pixel_centres
from gnt_pretrain_ns.network import presets
from gnt_pretrain_ns.pipeline import GntPipeline, GntPipelineConfig
from gnt_pretrain_ns.training.request import GntRequest
from tests.support import commands

Preset = Literal["published", "standard", "small", "big"]


def compare(capture: Path, /, preset: Preset = "published", rays: int = 512, baseline: str | None = None) -> None:
    """Prints seconds and megabytes, with random weights and whole source photographs.

    Args:
        capture: A capture's folder.
        preset: The network.
        rays: TargetRays in a training step, and in a rendering.
        baseline: A command whose last line is JSON with the same keys as ours. In it {capture} and {rays} stand for
            those options.
    """
    theirs = {}
    if baseline:
        theirs = commands.run([word.format(capture=capture, rays=rays) for word in shlex.split(baseline)]).last_json()
    ours = measure(capture, preset, rays, "cuda" if torch.cuda.is_available() else "cpu")
    table = Table("", preset, "baseline", "ratio")
    for name, value in ours.items():
        others = (f"{theirs[name]:.3f}", f"{theirs[name] / value:.1f}x") if name in theirs else ()
        table.add_row(name, f"{value:.3f}", *others)
    Console().print(table)
    print(json.dumps(ours))


def measure(capture: Path, preset: Preset, rays: int, device: str) -> dict[str, float]:
    """A step includes the encoder and the update. A rendering's sources are already encoded."""
    config = GntPipelineConfig()
    config.datamanager.data, config.datamanager.train_num_rays_per_batch = capture, rays
    config.datamanager.augmentation = AugmentationConfig(target_crop=10**5, source_crop=10**5)
    config.model.network = replace(getattr(presets, preset.upper()))
    pipeline: GntPipeline = config.asking_for(GntRequest()).setup(device=device)
    scene, renderer = pipeline.model.scene, pipeline.model.renderer
    camera = scene.cameras[scene.test[:1]]
    pixels = np.random.default_rng(0).permutation(pixel_centres(*camera.size(0)))

    def render(count: int) -> None:
        renderer.render(scene, camera.positions, camera.directions(pixels[:count])[0], camera.rotations[0])

    def encode(_: int) -> None:
        renderer.forget()
        render(1)

    before = peak_megabytes(device)
    step = seconds_each(lambda step: pipeline.train_step(step, 0), range(2))
    return {
        "step_s": step,
        "step_mb_a_ray": (peak_megabytes(device) - before) / rays,
        "encode_s": seconds_each(encode, range(2)),
        "render_s": seconds_each(render, [rays] * 2),
    }


def peak_megabytes(device: str) -> float:
    if device == "cuda":
        return torch.cuda.max_memory_allocated() / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


if __name__ == "__main__":
    tyro.cli(compare)
