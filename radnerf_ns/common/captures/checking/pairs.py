"""Finds pairs of photographs that show the same things, by their pixels. Poses only suggest where to look."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from radnerf_ns.common.captures.features import IMAGE_SIDE, Features, coherent_matches, evenly_spaced
from radnerf_ns.common.captures.images import read_mask, read_rgba
from radnerf_ns.common.captures.lens import reduced_sides
from radnerf_ns.common.captures.records import View
from radnerf_ns.common.errors import InputError

_KEPT_MATCHES = 32
_LEAST_MATCHES = 14
_STRONG_MATCHES = 30
_LEAST_MOTION = 1.5
"""In pixels of the features' copy. What stays put, such as a logo or a turntable's backdrop, is not of the scene."""
_TELLING_MOTION = 20
"""Across less, wrong poses can pass for right ones."""


@dataclass(frozen=True)
class Pair:
    views: tuple[int, int]
    count: int
    """Of the matches."""
    xy: np.ndarray
    """[2, _KEPT_MATCHES, 2]: some of them, in each photograph's pixels."""
    pixels: np.ndarray
    """[2, 2]: `Features.pixel` of each."""

    @property
    def is_strong(self) -> bool:
        """Whether it is unlikely to come from chance or from a repeated pattern, and so may count against a camera."""
        return self.count >= _STRONG_MATCHES

    @property
    def motion(self) -> float:
        return float(np.median(_motions(self.xy, self.pixels)))


def _motions(xy: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return np.linalg.norm(xy[0] / pixels[0] - xy[1] / pixels[1], axis=-1)


class PairFinder:
    """Reads a photograph when it is first needed. Any view can be matched, but only with the `partners`."""

    def __init__(
        self, views: Sequence[View], partners: Sequence[int], detect: Callable[[np.ndarray], Features]
    ) -> None:
        self._views = views
        self._detect = detect
        self._partners = np.array(partners)
        self._features: dict[int, Features] = {}
        self._match = cache(self._matched)

    def with_partners(self, partners: Sequence[int]) -> "PairFinder":
        """Another that shares what this one has read."""
        finder = copy(self)
        finder._partners = np.array(partners)
        return finder

    def read(self, views: Iterable[int]) -> None:
        if not (unread := sorted({view for view in views if view not in self._features})):
            return
        with ThreadPoolExecutor(cv2.getNumThreads()) as pool:
            self._features |= zip(
                unread, pool.map(lambda view: _features_of(self._views[view], self._detect), unread), strict=True
            )

    def pair(self, first: int, second: int) -> Pair | None:
        """None if they have too little in common."""
        return self._match(min(first, second), max(first, second))

    def beside(self, view: int, steps: Sequence[int] = (-1, 1)) -> list[int]:
        """The partners that are so many steps from it in name order."""
        before, after = self._partners.searchsorted(view), self._partners.searchsorted(view, "right") - 1
        places = (after + step if step > 0 else before + step for step in steps)
        return [int(self._partners[place]) for place in places if 0 <= place < len(self._partners)]

    def pairs_of(self, view: int, c2w: np.ndarray) -> list[Pair]:
        """With the partners that are near it in name, in looks, or by the poses `c2w` [V, 3, 4]."""
        self.read([view])
        others = self._partners[self._partners != view]
        apart = np.linalg.norm(c2w[others, :, 3] - c2w[view, :, 3], axis=-1)
        turned = np.linalg.norm(c2w[others, :, 2] - c2w[view, :, 2], axis=-1)
        by_pose = others[np.argsort(apart / (np.median(apart) + 1e-30) + turned)[:3]]
        read = [other for other in others.tolist() if other in self._features]
        by_looks = sorted(read, key=lambda other: -self._features[other].thumbnail @ self._features[view].thumbnail)
        candidates = dict.fromkeys([*self.beside(view, (-1, 1, -2, 2)), *by_pose.tolist(), *by_looks[:3]])
        return [pair for other in candidates if (pair := self.pair(view, other))]

    def telling_pair(self, view: int, c2w: np.ndarray) -> Pair | None:
        """If there is one, a strong pair across which things move enough to tell poses apart. Else its best."""
        best = None
        for pair in self._ever_further(view):
            best = pair
            if pair.motion > _TELLING_MOTION:
                break
        return best or max(self.pairs_of(view, c2w), key=lambda pair: pair.count, default=None)

    def _ever_further(self, view: int) -> Iterator[Pair]:
        for other in self.beside(view, [2**power for power in range(7)]):
            if (pair := self.pair(view, other)) is None or not pair.is_strong:
                return
            yield pair

    def _matched(self, first: int, second: int) -> Pair | None:
        self.read((first, second))
        features = self._features[first], self._features[second]
        xy = np.stack([each.xy[own] for each, own in zip(features, coherent_matches(*features), strict=True)])
        pixels = np.stack([each.pixel for each in features])
        xy = xy[:, _motions(xy, pixels) > _LEAST_MOTION]
        if (count := xy.shape[1]) < _LEAST_MATCHES:
            return None
        kept = np.resize(evenly_spaced(np.arange(count), _KEPT_MATCHES), _KEPT_MATCHES)
        return Pair((first, second), count, xy[:, kept], pixels)


def _features_of(view: View, detect: Callable[[np.ndarray], Features]) -> Features:
    """In the pixels of the view's lens. None are found in a file that cannot be read: whoever needs it says so."""
    own = np.array(view.lens.size)
    width, height = reduced_sides(own, max(1, own.max() / IMAGE_SIDE)).tolist()
    try:
        image = read_rgba(view.image, (width, height))
        if view.mask:
            image[~read_mask(view.mask, (width, height))] = 0
    except InputError:
        image = np.zeros((height, width, 4), np.uint8)
    return detect(image).enlarged(own / (width, height))
