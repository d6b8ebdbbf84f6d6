"""What is behind a capture's subject."""

from collections.abc import Sequence

import numpy as np

_BLANK_SHARE = 0.8
BLANK_TOLERANCE = 3
"""In 8-bit steps: the noise that compression leaves on a flat colour."""


def blank_colour(images: Sequence[np.ndarray], masks: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """The one colour [3], from 0 to 1, that nearly all borders of RGBA `images` show, as around a cut-out object."""
    edges = []
    for image, mask in zip(images, masks, strict=True):
        if mask is not None and mask.any():  # the border inside any frame
            rows, columns = (np.flatnonzero(mask.any(axis)) for axis in (1, 0))
            image = image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        edges += [edge[::4] for edge in (image[0], image[-1], image[:, 0], image[:, -1])]
    border = np.concatenate(edges)
    colour = np.median(border, axis=0)
    is_blank = (np.abs(border - colour).max(-1) <= BLANK_TOLERANCE).mean() >= _BLANK_SHARE
    return colour[:3] / 255 if is_blank and colour[3] == 255 else None
