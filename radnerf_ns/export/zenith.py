"""Which way is up in a capture, whose own frame may or may not know."""

import numpy as np

from radnerf_ns.common.captures.poses import level_up

_MAP_OFFSET = 20
"""Cameras so many times further from the origin than from each other are in map coordinates."""
_NADIR_COSINE, _AXIS_COSINE = 0.9, np.cos(np.radians(20))
_ROLL = np.radians(2)


def zenith(c2w: np.ndarray) -> np.ndarray:
    """[3], for cameras [V, 3, 4] in the capture's frame."""
    positions, rights = c2w[..., 3], c2w[..., 0]
    is_on_map = np.abs(positions[:, :2]).max() > _MAP_OFFSET * np.ptp(positions, axis=0).max()
    if is_on_map and c2w[:, 2, 2].mean() > _NADIR_COSINE:  # a drone that never turns would seem to face a wall
        return np.eye(3)[2]
    up = level_up(c2w)
    axis = np.sign(up) * np.eye(3)[np.abs(up).argmax()]
    # Cameras that face one way do not tell their tilt, so an axis that keeps them as level is taken at its word.
    more_roll = np.square(rights @ axis).mean() - np.square(rights @ up).mean()
    return axis if up @ axis > _AXIS_COSINE and more_roll < _ROLL**2 else up
