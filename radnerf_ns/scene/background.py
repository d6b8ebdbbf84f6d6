"""What is behind a capture's subject."""

from collections.abc import Sequence

import numpy as np

from radnerf_ns.field.config import Background

_BLANK_SHARE = 0.8
BLANK_TOLERANCE = 3
"""In 8-bit steps: the noise that compression leaves on a flat colour."""


def find_background(images: Sequence[np.ndarray], *, is_transparent: bool) -> tuple[Background, np.ndarray | None]:
    """Of RGBA `images`, and a blank one's colour."""
    if is_transparent:
        return "transparent", None
    colour = _blank_colour(images)
    return "scene" if colour is None else "blank", colour


def _blank_colour(images: Sequence[np.ndarray]) -> np.ndarray | None:
    """The one colour [3], from 0 to 1, that nearly all borders show, as around a cut-out object."""
    border = np.concatenate(
        [edge[::4] for image in images for edge in (image[0], image[-1], image[:, 0], image[:, -1])]
    )
    colour = np.median(border, axis=0)
    is_blank = (np.abs(border - colour).max(-1) <= BLANK_TOLERANCE).mean() >= _BLANK_SHARE
    return colour[:3] / 255 if is_blank and colour[3] == 255 else None
