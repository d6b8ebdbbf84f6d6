"""Cameras spread over part of a sphere, all facing its centre: from one side in a narrow patch, or from all round."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth.scene import direction, look_at

# Steps in azimuth, elevation and distance. Every prefix of this sequence (Roberts' R2, and the golden ratio) is even.
STEPS = np.array([0.7548776662, 0.5698402910, 0.6180339887])


@dataclass(frozen=True)
class Dome:
    """Where cameras may stand. More views fill it more densely, and leave the first ones where they are."""

    target: np.ndarray
    """The point [3] that they face."""
    radius: float
    """Their typical distance from it."""
    arc: float
    """Radians of azimuth, centred on +x."""
    elevations: tuple[float, float]
    """The least and the greatest, in radians."""
    depth: float
    """How far their distances stray, as a share of the radius."""

    def eyes(self, count: int = 256) -> np.ndarray:
        """The first places [count,3]. The default is enough to stand for the whole dome."""
        low, high = np.sin(self.elevations)  # equal steps in height cover equal areas
        along, up, out = ((0.5 + np.arange(count)[:, None] * STEPS) % 1).T
        directions = np.array(list(map(direction, self.arc * (along - 0.5), np.arcsin(low + up * (high - low)))))
        return self.target + self.radius * (1 + self.depth * (2 * out[:, None] - 1)) * directions

    def cameras(self, rng: Generator, views: int, shake: float) -> np.ndarray:
        """Cameras [V,4,4] whose aim and roll are off by about `shake` radians."""
        return np.stack(
            [
                look_at(eye, rng.normal(self.target, shake * self.radius), roll=rng.normal(0, shake))
                for eye in self.eyes(views)
            ]
        )
