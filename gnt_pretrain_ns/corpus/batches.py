"""Training batches. Each is a pure function of the seed, its number and the stage."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from gnt_pretrain_ns.corpus.batch import Batch, jittered, mirrored
from gnt_pretrain_ns.corpus.corpus import Corpus
from gnt_pretrain_ns.corpus.curriculum import Stage, choose_sources, eased
from gnt_pretrain_ns.corpus.decoded import DecodedImages
from gnt_pretrain_ns.corpus.neighbours import candidates
from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.corpus.witnesses import lenders_for, witness_views
from gnt_pretrain_ns.geometry.cameras import PerspectiveCameras
from gnt_pretrain_ns.geometry.conventions import Conventions
from radnerf_ns.common.errors import InputError, note_once

_ATTEMPTS = 32


@dataclass
class AugmentationConfig:
    """What makes each batch differ from the photographs. What is left open follows the network."""

    target_crop: int | None = None
    """A batch's rays come from a window of at most this many pixels a side."""
    source_crop: int | None = None
    """The sources are cut to at most this many pixels a side, around what that window sees."""
    flips: bool = True
    """Mirror half of the batches."""
    jitter: bool | None = None
    """Vary each batch's colours and near depth, and its sources' exposure and aim, as real captures do."""


class Supervision(Protocol):
    """What a batch needs of a task. `tasks.Task` explains these."""

    is_length: ClassVar[bool]
    reads_colour: ClassVar[bool]

    def training_views(self, scene: Scene) -> list[int]: ...

    def read(self, scene: Scene, view: int) -> np.ndarray: ...

    def interest_so_far(self, scene: Scene, view: int) -> np.ndarray: ...


@dataclass(frozen=True, kw_only=True)
class BatchMaker:
    corpus: Corpus
    prepare: Callable[[Scene], Scene]
    """Gives a scene the image sizes to train at."""
    decoded: DecodedImages
    rays: int
    target_crop: int
    source_crop: int
    flips: bool
    jitter: bool
    conventions: Conventions
    seed: int
    task: Supervision | None = None
    reads_depth: bool = False

    def __call__(self, number: int, stage: Stage) -> Batch:
        rng = np.random.default_rng([self.seed % 2**64, number])
        error = InputError("The training views' masks are all black, or nearly. White marks what to use.")
        for _ in range(_ATTEMPTS):
            try:
                if batch := self._from_scene(self.prepare(self.corpus.scene(self.corpus.draw(rng))), stage, rng):
                    return batch
            except InputError as unreadable:  # one bad file must not end a long run
                error = unreadable
                note_once(f"Skipping the batches that need this. {error}")
        raise error

    def _from_scene(self, scene: Scene, stage: Stage, rng: np.random.Generator) -> Batch | None:
        """None if the window that was drawn is wholly masked."""
        view = int(rng.choice(scene.train if self.task is None else self.task.training_views(scene)))
        cameras = self.conventions.calibrated(scene.cameras)
        size = np.minimum(cameras.sizes[view], self.target_crop)
        corner = np.clip(self._centre(scene, view, rng) - size // 2, 0, cameras.sizes[view] - size)
        target = cameras[[view]].cropped(corner[None], size)
        target_pixels = _cut(self.decoded(Scene.read, scene, view), corner, size)
        usable = np.flatnonzero(target_pixels[..., 3])
        if not len(usable):
            return None
        picks = rng.choice(usable, self.rays, replace=len(usable) < self.rays)
        truth = None if self.task is None else _cut(self.decoded(self.task.read, scene, view), corner, size).ravel()
        picks = np.sort(picks if truth is None else _half_known(picks, usable[np.isfinite(truth[usable])], truth, rng))

        position, rotation = target.positions[0], target.rotations[0]
        whole = (np.array([[0, 0], cameras.sizes[view]]) - cameras.centres[view]) / cameras.focals[view]
        nearest = candidates(scene, position, rotation, whole)
        nearest = nearest[nearest != view]
        views = choose_sources(nearest, eased(stage, rng), rng)
        sources, corners = self._crop_sources(cameras[views], target, scene.depths.typical)
        reference = self.conventions.reference_frame(scene, position, rotation)
        unit, witnesses, depths = np.float32(reference.transform.unit), None, None
        if self.task is not None and truth is not None:
            truth = truth[picks] / (unit if self.task.is_length else 1)
            others = [other for other in self.task.training_views(scene) if other != view]
            lenders = lenders_for(scene, others, position, rotation, whole)
            placed = cameras.transformed(reference.transform)
            witnesses = witness_views(scene, placed, views, lenders, self.decoded, self.task.read)
        if self.reads_depth:
            depths = _cut(self.decoded(_depth_map, scene, view), corner, size).ravel()[picks] / unit
        batch = Batch(
            source_pixels=np.stack(
                [
                    _cut(self.decoded(Scene.read, scene, v), at, sources.sizes[0])
                    for v, at in zip(views, corners, strict=True)
                ]
            ),
            sources=sources.transformed(reference.transform),
            target_pixels=target_pixels,
            target=target.transformed(reference.transform),
            pixels=np.stack(np.divmod(picks, size[0])[::-1], -1),
            truth=truth,
            depths=depths,
            witnesses=witnesses,
            reference=reference,
            excluded=int(np.flatnonzero(nearest == views[0])[0]),
            noise_seed=int(rng.integers(2**63)),
        )
        batch = mirrored(batch) if self.flips and rng.random() < 0.5 else batch
        keeps_hue = self.task is not None and self.task.reads_colour and rng.random() < 0.5
        return jittered(batch, rng, keeps_hue) if self.jitter else batch

    def _centre(self, scene: Scene, view: int, rng: np.random.Generator) -> np.ndarray:
        """Of a window, which is then pushed back into the image. So the border's pixels are no rarer than others."""
        size = scene.cameras.sizes[view]
        if self.task is None:
            return rng.integers(size)
        above = self.decoded(self.task.interest_so_far, scene, view)
        drawn = np.searchsorted(above, rng.random() * above[-1], side="right")
        return np.array(np.divmod(drawn, size[0])[::-1]) if above[-1] else rng.integers(size)

    def _crop_sources(
        self, sources: PerspectiveCameras, target: PerspectiveCameras, depth: float
    ) -> tuple[PerspectiveCameras, np.ndarray]:
        size = np.minimum(sources.sizes.min(0), self.source_crop)
        plane = (target.sizes[0] / 2 - target.centres[0]) / target.focals[0]
        middle = target.positions + depth * target.rotations[0] @ [*plane, 1]
        corners = np.clip(sources.pinhole_pixels(middle)[0][:, 0] - size / 2, 0, sources.sizes - size).astype(int)
        return sources.cropped(corners, size), corners


def _half_known(picks: np.ndarray, known: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With at least half of them among the `known` pixels, if there are any. A few strokes cover very little."""
    if not len(known) or np.isfinite(truth[picks]).mean() >= 0.5:
        return picks
    return np.concatenate([picks[len(picks) // 2 :], rng.choice(known, len(picks) // 2)])


def _depth_map(scene: Scene, view: int) -> np.ndarray:
    """All NaN if there is none to read. The photograph can teach without it."""
    try:
        if scene.depth_maps[view]:
            return scene.read_depth(view)
    except InputError as error:
        note_once(f"Learning without this depth map. {error}")
    return np.full(scene.cameras.size(view)[::-1], np.nan, np.float32)


def _cut(pixels: np.ndarray, corner: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pixels[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0]])


class Prefetcher:
    """Makes the next batches in threads, on the guess that the stage stays. A wrong guess is thrown away."""

    def __init__(self, make: Callable[[int, Stage], Batch], *, threads: int, stride: int = 1) -> None:
        self._make, self._ahead, self._stride = make, 2 * threads + 2, stride
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="batches")
        self._pending: dict[tuple[int, Stage], Future[Batch]] = {}

    def __call__(self, number: int, stage: Stage) -> Batch:
        wanted = [(number + ahead * self._stride, stage) for ahead in range(self._ahead + 1)]
        for key in set(self._pending) - set(wanted):
            self._pending.pop(key).cancel()
        for key in wanted:
            if key not in self._pending:
                self._pending[key] = self._pool.submit(self._make, *key)
        return self._pending.pop(wanted[0]).result()
