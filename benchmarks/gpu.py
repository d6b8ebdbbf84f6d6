"""The GPU checklist: kernels against the reference, a run's whole life, and speed beside the other back ends."""

import importlib.util
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import tyro
from nerfstudio.cameras.cameras import Cameras
from rich.console import Console
from rich.markup import escape
from rich.table import Table

from benchmarks import gnt_gpu
from benchmarks.records import Row
from benchmarks.timing import frame_seconds, seconds_each
from radnerf_ns.common.synth import write_scene
from radnerf_ns.common.training.budget import Budget
from radnerf_ns.common.training.request import TrainingRequest
from radnerf_ns.kernels import BackendName, load_backend
from radnerf_ns.pipeline import RadNerfPipelineConfig
from tests.support import agreement, commands

_RAYS, _SAMPLES, _LOG2_ROWS, _FRAME = 8192, 32, 19, 800
_LIVES = {"rad-nerf": (100, 1000), "nerf-pretrain-small": (5, 300)}
_SETTLING_STEPS = 300
"""Steps before timing: an untrained field has nothing to skip."""


def checklist(captures: tyro.conf.Positional[tuple[Path, ...]] = (), seconds: float = 3) -> None:
    """Runs the checklist and prints one table.

    Args:
        captures: Captures to score after `seconds` of training. The first is also timed. By default a procedural one.
        seconds: Their training budget.
    """
    rows = []
    with TemporaryDirectory() as folder:
        for row in _measure(captures, seconds, Path(folder)):
            print(*row, sep=": ", file=sys.stderr, flush=True)
            rows.append(row)
    table = Table("", "result", "", title=f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    for what, result, passed in rows:
        table.add_row(escape(what), result, {True: "pass", False: "FAIL", None: ""}[passed])
    Console(width=120).print(table)
    sys.exit(any(passed is False for *_, passed in rows))


def _measure(captures: tuple[Path, ...], seconds: float, folder: Path) -> Iterator[Row]:
    backends: list[BackendName] = ["triton", "tcnn"] if importlib.util.find_spec("tinycudann") else ["triton"]
    write_scene(folder / "procedural", views=16, width=128, height=96)
    captures = captures or (folder / "procedural",)
    yield from _kernels(backends)
    yield from _speed(captures[0], [*backends, "torch"])
    yield from gnt_gpu.rows(folder, "cuda")
    configs = [commands.train(path, folder, str(i), "--max-seconds", seconds)[0] for i, path in enumerate(captures)]
    with ThreadPoolExecutor() as pool:  # nothing from here on is timed
        lives = [_life_of_a_run(folder / "procedural", folder, *recipe) for recipe in _LIVES.items()]
        checks = pool.map(list[Row], (*lives, _variants(folder / "procedural", folder), _sanitizer()))
        for capture, (scores, _) in zip(captures, pool.map(commands.evaluate, configs), strict=True):
            yield f"{capture.name} after {seconds:g} s", f"{scores['psnr']:.2f} dB", None
        for rows in checks:
            yield from rows


def _kernels(backends: list[BackendName]) -> Iterator[Row]:
    for name in backends:
        for kernel in agreement.KERNELS:
            error = agreement.worst_error(load_backend(name, torch.device("cuda")), kernel, "cuda")
            yield f"{name} {kernel}", f"{error:.2f} of its tolerance", error <= 1


def _sanitizer() -> Iterator[Row]:
    if not shutil.which("compute-sanitizer"):
        yield "compute-sanitizer", "not installed, so not run", None
        return
    # Without torch's pool each tensor is its own allocation, so an overrun has nowhere to hide.
    command = ["compute-sanitizer", *commands.module("tests.support.agreement"), "cuda"]
    summary = commands.run(command, {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}).output.splitlines()[-1]
    yield "compute-sanitizer memcheck", summary.strip("= "), summary.endswith(" 0 errors")


def _life_of_a_run(capture: Path, folder: Path, method: str, steps: tuple[int, int]) -> Iterator[Row]:
    first, _ = commands.train(capture, folder, "first", "--max-num-iterations", steps[0], method=method)
    resume = "--max-num-iterations", steps[1], "--load-dir", first.parent
    second, _ = commands.train(capture, folder, "second", *resume, method=method)
    with ThreadPoolExecutor() as pool:
        results = pool.map(commands.evaluate, (first, second, second), (None, None, {"CUDA_VISIBLE_DEVICES": ""}))
        before, after, on_cpu = (scores["psnr"] for scores, _ in results)
    yield (
        f"{method}: {steps[0]} steps, resumed to {steps[1]}",
        f"{before:.2f} dB, then {after:.2f} dB",
        after > before + 1,
    )
    yield f"{method}: the same run on the CPU", f"{on_cpu - after:+.4f} dB", abs(on_cpu - after) <= 0.05


def _variants(capture: Path, folder: Path) -> Iterator[Row]:
    """Each must get through the recording of its graph."""
    for name, options in {
        "routing": ("--pipeline.model.routing", "point"),
        "poses": ("--pipeline.model.camera-optimizer.mode", "SO3xR3"),
        "big": (),
    }.items():
        method = "rad-nerf" if options else "rad-nerf-big"
        config, _ = commands.train(capture, folder, name, "--max-num-iterations", 300, *options, method=method)
        psnr = commands.evaluate(config)[0]["psnr"]
        yield " ".join((method, *options)), f"{psnr:.2f} dB", psnr > 18


def _speed(capture: Path, backends: list[BackendName]) -> Iterator[Row]:
    times = {name: _time_backend(capture, name) for name in backends}
    for what, ours in times["triton"].items():
        for name in backends:
            yield f"{what}, {name}", f"{times[name][what] * 1e3:.2f} ms, {times[name][what] / ours:.1f}x", None


def _time_backend(capture: Path, backend: BackendName) -> dict[str, float]:
    config = RadNerfPipelineConfig()
    config.datamanager.data, config.datamanager.train_num_rays_per_batch = capture, _RAYS
    config.model.backend, config.model.num_samples, config.model.log2_rows = backend, _SAMPLES, _LOG2_ROWS
    torch.manual_seed(0)
    pipeline = config.asking_for(TrainingRequest(budget=Budget(_SETTLING_STEPS, None))).setup(device="cuda")
    for step in range(_SETTLING_STEPS):
        pipeline.train_step(step, 0)
    step_time = seconds_each(lambda step: pipeline.train_step(step, 0), range(_SETTLING_STEPS, _SETTLING_STEPS + 100))
    poses = pipeline.datamanager.eval_dataset.cameras.camera_to_worlds[:8]
    cameras = Cameras(poses, float(_FRAME), float(_FRAME), _FRAME / 2, _FRAME / 2)
    return {
        f"step of {_RAYS * _SAMPLES:,} samples": step_time,
        f"{_FRAME}x{_FRAME} picture": frame_seconds(pipeline.model, cameras, fused_only=True),
        f"{_FRAME}x{_FRAME}, all outputs": frame_seconds(pipeline.model, cameras, fused_only=False),
    }


if __name__ == "__main__":
    tyro.cli(checklist)
