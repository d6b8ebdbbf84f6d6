"""The ablation of "NeRF as Pretraining at Scale", at any budget: pretrain with each set of switches, then finetune."""

import json
import shlex
from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import tyro
from rich.console import Console
from rich.table import Table

from benchmarks import commands

Row = Literal["scratch", "none", "distance", "distance+fewer", "distance+irregular", "all"]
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
        rows: Which switches are on. scratch is no pretraining at all.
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
        for word, switch in _SWITCHES.items():
            options += [f"--pipeline.datamanager.curriculum.{switch}", row == "all" or word in row]
        options += ["--max-num-iterations", 0] if row == "scratch" else []
        parent, scores = _run(corpus, output, name, method, options)
        results["rgb"][label].append(scores)
        for task in ("semantic", "depth"):
            options = [*common, "--task", task, "--pretrained", parent, "--pipeline.datamanager.eval-data", unseen]
            options += shlex.split(finetuning)
            results[task][label].append(_run(labelled, output, f"{name}_{task}", "nerf-finetune", options)[1])
    for task, (title, own) in _TABLES.items():
        Console(width=120).print(_table(title, (*own, *_PICTURE_SCORES), results[task]))


def _run(data: Path, output: Path, name: str, method: str, options: list[object]) -> tuple[Path, dict[str, float]]:
    """The run's folder and scores."""
    folder, asked = output / name / method / "run", list(map(str, (data, *options)))
    request, record = folder / "asked.json", folder / "scores.json"
    if request.exists() and json.loads(request.read_text()) != asked:
        raise SystemExit(f"{folder} was trained with other options. Choose another --output.")
    if not record.exists():
        folder.mkdir(parents=True, exist_ok=True)
        request.write_text(json.dumps(asked))
        resume = ["--load-dir", folder] if any(folder.glob("*/*.ckpt")) else []
        config, _ = commands.train(data, output, name, *options, *resume, method=method)
        record.write_text(json.dumps(commands.evaluate(config)[0]))
    return folder, json.loads(record.read_text())


def _table(title: str, columns: tuple[str, ...], rows: dict[str, list[dict[str, float]]]) -> Table:
    table = Table("", *columns, title=title)
    for label, runs in rows.items():
        values = [[scores.get(column, np.nan) for scores in runs] for column in columns]
        table.add_row(label, *(f"{np.mean(v):.3f}" + f" ± {np.std(v):.3f}" * (len(runs) > 1) for v in values))
    return table


if __name__ == "__main__":
    tyro.cli(ablation)
