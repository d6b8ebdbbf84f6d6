"""A class for each pixel. Captures may list their classes in any order: they are matched by name."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.network.heads import HeadOutput
from gnt_pretrain_ns.network.propagation import propagated
from gnt_pretrain_ns.tasks.task import Task
from radnerf_ns.common.captures.annotations import read_labels
from radnerf_ns.common.captures.labels.class_lists import palette
from radnerf_ns.common.errors import InputError


class Semantic(Task):
    name, reads_colour, lends = "label", True, True
    frames, batch_score = "labelled frames", "total_acc"
    files = "labels (from LabelMe or CVAT, or labels/NAME.png with classes.txt)"

    @property
    def channels(self) -> int:
        return len(self.classes)

    @staticmethod
    def paths(scene: Scene) -> tuple[str | None, ...]:
        return scene.label_images

    def classes_of(self, scene: Scene) -> list[str]:
        legend = scene.legend
        names = [name for label, name in enumerate(legend.classes) if name and label != legend.ignore]
        if not names:
            raise InputError(f'{scene.images[0]}: its capture names no class. List "classes" in transforms.json.')
        return names

    def read(self, scene: Scene, view: int) -> np.ndarray:
        """Classes that the head does not have are unknown."""
        own = [self.classes.index(name) if name in self.classes else np.nan for name in scene.legend.classes]
        labels = read_labels(Path(str(scene.label_images[view])), scene.cameras.size(view), scene.legend)
        return np.array([*own, np.nan], np.float32)[labels]

    def interest(self, truth: np.ndarray) -> np.ndarray:
        """Small things get more than their share."""
        labels = np.nan_to_num(truth, nan=self.channels).astype(int)
        return (np.bincount(labels.ravel()).clip(1) ** -0.5)[labels] * np.isfinite(truth)

    def ray_weights(self, truth: Tensor) -> Tensor:
        """Each class weighs as the square root of its pixels, or walls and floors would drown the rest."""
        known, labels = truth.isfinite(), truth.nan_to_num().long()
        counts = truth.new_zeros(self.channels).index_add_(0, labels, known.float())
        weights = known / (counts[labels] + 0.01 * len(truth)).sqrt()
        return weights / weights.sum().clamp(min=1e-9)

    def losses(self, output: HeadOutput, truth: Tensor) -> Tensor:
        """The head and the lenders learn apart. A head soon knows its few frames, and would leave them no work."""
        labels = truth.long().clamp(max=self.channels - 1)
        each = [functional.cross_entropy(logits, labels, reduction="none") for logits in _logits(output)]
        return torch.stack(each).sum(0)

    def predict(self, output: HeadOutput) -> Tensor:
        return torch.stack(_logits(output)).sum(0).argmax(-1).float()

    def evidence(self, output: HeadOutput) -> Tensor:
        return torch.cat(_logits(output), -1).half()

    def sharpened(self, evidence: Tensor, rgb: Tensor, depth: Tensor) -> Tensor:
        """Only the head's logits are soft. Lent ones have their photographs' edges."""
        own, *lent = evidence.split(self.channels, -1)
        return sum(lent, propagated(own, rgb, depth)).argmax(-1).float()

    def ray_scores(self, predicted: Tensor, truth: Tensor) -> Tensor:
        return (predicted == truth).float()

    def picture(self, values: Tensor, like: Tensor) -> Tensor:
        colours = torch.from_numpy(np.vstack([palette(self.channels), [0, 0, 0]]) / 255).to(values)
        return colours[values.nan_to_num(-1).long()]

    def tally(self, predicted: np.ndarray, truth: np.ndarray, scene: Scene) -> np.ndarray:
        """For each class [3, classes]: the pixels that are right, those that it has, and those given to it."""
        groups = truth[predicted == truth], truth, predicted
        return np.stack([np.bincount(group.astype(int), minlength=self.channels) for group in groups])

    def scores(self, tallies: list[np.ndarray]) -> dict[str, float]:
        right, present, _ = total = np.sum(tallies, 0)
        ious = _ious(total)
        scores = {
            "miou": np.nanmean(ious),
            "total_acc": right.sum() / present.sum(),
            "avg_acc": np.mean(right[present > 0] / present[present > 0]),
            "miou_per_image": np.mean([_ious(tally)[tally[1] > 0].mean() for tally in tallies]),
        }
        scores |= {f"iou/{name}": iou for name, iou in zip(self.classes, ious, strict=True) if not np.isnan(iou)}
        return {name: float(value) for name, value in scores.items()}

    def write(self, predicted: np.ndarray, scene: Scene, stem: Path) -> None:
        image = Image.fromarray(predicted.astype(np.uint8 if self.channels <= 256 else np.uint16))
        if self.channels <= 256:
            image.putpalette(palette(self.channels).tobytes())
        image.save(f"{stem}.png")


def _logits(output: HeadOutput) -> list[Tensor]:
    return [output.values] if output.lent_logits is None else [output.values, output.lent_logits]


def _ious(tally: np.ndarray) -> np.ndarray:
    """NaN for a class that is neither present nor predicted."""
    right, present, predicted = tally
    union = present + predicted - right
    return right / np.where(union > 0, union, np.nan)
