"""rad-nerf beside a baseline, capture by capture and one after the other."""

import json
import shlex
import time
from pathlib import Path

import tyro
from rich.console import Console
from rich.markup import escape
from rich.table import Table

from benchmarks import records
from tests.support import commands


def compare(
    captures: tyro.conf.Positional[list[Path]],
    baseline: str,
    seconds: float = 15,
    baseline_seconds: float = 60,
    options: str = "",
    output: Path = Path("outputs/benchmarks"),
) -> None:
    """Trains, scores and times both, and prints the ratios.

    Args:
        captures: The captures' folders.
        baseline: A command whose last line is JSON with psnr, train_rays_s and render_rays_s. In it {capture}, {name}
            and {seconds} stand for the folder, its name and the baseline's budget.
        seconds: Our training budget.
        baseline_seconds: The baseline's.
        options: More options for ns-train.
        output: Where the runs, their pictures and results.jsonl go.
    """
    folder = output / time.strftime("%Y-%m-%d_%H%M%S")
    table = Table("capture", "PSNR", "baseline", "gain", "SSIM", "LPIPS", "training", "rendering", "all outputs", "GB")
    table.caption = f"{seconds:g} s against {baseline_seconds:g} s; speeds as multiples of the baseline's rays/s"
    for capture in captures:
        fields = {"capture": capture, "name": capture.name, "seconds": baseline_seconds}
        theirs = commands.run([word.format(**fields) for word in shlex.split(baseline)]).last_json()
        ours = _measure(capture, folder, "--max-seconds", seconds, *shlex.split(options))
        with (folder / "results.jsonl").open("a") as results:
            print(json.dumps({"capture": capture.name, "ours": ours, "baseline": theirs}), file=results)
        table.add_row(
            escape(capture.name),
            f"{ours['psnr']:.2f}",
            f"{theirs['psnr']:.2f}",
            f"{ours['psnr'] - theirs['psnr']:+.2f}",
            *(f"{ours[score]:.3f}" if score in ours else "" for score in ("ssim", "lpips")),
            f"{ours['train_rays_s'] / theirs['train_rays_s']:.1f}x",
            *(f"{ours[speed] / theirs['render_rays_s']:.1f}x" for speed in ("render_rays_s", "all_outputs_rays_s")),
            f"{ours['peak_gb']:.2f}",
        )
    Console(width=120).print(table)


def _measure(capture: Path, folder: Path, *options: object) -> dict[str, float]:
    config, training = commands.train(capture, folder, capture.name, *options)
    scores, evaluation = commands.evaluate(config)
    speeds = commands.run([*commands.module("benchmarks.timing"), config]).last_json()
    spent = records.checkpoint_of(config.parent)["pipeline"]["_extra_state"]
    training_speed = spent["rays_trained"] / spent["seconds_trained"]
    return scores | speeds | {"train_rays_s": training_speed, "peak_gb": max(training.peak_gb, evaluation.peak_gb)}


if __name__ == "__main__":
    tyro.cli(compare)
