"""Corners in a photograph, and their matches in another. Nothing here knows the cameras."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

IMAGE_SIDE = 360
"""Features are found in a copy with at most this many pixels on its longer side."""
_PATCH_SIDE = 21
_ORB_BYTES = 32
_STRONGEST, _CANDIDATES = 700, 3000
_CELL, _PER_CELL = 30, 6
_RATIO = 0.9
"""Lowe's test: of the best match's distance to the second best's."""
_NEIGHBOURS, _LEAST_SHARED = 6, 3


@dataclass(frozen=True)
class Features:
    xy: np.ndarray
    """[M, 2] in the photograph's pixels: x right, y down, centres at +0.5."""
    descriptors: np.ndarray
    """uint8: ORB's bits [M, 32], or SIFT's histograms [M, 128]."""
    pixel: np.ndarray
    """[2], the width and height in the photograph of a pixel of the copy."""
    thumbnail: np.ndarray
    """Of unit length. Photographs that look alike have a high dot product."""

    def enlarged(self, factors: np.ndarray) -> "Features":
        """For the photograph at so many times [2] the width and height."""
        return replace(self, xy=self.xy * factors, pixel=self.pixel * factors)


def evenly_spaced(items: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of them."""
    return items[np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]


def strongest_features(image: np.ndarray) -> Features:
    """Of an RGB or RGBA image, wherever they are in it."""
    copy = _Copy(image, enlargement=1)
    return copy.features(*_orb(_STRONGEST).detectAndCompute(copy.grey, copy.usable))


def spread_features(image: np.ndarray) -> Features:
    """The strongest few in each part of the image, so that a plain foreground counts as much as a skyline."""
    copy, orb = _Copy(image, enlargement=2), _orb(_CANDIDATES)
    keypoints = sorted(orb.detect(copy.grey, copy.usable), key=lambda keypoint: -keypoint.response)
    xy = _positions(keypoints).astype(int)
    distinct = np.sort(np.unique(xy // 4 @ [1, IMAGE_SIDE], return_index=True)[1])  # both levels find most corners
    cells = xy[distinct] // _CELL @ [1, IMAGE_SIDE]
    order = cells.argsort(kind="stable")
    is_kept = np.arange(len(order)) - cells[order].searchsorted(cells[order]) < _PER_CELL
    return copy.features(*orb.compute(copy.grey, [keypoints[index] for index in distinct[order[is_kept]]]))


def robust_features(image: np.ndarray) -> Features:
    """SIFT's, which take several times as long to find, and match between views that are further apart."""
    copy = _Copy(image, enlargement=2)
    sift = cv2.SIFT.create(_STRONGEST, 3, contrastThreshold=0.01, edgeThreshold=10, sigma=1.6, descriptorType=cv2.CV_8U)
    return copy.features(*sift.detectAndCompute(copy.grey, copy.usable))


class _Copy:
    """A photograph in grey, at the size that features are found at."""

    def __init__(self, image: np.ndarray, *, enlargement: float) -> None:
        self._stride = max(1, max(image.shape) // (2 * IMAGE_SIDE))  # bounds the cost of large images
        strided = image[:: self._stride, :: self._stride]
        own = np.array(strided.shape[1::-1])
        size = np.ceil(own * min(enlargement, IMAGE_SIDE / own.max())).astype(int)
        self._scale = own / size
        small = cv2.resize(
            strided, size.tolist(), interpolation=cv2.INTER_CUBIC if size[0] > own[0] else cv2.INTER_AREA
        )
        alpha = small[..., 3] if small.shape[-1] == 4 else np.full(small.shape[:2], 255, np.uint8)
        self.grey = cv2.multiply(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), alpha, scale=1 / 255)
        # Corners on a silhouette belong to no one surface point.
        self.usable = cv2.erode((alpha > 127).astype(np.uint8) * 255, np.ones((3, 3), np.uint8))

    def features(self, keypoints: Sequence[cv2.KeyPoint], descriptors: np.ndarray) -> Features:
        thumbnail = cv2.resize(self.grey, (12, 12), interpolation=cv2.INTER_AREA).ravel().astype(np.float32)
        thumbnail -= thumbnail.mean()
        return Features(
            xy=((_positions(keypoints) + 0.5) * self._scale - 0.5) * self._stride + 0.5,
            descriptors=descriptors if keypoints else np.empty((0, _ORB_BYTES), np.uint8),
            pixel=self._scale * self._stride,
            thumbnail=thumbnail / (np.linalg.norm(thumbnail) + 1e-6),  # a flat image has no direction
        )


def _orb(count: int) -> cv2.ORB:
    return cv2.ORB.create(count, nlevels=2, edgeThreshold=_PATCH_SIDE // 2, patchSize=_PATCH_SIDE, fastThreshold=7)


def _positions(keypoints: Sequence[cv2.KeyPoint]) -> np.ndarray:
    return np.array(cv2.KeyPoint.convert(keypoints), np.float32).reshape(-1, 2)


def mutual_matches(first: Features, second: Features, *, ratio: float = np.inf) -> np.ndarray:
    """Indices [2, N] of the features that are each other's best match, and by this `ratio` better than the next."""
    if min(len(first.xy), len(second.xy)) < 2:
        return np.empty((2, 0), int)
    distances = 1 - _unit_vectors(first.descriptors) @ _unit_vectors(second.descriptors).T
    own, best = np.arange(len(distances)), distances.argmin(1)
    least = distances[own, best]
    is_mutual = distances.argmin(0)[best] == own
    distances[own, best] = np.inf
    return np.stack([own, best])[:, is_mutual & (least / ratio <= distances.min(1))]


def _unit_vectors(descriptors: np.ndarray) -> np.ndarray:
    """Their squared distances are in proportion to Hamming's between bits, and to Hellinger's between histograms."""
    if descriptors.shape[1] == _ORB_BYTES:
        return (np.unpackbits(descriptors, axis=1) - np.float32(0.5)) / 8
    return np.sqrt(descriptors / descriptors.sum(1, np.float32, keepdims=True).clip(1))


def coherent_matches(first: Features, second: Features) -> np.ndarray:
    """Clear matches whose neighbours in one photograph are their neighbours in the other too."""
    matches = mutual_matches(first, second, ratio=_RATIO)
    if matches.shape[1] < 3 * _NEIGHBOURS:
        return matches[:, :0]
    here, there = (_nearest(features.xy[own]) for features, own in zip((first, second), matches, strict=True))
    return matches[:, (here[:, :, None] == there[:, None]).sum((1, 2)) > _LEAST_SHARED]


def _nearest(xy: np.ndarray) -> np.ndarray:
    """Each point and its neighbours."""
    points = (xy @ [1, 1j]).astype(np.complex64)
    return np.abs(points[:, None] - points).argpartition(_NEIGHBOURS, axis=1)[:, : _NEIGHBOURS + 1]
