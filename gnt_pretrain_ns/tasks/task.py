"""What a task is: where its truth comes from, its loss, its outputs and its scores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
from torch import Tensor

from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.network.heads import HeadOutput


class Task(ABC):
    """A truth is a float32 image that is NaN where nothing is known."""

    name: ClassVar[str]
    """The output that holds the prediction, and the loss's name."""
    files: ClassVar[str]
    """Which files a capture needs, for a message."""
    frames: ClassVar[str]
    """What its training views are called."""
    batch_score: ClassVar[str]
    """The name of the mean of `ray_scores`."""
    lends: ClassVar[bool] = False
    """Whether training views can lend their truth, which is then a class for each pixel."""
    is_length: ClassVar[bool] = False
    """Whether the truth changes with the unit."""
    reads_colour: ClassVar[bool] = False
    """Whether hue may tell of the truth, so that half of the batches should keep theirs."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = tuple(classes)

    @property
    @abstractmethod
    def channels(self) -> int:
        """How many numbers the head gives for a ray."""

    @staticmethod
    @abstractmethod
    def paths(scene: Scene) -> tuple[str | None, ...]:
        """Each view's file of truth, if it has one."""

    @classmethod
    def training_views(cls, scene: Scene) -> list[int]:
        """Those that have a truth."""
        paths = cls.paths(scene)
        return [view for view in scene.train.tolist() if paths[view]]

    def classes_of(self, scene: Scene) -> list[str]:
        """The classes that a head needs to learn from this scene."""
        return []

    @abstractmethod
    def read(self, scene: Scene, view: int) -> np.ndarray:
        """The truth [H, W] of a view that has one."""

    def check(self, scene: Scene, views: list[int]) -> None:
        """Reads these views' truths. Each that a person drew can have its own fault, and a dataset's are all alike."""
        for view in views if scene.legend.readers else views[:1]:
            self.read(scene, view)

    def interest(self, truth: np.ndarray) -> np.ndarray:
        """How often [H, W] a batch should be drawn from around each pixel."""
        return np.isfinite(truth)

    def interest_so_far(self, scene: Scene, view: int) -> np.ndarray:
        """Its running sum [H * W] over a view's pixels."""
        return self.interest(self.read(scene, view)).cumsum(dtype=float)

    def ray_weights(self, truth: Tensor) -> Tensor:
        """[R], summing to 1 if any of a batch's truths [R] is known."""
        known = truth.isfinite()
        return known / known.sum().clamp(min=1)

    @abstractmethod
    def losses(self, output: HeadOutput, truth: Tensor) -> Tensor:
        """[R], for truths with no NaN."""

    @abstractmethod
    def predict(self, output: HeadOutput) -> Tensor:
        """[R], comparable with the truth."""

    def evidence(self, output: HeadOutput) -> Tensor | None:
        """[R, E], for a task that can predict a whole picture better than its rays one by one."""
        return None

    def sharpened(self, evidence: Tensor, rgb: Tensor, depth: Tensor) -> Tensor:
        """The prediction [H, W], from that evidence [H, W, E] and the rendered picture."""
        raise NotImplementedError

    @abstractmethod
    def ray_scores(self, predicted: Tensor, truth: Tensor) -> Tensor:
        """[R], for the progress line."""

    @abstractmethod
    def picture(self, values: Tensor, like: Tensor) -> Tensor:
        """Colours [..., 3] of predictions or truths, on the scale that suits `like`."""

    @abstractmethod
    def tally(self, predicted: np.ndarray, truth: np.ndarray, scene: Scene) -> np.ndarray:
        """What the scores need to know of one view's known pixels [N]."""

    @abstractmethod
    def scores(self, tallies: list[np.ndarray]) -> dict[str, float]:
        """Over these views."""

    @abstractmethod
    def write(self, predicted: np.ndarray, scene: Scene, stem: Path) -> None:
        """Saves a prediction [H, W] as `stem` plus a suffix."""
