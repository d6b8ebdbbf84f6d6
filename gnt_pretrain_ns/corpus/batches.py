"""Training batches. Each is a pure function of the seed, its number and the stage."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import cv2
import numpy as np

from gnt_pretrain_ns.corpus.corpus import Corpus
from gnt_pretrain_ns.corpus.curriculum import Stage, choose_sources
from gnt_pretrain_ns.corpus.neighbours import candidates
from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.placement import Placement, calibrated, place
from gnt_pretrain_ns.rig import Rig
from radnerf_ns.common.errors import InputError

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


@dataclass(frozen=True)
class Batch:
    """One target view and its sources, in the frame that the network works in. Pixels are as `Scene.read` gives."""

    source_pixels: np.ndarray
    """[V, H, W, 4]"""
    sources: Rig
    target_pixels: np.ndarray
    """[h, w, 4]"""
    target: Rig
    picks: np.ndarray
    """[R], the rays' pixels in the flattened target."""
    directions: np.ndarray
    """[R, 3]"""
    placement: Placement
    excluded: int
    """How many candidates are nearer than the nearest source."""
    noise_seed: int


@dataclass(frozen=True)
class BatchMaker:
    corpus: Corpus
    augmentation: AugmentationConfig
    prepare: Callable[[Scene], Scene]
    """Gives a scene the image sizes to train at."""
    rays: int
    published: bool
    seed: int

    def __call__(self, number: int, stage: Stage) -> Batch:
        rng = np.random.default_rng([self.seed % 2**64, number])
        for _ in range(_ATTEMPTS):
            scene = self.prepare(self.corpus.scene(self.corpus.draw(rng)))
            if batch := self._from_scene(scene, stage, rng):
                return batch
        raise InputError("The training views' masks are all black, or nearly. White marks what to use.")

    def _from_scene(self, scene: Scene, stage: Stage, rng: np.random.Generator) -> Batch | None:
        """None if the window that was drawn is wholly masked."""
        assert self.augmentation.target_crop
        view = int(rng.choice(scene.train))
        rig = calibrated(scene.rig, self.published)
        size = np.minimum(rig.sizes[view], self.augmentation.target_crop)
        # Drawn past the borders and pushed back, so that the border's pixels are in as many windows as any.
        corner = np.clip(rng.integers(-size // 2, rig.sizes[view] - size // 2), 0, rig.sizes[view] - size)
        target, target_pixels = rig[[view]].cropped(corner[None], size), _cut(scene.read(view), corner, size)
        if not target_pixels[..., 3].any():
            return None

        position, rotation = target.positions[0], target.rotations[0]
        whole = (np.array([[0, 0], rig.sizes[view]]) - rig.centres[view]) / rig.focals[view]
        nearest = candidates(scene, position, rotation, whole)
        views = choose_sources(nearest[nearest != view], stage, rng)
        sources, corners = self._crop_sources(rig[views], target, scene.depths.typical)
        source_pixels = [_cut(scene.read(v), at, sources.sizes[0]) for v, at in zip(views, corners, strict=True)]

        placement = place(scene, position, rotation, self.published)
        target, sources = target.in_frame(placement.frame), sources.in_frame(placement.frame)
        if self.augmentation.flips and rng.random() < 0.5:
            target, sources = target.mirrored(), sources.mirrored()
            target_pixels, source_pixels = cv2.flip(target_pixels, 1), [cv2.flip(each, 1) for each in source_pixels]
        if self.augmentation.jitter:
            colours, flaws = _colour_map(rng), rng.random() * (rng.random() < 0.6)
            exposures = 1 + flaws * rng.normal(0, 0.05, (len(views), 1, 1)) * [[1], [1], [1], [0]]
            target_pixels = cv2.transform(target_pixels, colours)
            source_pixels = list(map(cv2.transform, source_pixels, exposures * colours))
            sources = replace(sources, centres=sources.centres + flaws * rng.normal(0, 0.5, sources.centres.shape))
            placement = replace(placement, near=placement.near * rng.uniform(0.8, 1.4))
        usable = np.flatnonzero(target_pixels[..., 3])
        picks = np.sort(rng.choice(usable, self.rays, replace=len(usable) < self.rays))
        directions = target.directions(np.stack(np.divmod(picks, size[0])[::-1], -1) + 0.5)[0]
        excluded = int(np.flatnonzero(nearest == views[0])[0])
        return Batch(
            np.stack(source_pixels),
            sources,
            target_pixels,
            target,
            picks,
            directions,
            placement,
            excluded,
            int(rng.integers(2**63)),
        )

    def _crop_sources(self, sources: Rig, target: Rig, depth: float) -> tuple[Rig, np.ndarray]:
        assert self.augmentation.source_crop
        size = np.minimum(sources.sizes.min(0), self.augmentation.source_crop)
        plane = (target.sizes[0] / 2 - target.centres[0]) / target.focals[0]
        middle = target.positions + depth * target.rotations[0] @ [*plane, 1]
        corners = np.clip(sources.pinhole_pixels(middle)[0][:, 0] - size / 2, 0, sources.sizes - size).astype(int)
        return sources.cropped(corners, size), corners


def _cut(pixels: np.ndarray, corner: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(pixels[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0]])


def _colour_map(rng: np.random.Generator) -> np.ndarray:
    """A random affine map [4, 5] of a pixel's channels that leaves the mask alone."""
    matrix = np.eye(4, 5)
    mixing = np.eye(3)[rng.permutation(3)] * rng.uniform(0.7, 1.5) + rng.normal(0, 0.08, (3, 3))
    matrix[:3, :3], matrix[:3, 4] = mixing, 128 * (1 - mixing.sum(1)) + rng.uniform(-30, 30)
    return matrix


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
