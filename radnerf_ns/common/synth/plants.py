"""Plants made of thin stems and single leaves. Each stands at the origin."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth.labels import Label
from radnerf_ns.common.synth.materials import Palette, log_uniform
from radnerf_ns.common.synth.scene import SPHERE, Material, axes_along, polar, rods, solid, unit, upright

UP = np.array([0, 0, 1])


def fern(rng: Generator, paint: Palette, height: float) -> Iterator[np.ndarray]:
    """Arching fronds with two rows of leaflets, on a trunk."""
    stem, greens = paint(), (paint(), paint())
    crown, pairs, slender = height * rng.uniform(0.15, 0.6), rng.integers(9, 17), rng.uniform(0.12, 0.25)
    yield upright((1, 0.75, 0.7), 0.07 * height, 0, crown, np.zeros(3), 1, stem, Label.PLANT)
    t = np.linspace(0, 1, pairs + 1)[:, None]
    for number in range(rng.integers(7, 14)):
        out, length = polar(1, 2.4 * number + rng.normal(0, 0.3), 0), height * rng.uniform(0.45, 0.7)
        spine = crown * UP + length * (rng.uniform(0.4, 1) * t * out + rng.uniform(0.8, 1.7) * (t - 0.7 * t**2) * UP)
        yield rods(spine[:-1], spine[1:], 0.004 * height, stem, Label.PLANT)
        ahead, across = unit(np.diff(spine, axis=0)), np.cross(out, UP)
        for side in -1, 1:
            leaflets = 0.24 * length * np.sin(0.5 + 2.4 * t[1:]) * (side * across + rng.normal(0.4 * ahead, 0.12))
            yield _leaves(spine[1:], leaflets, np.cross(ahead, across), slender, greens[number % 2])


def bush(rng: Generator, paint: Palette, height: float) -> Iterator[np.ndarray]:
    """Bent stems from a pot, with leaves at any angle and often a flower at each tip."""
    stem, greens, petal = paint(), (paint(), paint()), paint()
    leaf, slender, spread = height**0.5 * log_uniform(rng, 0.08, 0.24), rng.uniform(0.2, 0.7), rng.uniform(0.12, 0.3)
    flowering, count = rng.random() < 0.5, rng.integers(6, 20)
    yield upright((0.7, 0.88, 1), 0.14, 0, 0.22, np.zeros(3), min(height, 1.3), paint(), Label.PLANT)
    t = np.linspace(0, 1, 5)[:, None]
    for number in range(rng.integers(6, 14)):
        lean, rise = spread * rng.uniform(-1.5, 1.5, 3) * (1, 1, 0), rng.uniform(0.55, 1) * UP
        along = rng.uniform(0.3, 1, (count, 1))
        spine, joints = (height * (lean * s**2 + rise * s) for s in (t, along))
        yield rods(spine[:-1], spine[1:], 0.005 * height, stem, Label.PLANT)
        blades = leaf * rng.uniform(0.6, 1.2, (count, 1)) * unit(rng.normal(size=(count, 3)))
        yield _leaves(joints, blades, rng.normal(0.7 * UP, 1, (count, 3)), slender, greens[number % 2])
        if flowering:
            x, y, face = axes_along(rng.normal(UP, 0.7), rng.normal(size=3))
            angles = np.linspace(0, 2 * np.pi, rng.integers(5, 10), endpoint=False)[:, None]
            petals = 0.07 * height**0.5 * (np.cos(angles) * x + np.sin(angles) * y + 0.3 * face)
            yield _leaves(spine[-1], petals, face, 0.5, petal)


def tree(rng: Generator, paint: Palette, height: float) -> Iterator[np.ndarray]:
    """Branches that fork down to twigs, bare or in leaf."""
    bark, forks, splay = paint(), rng.integers(2, 4), rng.uniform(0.3, 0.7)
    starts, ends = np.zeros((1, 3)), 0.3 * height * unit(rng.normal(UP, 0.1, (1, 3)))
    radius = height * rng.uniform(0.008, 0.02)
    yield rods(starts, ends, radius, bark, Label.PLANT)
    for level in range(1, 7 if forks == 2 else 5):
        headings = unit(ends - starts).repeat(forks, 0)
        lengths = 0.3 * height * 0.76**level * rng.uniform(0.6, 1.3, (len(headings), 1))
        starts = ends.repeat(forks, 0)
        ends = starts + lengths * unit(rng.normal(headings + 0.15 * UP, splay))
        yield rods(starts, ends, radius * 0.7**level, bark, Label.PLANT)
    leaf, slender = height * log_uniform(rng, 0.04, 0.11), rng.uniform(0.15, 0.8)
    for _ in range(rng.integers(4)):
        joints = starts + rng.uniform(0.2, 1, (len(ends), 1)) * (ends - starts)
        blades = leaf * unit(rng.normal(size=ends.shape))
        yield _leaves(joints, blades, rng.normal(0.7 * UP, 1, ends.shape), slender, paint())


def grass(rng: Generator, paint: Palette, height: float) -> Iterator[np.ndarray]:
    """A tuft of long blades, each of which bends over near its tip."""
    count, slender, green = rng.integers(20, 50), log_uniform(rng, 0.015, 0.09), paint()
    roots = height * rng.normal(0, 0.08, (count, 3)) * (1, 1, 0)
    stalks = height * rng.uniform(0.4, 0.8, (count, 1)) * unit(rng.normal(UP, rng.uniform(0.1, 0.4), (count, 3)))
    faces = rng.normal(size=(count, 3))
    yield _leaves(roots, stalks, faces, slender, green)
    yield _leaves(roots + 0.8 * stalks, stalks * (1.1, 1.1, 0.4), faces, slender, green)


def plant(rng: Generator, paint: Palette, height: float | None = None) -> Iterator[np.ndarray]:
    return (fern if rng.random() < 0.35 else bush)(rng, paint, height or rng.uniform(0.6, 1.5))


def _leaves(
    joints: np.ndarray, blades: np.ndarray, faces: np.ndarray, slender: float, material: Material
) -> np.ndarray:
    """Flat ellipsoids that reach from `joints` to `joints + blades` [N,3], turned towards `faces`."""
    sizes = np.linalg.norm(blades, axis=-1, keepdims=True) / 2 * (0.04, slender, 1)
    return solid(SPHERE, joints + blades / 2, sizes, material, Label.PLANT, axes=axes_along(blades, faces))
