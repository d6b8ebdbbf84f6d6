"""Scores the test views of a corpus, for each scene and overall."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from nerfstudio.utils.rich_utils import CONSOLE
from rich.progress import track
from torch import Tensor
from torchvision.utils import save_image

from gnt_pretrain_ns.corpus.corpus import Entry
from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.datamanager import CorpusDataManager
from gnt_pretrain_ns.model import GntModel
from gnt_pretrain_ns.tasks import Task
from radnerf_ns.common.captures.names import image_names
from radnerf_ns.common.errors import InputError, note_once

Scores = dict[str, float]


@dataclass(frozen=True)
class _Result:
    """Of one view."""

    scene: str
    view: int
    scores: Scores
    tally: np.ndarray | None
    """For the task's scores, if the view has a truth."""


def score_corpus(model: GntModel, data: CorpusDataManager, pictures: Path | None) -> Scores:
    """The overall scores, their deviations over the views as `NAME_std`, and each scene's and each image's."""
    count = sum(len(data.corpus.scene(entry).test) for entry in data.corpus.scored)
    scenes = ((entry, data.scene(entry)) for entry in data.corpus.scored)
    scored = (_score(model, scene, entry, view, pictures) for entry, scene in scenes for view in scene.test.tolist())
    results = list(filter(None, track(scored, "Scoring", count, console=CONSOLE, transient=True)))
    if not results:
        raise InputError(
            f"{data.options.data}: this run has no test views, or their masks are all black. "
            "To hold some out, give ns-train --pipeline.datamanager.test-every 8."
        )
    scores = _overall(results, model.task)
    scores |= {f"{name}_std": float(np.std([result.scores[name] for result in results])) for name in results[0].scores}
    for scene, group in _by_scene(results).items():
        scores |= _below(scene, _overall(group, model.task))
    images = {entry.name: image_names(data.corpus.scene(entry).images) for entry in data.corpus.scored}
    for result in results:
        image = images[result.scene][result.view]
        scores |= _below(f"{result.scene}/images/{image}", _overall([result], model.task))
    return scores


def validate(model: GntModel, data: CorpusDataManager) -> Scores:
    """Over a few views, always the same, from as many scenes as can be and at the size of training."""
    views, pixels = islice(_in_turn(data), data.options.validation_views), model.config.network.encoder_pixels
    results = []
    for entry, view in views:
        try:
            if result := _score(model, data.scene(entry).within(pixels), entry, view, None):
                results.append(result)
        except InputError as error:  # one bad file must not end a long run
            note_once(f"Validation skips a view. {error}")
    return _overall(results, model.task) if results else {}


def _in_turn(data: CorpusDataManager) -> Iterator[tuple[Entry, int]]:
    entries = sorted(data.corpus.scored, key=lambda entry: entry.rank)[: data.options.validation_views]
    for views in zip_longest(*(data.scene(entry).test.tolist() for entry in entries)):
        yield from ((entry, view) for entry, view in zip(entries, views, strict=True) if view is not None)


def _score(model: GntModel, scene: Scene, entry: Entry, view: int, folder: Path | None) -> _Result | None:
    """None for a view that is wholly masked."""
    pixels = torch.from_numpy(scene.read(view))
    mask = pixels[..., 3] > 0
    if not mask.any():
        return None
    start = perf_counter()
    outputs = model.renderer.render_view(scene, view)
    outputs["rgb"].sum().item()  # waits for the device
    seconds = perf_counter() - start
    scores, pictures = model.get_image_metrics_and_images(
        outputs, {"image": pixels[..., :3] / 255, "mask": mask[..., None]}
    )
    scores |= {"num_rays_per_sec": mask.numel() / seconds, "fps": 1 / seconds}
    tally = None
    if task := model.task:
        tally, pictures[task.name] = _judge(task, outputs[task.name][..., 0].cpu(), mask, scene, view)
    if folder is not None:
        (folder / entry.name).mkdir(parents=True, exist_ok=True)
        for name, picture in pictures.items():
            save_image(picture.permute(2, 0, 1), folder / entry.name / f"eval_{name}_{view:04d}.png")
    return _Result(entry.name, view, scores, tally)


def _judge(task: Task, predicted: Tensor, mask: Tensor, scene: Scene, view: int) -> tuple[np.ndarray | None, Tensor]:
    """The tally, and a picture of the truth beside the prediction."""
    if task.paths(scene)[view] is None:
        return None, task.picture(predicted, predicted)
    truth = torch.from_numpy(task.read(scene, view))
    known = truth.isfinite() & mask
    tally = task.tally(predicted[known].numpy(), truth[known].numpy(), scene) if known.any() else None
    return tally, task.picture(torch.cat([truth, predicted], 1), predicted)


def _below(prefix: str, scores: Scores) -> Scores:
    """Named as a part's, and without those of each class."""
    return {f"{prefix}/{name}": value for name, value in scores.items() if "/" not in name}


def _by_scene(results: list[_Result]) -> dict[str, list[_Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[result.scene].append(result)
    return groups


def _overall(results: list[_Result], task: Task | None) -> Scores:
    """A picture's scores are averaged in each scene and then over the scenes. A task's pool all the views."""
    groups = _by_scene(results).values()
    scores = {
        name: float(np.mean([np.mean([result.scores[name] for result in group]) for group in groups]))
        for name in results[0].scores
    }
    tallies = [result.tally for result in results if result.tally is not None]
    return scores | (task.scores(tallies) if task and tallies else {})
