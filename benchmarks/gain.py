"""What Rad-NeRF's parts are worth, at equal steps or time: K, the routings, the losses, and a larger single decoder."""

import shlex
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle
from os import cpu_count, environ
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from matplotlib.figure import Figure
from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchmarks import records
from radnerf_ns.common.synth import write_scene

ROWS = {
    "default": "form sparse",
    "shared-levels": "own-levels 0",
    "published": "form published, num-decoders 2",
    "published-k1": "form published, num-decoders 1",
    "k1": "num-decoders 1",
    "k2": "num-decoders 2",
    "k4": "num-decoders 4",
    "image": "routing image",
    "point": "routing point",
    "block": "routing block",
    "no-dml": "learning.losses.depth-mutual 0",
    "no-cv": "learning.losses.cv 0",
    "k1-wider": "num-decoders 1, hidden-width 64",
    "k1-larger-table": "num-decoders 1, enlarge 2",
    "k1-no-appearance": "num-decoders 1, appearance False",
    "no-appearance": "appearance False",
    "poses": "camera-optimizer.mode SO3xR3",
}
"""Each row's options under `--pipeline.model.`."""
_REPEATED = "k1", "default"
_SIDE_VIEWS = 48


@dataclass(frozen=True)
class _Job:
    table: str
    row: str
    capture: Path
    seed: int
    steps: int
    options: tuple[object, ...]


def gain(
    captures: tyro.conf.Positional[list[Path]],
    steps: int = 20_000,
    seconds: float | None = None,
    seeds: int = 3,
    rows: tuple[str, ...] = tuple(ROWS),
    brief: bool = False,
    interference: bool = True,
    options: str = "",
    jobs: int = 1,
    output: Path = Path("outputs/gain"),
) -> None:
    """Prints a table for each capture, and plots PSNR against parameters. It goes on after an interruption.

    Args:
        captures: The captures' folders.
        steps: Of every run.
        seconds: Of every run, if they end it before its steps do.
        seeds: How many runs a row has.
        rows: Which to run.
        brief: For a CPU. Only k1 and default get every seed and capture; the rest run once, on the first capture.
        interference: Also train on one side of a procedural wall and on both, and score the first side.
        options: More options for ns-train.
        jobs: Runs at once. They share the CPU's cores equally.
        output: Where the runs and gain.png go.
    """
    if unknown := set(rows) - set(ROWS):
        raise SystemExit(f"There is no row {min(unknown)}. Choose from {', '.join(ROWS)}.")
    if "k1-larger-table" in rows and "log2-rows" in options:
        raise SystemExit("With log2-rows set, k1-larger-table would be k1. Leave that row out.")
    names = [capture.resolve().name for capture in captures]
    planned = [
        _Job(
            name if names.count(name) == 1 else f"{name}-{index}", row, capture, seed, steps, _model_options(ROWS[row])
        )
        for index, (name, capture) in enumerate(zip(names, captures, strict=True))
        for row in rows
        for seed in range(seeds)
        if not brief or row in _REPEATED or index == seed == 0
    ]
    planned += _interference_jobs(output / "sides", 1 if brief else seeds, steps) if interference else []
    if jobs > 1:
        environ["OMP_NUM_THREADS"] = str(max((cpu_count() or 1) // jobs, 1))

    def run(job: _Job) -> tuple[Path, dict[str, float]]:
        common = "--max-num-iterations", job.steps, "--machine.seed", job.seed, *shlex.split(options)
        common += _model_options("depth-prior none")  # the paper has none, and the depth maps are the truth here
        common += ("--max-seconds", seconds) if seconds else ()
        result = records.scored_run(job.capture, output, f"{job.table}_{job.row}_{job.seed}", *common, *job.options)
        print(f"{job.table}, {job.row}, seed {job.seed}: {result[1]['psnr']:.2f} dB", flush=True)
        return result

    with ThreadPoolExecutor(jobs) as pool:
        results = list(pool.map(run, planned))
    tables: dict[str, dict[str, list[dict[str, float]]]] = defaultdict(lambda: defaultdict(list))
    for job, (folder, scores) in zip(planned, results, strict=True):
        state = records.checkpoint_of(folder)
        step_ms = 1000 * state["pipeline"]["_extra_state"]["seconds_trained"] / (state["step"] + 1)
        tables[job.table][job.row].append(scores | {"step_ms": step_ms, "parameters": _parameters(state)})
    for title, runs in tables.items():
        Console(width=140).print(_table(title, runs))
    _plot({title: runs for title, runs in tables.items() if title != "interference"}).savefig(output / "gain.png")
    print(f"Wrote {output / 'gain.png'}")


def _model_options(listed: str) -> tuple[str, ...]:
    return tuple(word for option in listed.split(", ") for word in f"--pipeline.model.{option}".split())


def _interference_jobs(capture: Path, seeds: int, steps: int) -> list[_Job]:
    """All are scored on the same views of side A. At half the steps, it alone gets the rays that it gets among both.

    Appearance vectors would tell a single decoder which side it is on, so they are off.
    """
    if not (capture / "transforms.json").exists():
        write_scene(capture, kind="sides", views=2 * _SIDE_VIEWS)
    tests, jobs = [f"{view:04d}" for view in range(0, _SIDE_VIEWS, 8)], []
    for row, sides, own_steps, decoders in (
        ("side-a-k1", 1, steps, 1),
        ("side-a-k1-half-steps", 1, steps // 2, 1),
        ("both-sides-k1", 2, steps, 1),
        ("both-sides-k2", 2, steps, 2),
    ):
        trains = [f"{view:04d}" for view in range(sides * _SIDE_VIEWS) if view % 8]
        views = "--pipeline.datamanager.train-views", *trains, "--pipeline.datamanager.test-views", *tests
        model = _model_options(f"num-decoders {decoders}, appearance False, log2-rows 17, finest-resolution 1024")
        jobs += [_Job("interference", row, capture, seed, own_steps, (*views, *model)) for seed in range(seeds)]
    return jobs


def _parameters(checkpoint: dict[str, Any]) -> int:
    """Those that were trained, which are those that Adam or RMSprop holds a running mean for."""
    parts = [part for name, part in checkpoint["optimizers"].items() if name not in ("shared_decoders", "pixel_errors")]
    return sum(state.get("exp_avg", state.get("square")).numel() for part in parts for state in part["state"].values())


def _table(title: str, rows: dict[str, list[dict[str, float]]]) -> Table:
    digits = {"psnr": 2, "ssim": 3, "lpips": 3, "abs_rel": 3, "step_ms": 1}
    columns = [name for name in digits if all(name in run for runs in rows.values() for run in runs)]
    table = Table("", *columns, "parameters", title=Text(title))
    for row, runs in rows.items():
        cells = (records.mean_text([run[name] for run in runs], digits[name]) for name in columns)
        table.add_row(row, *cells, f"{runs[0]['parameters']:,}")
    return table


def _plot(tables: dict[str, dict[str, list[dict[str, float]]]]) -> Figure:
    """The table dwarfs the MLPs, so the axis counts what a row adds to the smallest model."""
    figure = Figure(figsize=(7, 4.5 * max(len(tables), 1)), layout="constrained")
    for index, (title, rows) in enumerate(tables.items(), 1):
        least = min(runs[0]["parameters"] for runs in rows.values())
        axes = figure.add_subplot(len(tables), 1, index, xlabel=f"parameters beyond {least:,}", ylabel="PSNR, dB")
        axes.set_title(title, parse_math=False)
        axes.set_xscale("symlog", linthresh=1000)
        for (row, runs), marker in zip(rows.items(), cycle("osD^v<>PXph*d"), strict=False):
            scores = [run["psnr"] for run in runs]
            axes.errorbar(runs[0]["parameters"] - least, np.mean(scores), np.ptp(scores) / 2, fmt=marker, label=row)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


if __name__ == "__main__":
    tyro.cli(gain)
