"""Scores the test views of a corpus, for each scene and overall."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from nerfstudio.utils.rich_utils import CONSOLE
from rich.progress import track
from torchvision.utils import save_image

from gnt_pretrain_ns.corpus.corpus import Entry
from gnt_pretrain_ns.datamanager import CorpusDataManager
from gnt_pretrain_ns.model import GntModel
from radnerf_ns.common.errors import InputError

Scores = dict[str, float]


def score_corpus(model: GntModel, data: CorpusDataManager, pictures: Path | None) -> Scores:
    """Each score's mean over the scenes, its deviation over the views as `NAME_std`, and each scene's as `SCENE/NAME`."""
    views = [(entry, int(view)) for entry in data.corpus.scored for view in data.scene(entry).test]
    by_scene = _score(model, data, views, pictures, pixels=None)
    if not by_scene:
        raise InputError(
            f"{data.options.data}: this run has no test views, or their masks are all black. "
            "To hold some out, give ns-train --pipeline.datamanager.test-every 8."
        )
    everything = [scores for group in by_scene.values() for scores in group]
    spreads = {f"{name}_std": float(np.std([scores[name] for scores in everything])) for name in everything[0]}
    means = {scene: _mean(group) for scene, group in by_scene.items()}
    each = {f"{scene}/{name}": value for scene, scores in means.items() for name, value in scores.items()}
    return _mean(list(means.values())) | spreads | each


def validate(model: GntModel, data: CorpusDataManager) -> Scores:
    """The means over a few views, always the same, from as many scenes as can be and at the size of training."""
    views = list(islice(_in_turn(data), data.options.validation_views))
    by_scene = _score(model, data, views, None, pixels=model.config.network.encoder_pixels)
    return _mean([_mean(group) for group in by_scene.values()]) if by_scene else {}


def _in_turn(data: CorpusDataManager) -> Iterator[tuple[Entry, int]]:
    entries = sorted(data.corpus.scored, key=lambda entry: entry.rank)[: data.options.validation_views]
    for views in zip_longest(*(data.scene(entry).test.tolist() for entry in entries)):
        yield from ((entry, view) for entry, view in zip(entries, views, strict=True) if view is not None)


def _score(
    model: GntModel, data: CorpusDataManager, views: list[tuple[Entry, int]], pictures: Path | None, pixels: int | None
) -> dict[str, list[Scores]]:
    by_scene = defaultdict(list)
    for entry, view in track(views, "Scoring", console=CONSOLE, transient=True, disable=pixels is not None):
        scene = data.scene(entry) if pixels is None else data.scene(entry).within(pixels)
        truth = torch.from_numpy(scene.read(view))
        if not truth[..., 3].any():
            continue
        start = perf_counter()
        outputs = {name: output.cpu() for name, output in model.renderer.render_view(scene, view).items()}
        seconds = perf_counter() - start
        batch = {"image": truth[..., :3] / 255, "mask": truth[..., 3:] > 0}
        scores, images = model.get_image_metrics_and_images({k: v.to(model.device) for k, v in outputs.items()}, batch)
        by_scene[entry.name].append(scores | {"num_rays_per_sec": truth[..., 0].numel() / seconds, "fps": 1 / seconds})
        if pictures is not None:
            (pictures / entry.name).mkdir(parents=True, exist_ok=True)
            for name, image in images.items():
                save_image(image.permute(2, 0, 1), pictures / entry.name / f"eval_{name}_{view:04d}.png")
    return by_scene


def _mean(group: list[Scores]) -> Scores:
    return {name: float(np.mean([scores[name] for scores in group])) for name in group[0]}
