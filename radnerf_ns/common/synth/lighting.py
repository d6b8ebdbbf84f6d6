"""Random light, strong enough that every scene is well exposed."""

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth.scene import Light, Vector, direction


def daylight(rng: Generator) -> Light:
    """Anything from full sun to an overcast sky."""
    elevation, clear, white = rng.uniform(0.45, 1.35), rng.random() ** 0.6, _white(rng)
    sun = direction(rng.uniform(0, 2 * np.pi), elevation)
    sky = white * (1.15 - 0.55 * clear)
    return Light(sun, clear * white * (1.45, 1.35, 1.15), sky * (0.9, 1, 1.12), sky * rng.uniform(0.5, 0.8))


def lamplight(rng: Generator, lamps: list[Vector]) -> Light:
    """Lamps at the given places. Ambient light stands in for the bounces between walls."""
    direct, white = rng.uniform(0.4, 0.85), _white(rng)
    above, below = (white * (1.05 - 0.75 * direct) * rng.uniform(0.8, 1.2) for _ in range(2))
    colours = [(place, 1.9 * direct * white * _white(rng)) for place in lamps]
    return Light(None, skylight=above, groundlight=below, lamps=colours)


def _white(rng: Generator) -> np.ndarray:
    """A warm or cool white, a little brighter or darker than 1."""
    return np.exp(rng.uniform(-0.15, 0.15) * np.array([1, 0, -1]) + rng.uniform(-0.15, 0.15))
