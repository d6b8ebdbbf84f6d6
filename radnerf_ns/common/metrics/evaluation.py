"""Scores test views, for any method: each view, each scene, and overall."""

import math
import random
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.utils import save_image

from radnerf_ns.common.errors import InputError, note_once, writing
from radnerf_ns.common.metrics.images import psnr
from radnerf_ns.common.metrics.lpips import WHICH_LPIPS
from radnerf_ns.common.waiting import counted

Scores = dict[str, float]
Pictures = dict[str, Tensor]
Lattice = tuple[slice, slice]
"""Evenly spaced rows and columns of an image. Both have a start and a step."""

GLANCE_VIEWS = 4
_GLANCE_SECONDS = 3.0
"""After this long, a glance begins no further view."""


class HeldOutView(ABC):
    """What a method does to score one of its test views."""

    scene: str
    """Empty where a run has only one."""
    name: str
    number: int
    """For the files of its pictures."""
    is_reduced: bool = False
    """Whether it is smaller than `ns-eval` has it."""

    @abstractmethod
    def photograph(self) -> dict[str, Tensor]:
        """`image` [H, W, 3], and perhaps `mask` [H, W, 1]."""

    @abstractmethod
    def render(self) -> dict[str, Tensor]:
        """The model's outputs [H, W, C]."""

    @abstractmethod
    def judge(self, outputs: dict[str, Tensor], mask: Tensor | None) -> tuple[np.ndarray | None, Pictures]:
        """A tally against the view's depth or labels, if it has them, and any pictures of that."""

    @abstractmethod
    def sample(self, lattice: Lattice, mask: Tensor) -> tuple[Tensor, np.ndarray | None]:
        """The rendered colours [h, w, 3] of just these pixels, and a task's tally of those in the mask [h, w]."""


@dataclass(frozen=True)
class Glance:
    """`psnr` and a task's scores, of a few test views."""

    scores: Scores
    views: list[HeldOutView]
    is_sampled: bool
    """Whether pixels were left out."""

    @property
    def is_reduced(self) -> bool:
        return any(view.is_reduced for view in self.views)


@dataclass(frozen=True)
class _Result:
    scene: str
    name: str
    scores: Scores
    tally: np.ndarray | None


class Evaluator(ABC):
    """A method's test views. Wholly masked ones have no score."""

    def __init__(self, model: Any, data: Path) -> None:
        self.model, self._data = model, data

    @abstractmethod
    def views(self) -> tuple[Iterable[HeldOutView], int]:
        """All of them, and their number."""

    @abstractmethod
    def validation_views(self) -> Sequence[HeldOutView]:
        """Those to score during training."""

    @abstractmethod
    def glance_views(self) -> tuple[Sequence[HeldOutView], int]:
        """At most `GLANCE_VIEWS`, and how many rays of each can be rendered in about a second."""

    @abstractmethod
    def pool(self, tallies: list[np.ndarray]) -> Scores:
        """The scores of these views' depth or labels."""

    def score_all(self, folder: Path | None) -> Scores:
        """The overall scores, their deviations over the views as `NAME_std`, and each scene's and each image's."""
        views, count = self.views()
        with closing(counted(views, "Scoring", count)) as each:
            results = [scored[0] for view in each if (scored := self._score(view, folder))]
        if not results:
            raise InputError(
                f"{self._data}: this run has no test views, or their masks are all black. "
                "To hold some out, train with --pipeline.datamanager.test-every 8."
            )
        scores = self._overall(results)
        if "lpips" in scores:
            note_once(WHICH_LPIPS)
        for name, values in _by_name(result.scores for result in results).items():
            scores[f"{name}_std"] = float(np.std(values, ddof=1)) if len(values) > 1 else 0.0
        for scene, group in _by_scene(results).items():
            scores |= _below(scene, self._overall(group)) if scene else {}
        for result in results:
            scores |= _below(PurePosixPath(result.scene, "images", result.name), self._overall([result]))
        return scores

    def validate(self) -> Scores:
        results = []
        for view in self.validation_views():
            try:
                if scored := self._score(view, None):
                    results.append(scored[0])
            except InputError as error:  # one bad file must not end a long run
                note_once(f"Validation skips a view. {error}")
        return self._overall(results) if results else {}

    def glance(self, most_rays: int | None = None) -> Glance | None:
        """None if there are no test views. It takes a few seconds, whatever their size, and downloads nothing."""
        (views, rays), start = self.glance_views(), perf_counter()
        results, seen, is_sampled = [], [], False
        for view in views:
            photograph = view.photograph()
            image = photograph["image"]
            lattice = _lattice(image.shape[0], image.shape[1], min(rays, most_rays or rays))
            mask = photograph.get("mask", torch.ones_like(image[..., :1], dtype=torch.bool))[lattice][..., 0]
            if mask.any():
                rgb, tally = view.sample(lattice, mask)
                scores = {"psnr": float(psnr(rgb.float().cpu(), image[lattice], mask))}
                results.append(_Result(view.scene, view.name, scores, tally))
                seen.append(view)
                is_sampled |= lattice[0].step > 1
                if perf_counter() - start > _GLANCE_SECONDS:
                    break
        if views and not results:
            raise InputError("The masks of those tried leave no pixel.")
        return Glance(self._overall(results), seen, is_sampled) if results else None

    def show_one(self, seed: int) -> tuple[Scores, Pictures]:
        """The scores, `num_rays` and pictures of a validation view at random."""
        views = self.validation_views()
        for view in random.Random(seed).sample(views, len(views)):
            if scored := self._score(view, None):
                result, pictures = scored
                return self._overall([result]) | {"num_rays": pictures["depth"][..., 0].numel()}, pictures
        return {"num_rays": 0}, {}

    def _score(self, view: HeldOutView, folder: Path | None) -> tuple[_Result, Pictures] | None:
        photograph = view.photograph()
        mask = photograph["mask"][..., 0] if "mask" in photograph else None
        if mask is not None and not mask.any():
            return None
        start = perf_counter()
        outputs = view.render()
        outputs["rgb"].sum().item()  # waits for the device
        seconds = perf_counter() - start
        scores, pictures = self.model.get_image_metrics_and_images(outputs, photograph)
        if lacking := scores.keys() - _finite(scores).keys():
            note_once(f"{view.name} has no {' or '.join(sorted(lacking))}, and is left out of that mean.")
        scores = _finite(scores) | {"num_rays_per_sec": outputs["rgb"][..., 0].numel() / seconds, "fps": 1 / seconds}
        tally, of_truth = view.judge(outputs, mask)
        pictures |= of_truth
        if folder is not None:
            with writing(folder):
                (folder / view.scene).mkdir(parents=True, exist_ok=True)
                for name, picture in pictures.items():
                    save_image(picture.permute(2, 0, 1), folder / view.scene / f"eval_{name}_{view.number:04d}.png")
        return _Result(view.scene, view.name, scores, tally), pictures

    def _overall(self, results: list[_Result]) -> Scores:
        """A picture's scores are averaged in each scene and then over the scenes. Tallies pool all the views."""
        scores = _means(_means(result.scores for result in group) for group in _by_scene(results).values())
        tallies = [result.tally for result in results if result.tally is not None]
        return scores | (_finite(self.pool(tallies)) if tallies else {})


def _lattice(height: int, width: int, rays: int) -> Lattice:
    """About this many pixels at most, centred in the image."""
    step = math.ceil(math.sqrt(height * width / rays))
    return slice((height - 1) % step // 2, None, step), slice((width - 1) % step // 2, None, step)


def _finite(scores: Scores) -> Scores:
    """JSON has no others."""
    return {name: value for name, value in scores.items() if math.isfinite(value)}


def _by_name(scores: Iterable[Scores]) -> dict[str, list[float]]:
    values = defaultdict(list)
    for each in scores:
        for name, value in each.items():
            values[name].append(value)
    return values


def _means(scores: Iterable[Scores]) -> Scores:
    """Each over those that have it."""
    return {name: float(np.mean(values)) for name, values in _by_name(scores).items()}


def _below(prefix: object, scores: Scores) -> Scores:
    """Named as a part's, and without those of each class."""
    return {f"{prefix}/{name}": value for name, value in scores.items() if "/" not in name}


def _by_scene(results: list[_Result]) -> dict[str, list[_Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[result.scene].append(result)
    return groups
