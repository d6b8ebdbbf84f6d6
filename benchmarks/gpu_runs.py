"""The GPU checklist's parts that train and score."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from nerfstudio.plugins.types import MethodSpecification

from benchmarks.gpu_setting import Setting
from benchmarks.records import Row
from radnerf_ns.methods import rad_nerf, rad_nerf_big
from tests.support import commands, trainers

_BACKEND = "pipeline.model.backend"
_FIRST_STEPS = 5
"""Enough to record a graph, and too few to learn the scene."""


def life_of_a_run(setting: Setting, method: str) -> Iterator[Row]:
    """Through the commands that users type."""
    scale, capture, folder = setting.scale, setting.procedural(), setting.new_folder()

    def train(name: str, steps: int, *options: object) -> Path:
        options = "--max-num-iterations", steps, "--machine.device-type", scale.device, *options
        return commands.train(capture, folder, name, *options, method=method)[0]

    first = train("first", _FIRST_STEPS)
    second = train("second", scale.steps, "--load-dir", first.parent)
    histories = [torch.load(max(run.parent.rglob("*.ckpt")), "cpu")["history"] for run in (first, second)]
    yield f"{method}, the second run", "goes on from the first", histories[1][: len(histories[0])] == histories[0] != []
    with ThreadPoolExecutor() as pool:
        results = pool.map(commands.evaluate, (first, second, second), (None, None, {"CUDA_VISIBLE_DEVICES": ""}))
        before, after, on_cpu = (scores["psnr"] for scores, _ in results)
    yield _learning(setting, f"{method}, {_FIRST_STEPS} steps resumed to {scale.steps}", before, after)
    yield f"{method}, the same run on the CPU", f"{on_cpu - after:+.4f} dB", abs(on_cpu - after) <= 0.05


def variants(setting: Setting) -> Iterator[Row]:
    """Each must get through the recording of its graph, and learn."""
    capture = setting.procedural(views=40)  # with few, routing by point explains them by fog, on a CPU too

    def trained(name: str, options: dict[str, object], method: MethodSpecification = rad_nerf) -> Row:
        trainer = _trainer(setting, method, capture, setting.scale.steps, options)
        before = _psnr(trainer)
        trainer.train()
        return _learning(setting, name, before, _psnr(trainer))

    with mock.patch("radnerf_ns.pipeline.free_bytes", return_value=0):
        yield trained("pixels kept on the host", {})
    yield trained(
        "eight decoders with their own levels", {"pipeline.model.num_decoders": 8, "pipeline.model.own_levels": 2}
    )
    yield trained("the published form", {"pipeline.model.form": "published"})
    yield trained("routing by point", {"pipeline.model.routing": "point"})
    yield trained("camera optimiser", {"pipeline.model.camera_optimizer.mode": "SO3xR3"})
    yield trained("torch back end", {_BACKEND: "torch"})
    yield trained("rad-nerf-big", {}, rad_nerf_big)


def quality(setting: Setting, capture: Path | None, seconds: float) -> Iterator[Row]:
    capture = capture or setting.procedural()
    for backend in (setting.scale.backend, *(["tcnn"] if setting.has_tcnn() else [])):
        trainer = _trainer(setting, rad_nerf, capture, None, {_BACKEND: backend, "max_seconds": seconds})
        trainer.train()
        psnr = _psnr(trainer)
        yield f"{capture.name} after {seconds:g} s, {backend}", f"{psnr:.2f} dB", None if math.isfinite(psnr) else False


def _trainer(
    setting: Setting, method: MethodSpecification, capture: Path, steps: int | None, options: dict[str, object]
) -> Any:
    options = options | {"machine.device_type": setting.scale.device}
    return trainers.set_up(method, capture, steps, setting.new_folder(), options)


def _psnr(trainer: Any) -> float:
    return trainer.pipeline.get_average_eval_image_metrics()["psnr"]


def _learning(setting: Setting, what: str, before: float, after: float) -> Row:
    has_learned = after > before + setting.scale.least_gain and after > setting.scale.least_psnr
    return what, f"{before:.2f} dB, then {after:.2f} dB", has_learned
