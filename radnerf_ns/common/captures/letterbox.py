"""The margin of one colour that letterboxing, undistorting or a round lens leaves around every photograph."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

_LEAST_VIEWS = 3
_FLAT, _RINGING = 3, 14
"""In 8-bit steps: the usual noise on a flat colour, and the most that JPEG leaves beside an edge."""
_LEAST_CONTRAST = 0.6
"""The share of the pixels just inside a margin that differ from it. Just inside a subject's widest outline, few do."""


def find_letterbox(images: Sequence[np.ndarray]) -> np.ndarray | None:
    """True inside the margin of the RGB `images` of the commonest size, or None if they have none."""
    ((shape, count),) = Counter(image.shape for image in images).most_common(1)
    if count < _LEAST_VIEWS:
        return None
    stack = np.array([image for image in images if image.shape == shape], np.int16)
    corners = np.median(stack[:, [0, 0, -1, -1], [0, -1, 0, -1]], axis=(0, 1)).astype(np.int16)
    # Lenses leave only black. A straight margin may have any colour.
    for colour, has_shape in (np.zeros(3, np.int16), is_picture_shaped), (corners, _is_rectangle):
        if (inside := _inside(stack, colour)) is not None and has_shape(inside):
            return _eroded(inside, 1)
    return None


def is_picture_shaped(inside: np.ndarray) -> bool:
    """Whether a region [h, w] is a rectangle, or is centred and reaches from one side to the other."""
    outside, turned = ~inside, ~inside[::-1, ::-1]
    is_centred = (outside & turned).sum() > 0.4 * outside.sum() and (outside ^ turned).sum() < 0.1 * inside.sum()
    return _is_rectangle(inside) or bool(is_centred and max(inside.any(0).mean(), inside.any(1).mean()) > 0.9)


def _is_rectangle(inside: np.ndarray) -> bool:
    return bool(inside.sum() > 0.985 * inside.any(0).sum() * inside.any(1).sum())


def _inside(stack: np.ndarray, colour: np.ndarray) -> np.ndarray | None:
    """All but what has this colour in every image and reaches the border."""
    edges = np.concatenate([stack[:, 0], stack[:, -1], stack[:, :, 0], stack[:, :, -1]], 1)
    if (np.abs(edges - colour).max((0, 2)) <= _RINGING).mean() < 0.05:
        return None
    distances = np.abs(stack - colour).max(-1)
    always = np.pad(distances.max(0) <= _RINGING, 1, constant_values=True).astype(np.uint8)
    parts = cv2.connectedComponents(always, connectivity=4)[1]
    inside = (parts != parts[0, 0])[1:-1, 1:-1]
    ring = _eroded(inside, 1) & ~_eroded(inside, 3)
    if not ring.any() or np.median(distances[:, ~inside]) > _FLAT:
        return None
    return inside if (distances[:, ring] > _RINGING).mean() >= _LEAST_CONTRAST else None


def _eroded(region: np.ndarray, pixels: int) -> np.ndarray:
    return cv2.erode(region.astype(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)) > 0
