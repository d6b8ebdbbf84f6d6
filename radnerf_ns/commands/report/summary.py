"""What a report says of each run, and the rows that compare them."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from radnerf_ns.commands.report.pictures import Figure, worst_view
from radnerf_ns.common.dataset import sizes_of
from radnerf_ns.common.metrics.depth import TRAINED_ON_DEPTH
from radnerf_ns.common.metrics.evaluation import Scores
from radnerf_ns.common.runs.opening import open_run

_HIGHER = "psnr", "ssim", "sharp/psnr", "sharp/ssim", "miou", "total_acc", "avg_acc"
_LOWER = "lpips", "sharp/lpips", "abs_rel", "rmse"
_NO_SETTINGS = "_target", "data", "dataparser", "correction", "pixel_sampler", "collate_fn"


@dataclass(frozen=True, kw_only=True)
class Summary:
    name: str
    facts: dict[str, str]
    settings: dict[str, str]
    """By the options' names."""
    scores: Scores
    tested_on: object
    """Equal for runs whose scores compare: they have the same test views, at the same size."""
    curve: np.ndarray
    """[n, 2]: seconds, and the PSNR of a sample of the test views."""
    worst: str
    figures: list[Figure]
    """Of that test view."""


@dataclass(frozen=True)
class Row:
    heading: str
    cells: list[str]
    """One for each run."""
    best: tuple[int, ...] = ()


def summarise(file: Path) -> Summary:
    config, pipeline, stored = open_run(file)
    tests = pipeline.datamanager.eval_dataset
    scores = pipeline.get_average_eval_image_metrics() if len(tests) else {}
    facts = {
        "capture": str(config.pipeline.datamanager.data),
        "steps": f"{stored['step'] + 1:,}",
        "seconds": f"{pipeline.seconds_trained:.0f}",
        "parameters": f"{sum(weight.numel() for weight in pipeline.model.parameters()):,}",
    }
    worst, figures = worst_view(pipeline, scores) if scores else ("", [])
    own = {name: getattr(config, name, None) for name in ("max_num_iterations", "max_seconds", "pretrained")}
    settings = [*own.items(), ("machine.seed", config.machine.seed), *_settings("pipeline", config.pipeline)]
    return Summary(
        name=f"{config.experiment_name}/{config.method_name}/{config.timestamp}",
        facts=facts | ({"trained on": "depth maps too"} if TRAINED_ON_DEPTH in scores else {}),
        settings={name.replace("_", "-"): str(value) for name, value in settings},
        scores=scores,
        tested_on=(facts["capture"], tests.image_filenames, sizes_of(tests.cameras).tolist()),
        curve=np.array(stored.get("test_history", [])).reshape(-1, 2),
        worst=worst,
        figures=figures,
    )


def _settings(prefix: str, config: Any) -> Iterator[tuple[str, object]]:
    for name in (field.name for field in fields(config) if field.name not in _NO_SETTINGS):
        if is_dataclass(value := getattr(config, name, None)):
            yield from _settings(f"{prefix}.{name}", value)
        else:
            yield f"{prefix}.{name}", value


def score_rows(summaries: list[Summary]) -> list[Row]:
    facts = dict.fromkeys(name for summary in summaries for name in summary.facts)
    rows = [Row(name, [summary.facts.get(name, "") for summary in summaries]) for name in facts]
    names = [
        name
        for name in (*_HIGHER[:2], *_LOWER[:1], *_HIGHER[2:], *_LOWER[1:])
        if any(name in each.scores for each in summaries)
    ]
    return rows + [_scored(summaries, name, name + " (VGG)" * ("lpips" in name)) for name in names]


def class_rows(summaries: list[Summary]) -> list[Row]:
    names = dict.fromkeys(name for summary in summaries for name in summary.scores if name.startswith("iou/"))
    return [_scored(summaries, name, name.removeprefix("iou/")) for name in names]


def setting_rows(summaries: list[Summary]) -> list[Row]:
    """Those that differ among the runs that have them."""
    names = dict.fromkeys(name for summary in summaries for name in summary.settings)
    rows = (Row(name, [summary.settings.get(name, "") for summary in summaries]) for name in names)
    return [row for row in rows if len(set(row.cells) - {""}) > 1]


def _scored(summaries: list[Summary], name: str, heading: str) -> Row:
    """The best is marked among the runs whose scores compare."""
    sign, digits = -1 if name in _LOWER else 1, 2 if "psnr" in name else 3
    merits = {run: sign * round(each.scores[name], digits) for run, each in enumerate(summaries) if name in each.scores}
    best = []
    for run, merit in merits.items():
        rivals = [value for other, value in merits.items() if summaries[other].tested_on == summaries[run].tested_on]
        best += [run] * (len(rivals) > 1 and merit == max(rivals))
    cells = [f"{each.scores[name]:.{digits}f}" if name in each.scores else "" for each in summaries]
    return Row(f"{heading} {'↑' if sign > 0 else '↓'}", cells, tuple(best))
