"""The frame of one colour that letterboxing, undistorting or a round lens leaves around every photograph."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

_LEAST_VIEWS = 3
_FLAT = 14
"""In 8-bit steps: what JPEG leaves on a flat colour beside an edge."""
_LEAST_CONTRAST = 0.6
"""The share of the pixels just inside a frame that differ from it. Just inside a subject's widest outline, few do."""


def find_frame(images: Sequence[np.ndarray]) -> np.ndarray | None:
    """True inside the frame of the RGB `images` of the commonest size, or None if they have none."""
    ((shape, count),) = Counter(image.shape for image in images).most_common(1)
    if count < _LEAST_VIEWS:
        return None
    stack = np.array([image for image in images if image.shape == shape], np.int16)
    colour = np.median(stack[:, [0, 0, -1, -1], [0, -1, 0, -1]], axis=(0, 1))
    edge_middles = stack[:, [0, -1, shape[0] // 2, shape[0] // 2], [shape[1] // 2, shape[1] // 2, 0, -1]]
    for each in colour, *np.median(edge_middles, axis=0):  # undistorting leaves either the corners or the sides
        if (inside := _inside(stack, each)) is not None:
            return inside
    return None


def _inside(stack: np.ndarray, colour: np.ndarray) -> np.ndarray | None:
    edges = np.concatenate([stack[:, 0], stack[:, -1], stack[:, :, 0], stack[:, :, -1]], 1)
    if (np.abs(edges - colour).max((0, 2)) <= _FLAT).mean() < 0.05:
        return None
    differs = np.abs(stack - colour.astype(np.int16)).max(-1) > _FLAT
    always = np.pad(~differs.any(0), 1, constant_values=True).astype(np.uint8)
    parts = cv2.connectedComponents(always, connectivity=4)[1]
    frame = (parts == parts[0, 0])[1:-1, 1:-1]
    near, far = (cv2.dilate(frame.astype(np.uint8), np.ones((side, side), np.uint8)) > 0 for side in (3, 7))
    if near.all() or not (ring := far & ~near).any() or differs[:, ring].mean() < _LEAST_CONTRAST:
        return None
    # A turned vase has the same outline in every view too, but does not fill the picture from side to side.
    spans = max((~frame).any(0).mean(), (~frame).any(1).mean()) > 0.95
    return ~near if spans or frame.mean() < 0.5 else None
