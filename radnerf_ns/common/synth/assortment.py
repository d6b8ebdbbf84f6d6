"""Things of any wanted height, drawn at random from a family."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth import plants, structures
from radnerf_ns.common.synth.materials import Palette
from radnerf_ns.common.synth.structures import SizedMaker

LEAFY: tuple[SizedMaker, ...] = (plants.fern, plants.bush, plants.tree, plants.grass)
WIRY: tuple[SizedMaker, ...] = (structures.lattice, structures.truss, structures.tangle)
BULKY: tuple[SizedMaker, ...] = (structures.bricks, structures.sculpture)


def one_of(family: Sequence[SizedMaker], rng: Generator, paint: Palette, height: float) -> np.ndarray:
    return np.hstack(list(family[int(rng.integers(len(family)))](rng, paint, height)))
