"""Which pictures to match: a fixed number for each, so that the work grows only as their count does."""

from collections.abc import Callable

import cv2
import numpy as np

_IN_ORDER = 1, 2, 3, 5
_ALIKE = 6
_WORDS, _SAMPLES = 32, 20_000


def pairs_to_match(descriptors: Callable[[int], np.ndarray], count: int) -> list[tuple[int, int]]:
    """Neighbours in order, and the pictures that look most alike, which close loops and join unordered sets."""
    looks = _vlad(descriptors, count)
    pairs = {(first, first + gap) for gap in _IN_ORDER for first in range(count - gap)}
    for view, likeness in enumerate(looks @ looks.T):
        others = [other for other in np.argsort(-likeness).tolist() if abs(other - view) not in (0, *_IN_ORDER)]
        pairs |= {(min(view, other), max(view, other)) for other in others[:_ALIKE]}
    return sorted(pairs)


def _vlad(descriptors: Callable[[int], np.ndarray], count: int) -> np.ndarray:
    """A unit vector for each picture (Jégou et al. 2010), with a vocabulary from the pictures themselves."""
    each = map(descriptors, range(count))
    sample = np.concatenate([own[:: len(own) * count // _SAMPLES + 1] for own in each]).astype(np.float32)
    if len(sample) < _WORDS:
        return np.zeros((count, 1))
    cv2.setRNGSeed(0)
    words = cv2.kmeans(sample, _WORDS, np.empty(0), (cv2.TERM_CRITERIA_MAX_ITER, 10, 0), 1, cv2.KMEANS_PP_CENTERS)[2]

    def look(own: np.ndarray) -> np.ndarray:
        nearest = np.eye(_WORDS, dtype=np.float32)[(own @ words.T - np.square(words).sum(1) / 2).argmax(1)]
        return _unit(nearest.T @ own - nearest.sum(0)[:, None] * words).ravel()

    looks = np.stack([look(descriptors(view).astype(np.float32)) for view in range(count)])
    return _unit(looks - looks.mean(0))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-9)
