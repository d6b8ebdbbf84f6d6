"""What labels buy: mIoU against the number of labelled frames, for each start, and for the backbone alone."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import torch
import tyro
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn import functional

from benchmarks import records
from radnerf_ns.api import Run

_STARTS = {"pretrained": (), "scratch": ("--pretrained", "none")}
_TEST_EVERY = 8
_PROBE_STEPS, _PROBE_PIXELS = 300, 4096


def label_curve(
    capture: tyro.conf.Positional[Path],
    counts: tuple[int, ...] = (1, 2, 5, 10, 20),
    options: str = "--max-seconds 300",
    output: Path = Path("outputs/label_curve"),
) -> None:
    """Prints and plots mIoU on the test views. After an interruption, the same command goes on where it was.

    Args:
        capture: In nerfstudio's layout, with a `label_file_path` in every frame.
        counts: How many evenly spaced training frames keep their labels.
        options: ns-train's, for each finetuning, its budget among them.
        output: Where the runs and the plot go.
    """
    curves: dict[str, list[float]] = {name: [] for name in (*_STARTS, "backbone alone")}
    for count in counts:
        data = with_few_labels(capture, count, output / f"capture_{count}")
        for name, start in _STARTS.items():
            chosen = "--task", "semantic", "--vis", "tensorboard", *start, *shlex.split(options)
            run, scores = records.scored_run(data, output, f"{name}_{count}", *chosen, method="nerf-finetune")
            curves[name].append(scores["miou"])
        curves["backbone alone"].append(_linear_probe(Run(run)))
        print(f"{count} frames:", ", ".join(f"{name} {scores[-1]:.3f}" for name, scores in curves.items()), flush=True)
    figure = Figure(figsize=(5, 3.5), layout="constrained")
    axes = figure.add_subplot(xlabel="labelled frames", ylabel="mIoU on the test views", xscale="log")
    for name, curve in curves.items():
        axes.plot(counts, curve, marker="o", label=name)
    axes.set_xticks(counts, map(str, counts))
    axes.minorticks_off()
    axes.legend()
    figure.savefig(output / "label_curve.png")
    print(f"Wrote {output / 'label_curve.png'}")


def with_few_labels(capture: Path, count: int, folder: Path) -> Path:
    """A copy in which only the test views and `count` others have labels. Unlisted files would still be found."""
    shutil.copytree(capture, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    described = json.loads((folder / "transforms.json").read_bytes())
    frames = sorted(described["frames"], key=lambda frame: frame["file_path"])
    trains = [frame for number, frame in enumerate(frames) if number % _TEST_EVERY]
    kept = {(2 * index + 1) * len(trains) // (2 * count) for index in range(count)}
    for number, frame in enumerate(trains):
        if number not in kept:
            (folder / frame.pop("label_file_path")).unlink()
    (folder / "transforms.json").write_text(json.dumps(described))
    return folder


def _linear_probe(run: Run) -> float:
    """The mIoU of one layer on the backbone's features. Unlike the others, it sees the test photographs themselves."""
    scene, predictor = run.pipeline.model.scene, run.pipeline.model.renderer.predictor
    task, generator = predictor.task, torch.Generator().manual_seed(0)

    def known_pixels(view: int, most: int | None = None) -> tuple[Tensor, Tensor]:
        truth = torch.from_numpy(task.read(scene, view))
        patches = torch.from_numpy(predictor.backbone.features(scene, view)).float().permute(2, 0, 1)
        features = functional.interpolate(patches[None], truth.shape, mode="bilinear")[0].flatten(1).T
        known = truth.flatten().isfinite().nonzero()[:, 0]
        known = known[torch.randperm(len(known), generator=generator)[:most]]
        return features[known], truth.flatten()[known]

    labelled = [known_pixels(view, _PROBE_PIXELS) for view in task.training_views(scene)]
    features, truth = map(torch.cat, zip(*labelled, strict=True))
    layer = torch.nn.Linear(features.shape[1], task.channels)
    optimizer, weights = torch.optim.AdamW(layer.parameters(), 3e-3), task.ray_weights(truth)
    for _ in range(_PROBE_STEPS):
        optimizer.zero_grad()
        (weights * functional.cross_entropy(layer(features), truth.long(), reduction="none")).sum().backward()
        optimizer.step()
    tests = map(known_pixels, scene.test.tolist())
    tallies = [task.tally(layer(features).argmax(1).numpy(), np.asarray(truth), scene) for features, truth in tests]
    return task.scores(tallies)["miou"]


if __name__ == "__main__":
    tyro.cli(label_curve)
