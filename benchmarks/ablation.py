"""The ablation of "NeRF as Pretraining at Scale", at any budget: pretrain with each set of switches, then finetune."""

import shlex
from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import tyro
from rich.console import Console
from rich.table import Table

from benchmarks import records

Row = Literal["scratch", "none", "distance", "distance+fewer", "distance+irregular", "all", "mixed"]
_SWITCHES = {"distance": "distance", "fewer": "fewer-sources", "irregular": "irregular"}
_PICTURE_SCORES = ("psnr", "ssim", "lpips")
_TABLES = {
    "rgb": ("View synthesis, zero-shot", ()),
    "semantic": ("Segmentation, after finetuning", ("miou", "total_acc", "avg_acc")),
    "depth": ("Depth, after finetuning", ("abs_rel", "rmse")),
}


def ablation(
    corpus: Path,
    labelled: Path,
    unseen: Path,
    zero_shot: Path | None = None,
    pretraining: str = "--max-seconds 600",
    finetuning: str = "--max-seconds 300",
    rows: tuple[Row, ...] = get_args(Row),
    methods: tuple[str, ...] = ("nerf-pretrain-small",),
    scenes: tuple[int, ...] = (),
    seeds: tuple[int, ...] = (0,),
    output: Path = Path("outputs/ablation"),
) -> None:
    """Prints the paper's three tables. After an interruption, the same command goes on where it was.

    Args:
        corpus: The captures to pretrain on.
        labelled: The captures to finetune on, with labels and depth.
        unseen: The captures that score the finetuned models.
        zero_shot: The captures that score the pretrained models. By default `unseen`.
        pretraining: ns-train's options for each pretraining, its budget among them.
        finetuning: Likewise for each finetuning.
        rows: Which switches are on. scratch is no pretraining at all, and mixed is all on our own schedule.
        methods: The model sizes.
        scenes: The numbers of scenes to pretrain on. By default all.
        seeds: With several, the tables give means and deviations.
        output: Where the runs go.
    """
    results: dict[str, dict[str, list[dict[str, float]]]] = {task: defaultdict(list) for task in _TABLES}
    for method, count, row, seed in product(methods, scenes or (None,), rows, seeds):
        label = ", ".join([row, *[method] * (len(methods) > 1), *[f"{count} scenes"] * (count is not None)])
        name = f"{method}_{count or 'all'}_{row}_{seed}"
        common = "--machine.seed", seed, "--vis", "tensorboard", "--steps-per-eval-all-images", 0
        options = [*common, "--pipeline.datamanager.eval-data", zero_shot or unseen, *shlex.split(pretraining)]
        options += [] if count is None else ["--pipeline.datamanager.max-train-scenes", count]
        options += ["--pipeline.datamanager.curriculum.schedule", "mixed" if row == "mixed" else "published"]
        for word, switch in _SWITCHES.items():
            options += [f"--pipeline.datamanager.curriculum.{switch}", row in ("all", "mixed") or word in row]
        options += ["--max-num-iterations", 0] if row == "scratch" else []
        parent, scores = records.scored_run(corpus, output, name, *options, method=method)
        results["rgb"][label].append(scores)
        for task in ("semantic", "depth"):
            options = [*common, "--task", task, "--pretrained", parent, "--pipeline.datamanager.eval-data", unseen]
            options += shlex.split(finetuning)
            _, scores = records.scored_run(labelled, output, f"{name}_{task}", *options, method="nerf-finetune")
            results[task][label].append(scores)
    for task, (title, own) in _TABLES.items():
        Console(width=120).print(_table(title, (*own, *_PICTURE_SCORES), results[task]))


def _table(title: str, columns: tuple[str, ...], rows: dict[str, list[dict[str, float]]]) -> Table:
    table = Table("", *columns, title=title)
    for label, runs in rows.items():
        values = [[scores.get(column, np.nan) for scores in runs] for column in columns]
        table.add_row(label, *map(records.mean_text, values))
    return table


if __name__ == "__main__":
    tyro.cli(ablation)
