"""The mix for pretraining: six kinds in turn, over a wider range of baselines and cameras than the default mix."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth import forward, objects, rooms, skyline, studio, thicket
from radnerf_ns.common.synth.imperfections import draw_imperfections
from radnerf_ns.common.synth.scene import World

STREAM = 1  # of random numbers, so that the mix shares no scene with any other set, such as a benchmark's


def _widened(build: Callable[[Generator, int, float], World], rng: Generator, views: int) -> World:
    """A scene of the default mix, often with its cameras further apart, and often imperfect."""
    baseline = rng.uniform(1.5, 2.5) if rng.random() < 0.5 else 1
    imperfections = draw_imperfections(rng) if rng.random() < 0.7 else None
    return replace(build(rng, views, baseline), imperfections=imperfections)


TURN: tuple[Callable[[Generator, int], World], ...] = (
    partial(_widened, objects.build),
    partial(_widened, forward.build),
    partial(_widened, rooms.build),
    studio.build,
    skyline.build,
    thicket.build,
)


def build(seed: int, index: int, views: int) -> World:
    return TURN[index % len(TURN)](np.random.default_rng([seed, index, STREAM]), views)
