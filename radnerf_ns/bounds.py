"""Where a capture's scene lies, how finely its photographs resolve it, and what is behind it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

Background = Literal["scene", "blank", "transparent"]

_MIN_POINTS = 50
_BOX_QUANTILES = (0.05, 0.95)
_BOX_SHARE = 0.8
"""Contracted space resolves the surroundings of the box almost as well as its inside, so a tight box wins."""
_CAMERA_SHARES = {False: 1.0, True: 0.15}
"""How far the box must reach towards the cameras, without and with a cut-out subject. Points gather on the subject,
and a box that fits only them squeezes its surroundings until clouds before the cameras explain those better."""
_NEAR_SHARE = 0.5
"""Of the distance to the nearest points: plain surfaces give no points, and may be nearer."""
_BLANK_SHARE = 0.8
BLANK_TOLERANCE = 3
"""In 8-bit steps: the noise that compression leaves on a flat colour."""


@dataclass(frozen=True, kw_only=True)
class Bounds:
    """In the cameras' frame and units."""

    centre: np.ndarray
    radius: float
    """Half the side of the cube that is not contracted."""
    near: float
    distance: float
    """From the cameras to the nearer surfaces, which show the finest detail."""


def bounds_from_points(
    points: np.ndarray, distances: np.ndarray, positions: np.ndarray, *, is_cut_out: bool
) -> Bounds | None:
    """From surface points [N, 3], their distances [N] to a camera, and the cameras' `positions` [V, 3].

    None when the points are too few to trust.
    """
    if len(points) < _MIN_POINTS:
        return None
    low, high = np.quantile(points, _BOX_QUANTILES, axis=0)
    centre = (low + high) / 2
    nearest, nearer = np.quantile(distances, (0.02, 0.25)).tolist()
    to_cameras = np.median(np.abs(positions - centre).max(-1))
    radius = max(_BOX_SHARE * (high - low).max() / 2, _CAMERA_SHARES[is_cut_out] * to_cameras)
    return Bounds(centre=centre, radius=float(radius), near=_NEAR_SHARE * nearest, distance=nearer)


def bounds_from_cameras(positions: np.ndarray, axes: np.ndarray) -> Bounds:
    """From cameras at `positions` [V, 3] that look along unit `axes` [V, 3]: around them and what they aim at."""
    middle = positions.mean(0)
    across = np.eye(3) - axes[:, :, None] * axes[:, None] + 1e-3 * np.eye(3)  # parallel axes meet nowhere
    centre = middle + np.linalg.solve(across.sum(0), np.einsum("vij,vj->i", across, positions - middle))
    radius = float(np.abs(positions - centre).max()) or 1.0
    return Bounds(centre=centre, radius=radius, near=0.05 * radius, distance=radius / 2)


def blank_ground(images: Sequence[np.ndarray]) -> np.ndarray | None:
    """The one colour [3], from 0 to 1, that nearly all borders of RGBA `images` show, as around a cut-out object."""
    border = np.concatenate(
        [edge[::4] for image in images for edge in (image[0], image[-1], image[:, 0], image[:, -1])]
    )
    colour = np.median(border, axis=0)
    is_blank = (np.abs(border - colour).max(-1) <= BLANK_TOLERANCE).mean() >= _BLANK_SHARE
    return colour[:3] / 255 if is_blank and colour[3] == 255 else None
