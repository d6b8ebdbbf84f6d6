"""Where a capture's scene lies."""

from dataclasses import dataclass

import numpy as np

from radnerf_ns.common.captures.triangulation import is_foreground

_MIN_POINTS = 50
_BOX_QUANTILES = (0.05, 0.95)
_BOX_SHARE = 0.8
"""Contracted space resolves the surroundings of the box almost as well as its inside, so a tight box wins."""
_CAMERA_SHARES = {False: 1.0, True: 0.15}
"""How far the box must reach towards the cameras, without and with a cut-out subject. Points gather on the subject,
and a box that fits only them squeezes its surroundings until clouds before the cameras explain those better."""
_HORIZON, _LEAST_HORIZON, _ROOM_FOR_HORIZON = 4, 0.05, 1.3
"""With this share of the points so many times further than the cameras moved, the box holds the cameras with room to
spare. The shell that the horizon is contracted into grows with the box."""
_NEAR_SHARE = 0.5
"""Of the distance to the nearest points: plain surfaces give no points, and may be nearer."""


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
    # Contracted space resolves a skyline as finely as the photographs do. A box round it leaves the rest a few cells.
    is_near = is_foreground(distances)
    has_horizon = (~is_near & (distances > _HORIZON * np.ptp(positions, axis=0).max())).mean() > _LEAST_HORIZON
    points, distances = points[is_near], distances[is_near]
    low, high = np.quantile(points, _BOX_QUANTILES, axis=0)
    centre = (low + high) / 2
    nearest, nearer = np.quantile(distances, (0.02, 0.25)).tolist()
    middle, most = np.quantile(np.abs(positions - centre).max(-1), (0.5, 0.9))
    to_cameras = _ROOM_FOR_HORIZON * most if has_horizon else max(middle, 0.65 * most)  # a path has far ends
    radius = max(_BOX_SHARE * (high - low).max() / 2, _CAMERA_SHARES[is_cut_out] * to_cameras)
    return Bounds(centre=centre, radius=float(radius), near=_NEAR_SHARE * nearest, distance=nearer)


def bounds_from_cameras(positions: np.ndarray, axes: np.ndarray) -> Bounds:
    """From cameras at `positions` [V, 3] that look along unit `axes` [V, 3]: around them and what they aim at."""
    middle = positions.mean(0)
    across = np.eye(3) - axes[:, :, None] * axes[:, None] + 1e-3 * np.eye(3)  # parallel axes meet nowhere
    centre = middle + np.linalg.solve(across.sum(0), np.einsum("vij,vj->i", across, positions - middle))
    radius = float(np.abs(positions - centre).max()) or 1.0
    return Bounds(centre=centre, radius=radius, near=0.05 * radius, distance=radius / 2)
