"""Random materials. A `Palette` does not know what it will cover, so its colours say nothing about class."""

from colorsys import hsv_to_rgb
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth.scene import Material
from radnerf_ns.common.synth.texture import Pattern


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


class Palette:
    """One scene's taste in colour, texture and gloss. Calling it draws a material."""

    def __init__(self, rng: Generator, period: float, plain: float) -> None:
        """`period` is the typical size of a pattern, and `plain` the typical share of nearly plain materials."""
        self.rng = rng
        self.hues = [
            *rng.random(rng.integers(2, 6)),
            *rng.uniform(0.03, 0.33, rng.integers(1, 4)),  # wood, earth, leaves
        ]
        self.saturation = rng.uniform(0.35, 1)
        self.darkest = rng.uniform(0.05, 0.4)
        self.period = period * log_uniform(rng, 0.6, 1.7)
        self.plain = plain * rng.uniform(0.3, 1.7)
        self.glossy = rng.uniform(0.05, 0.35)

    def __call__(self) -> Material:
        rng = self.rng
        gloss = log_uniform(rng, 0.01, 0.15) if rng.random() < self.glossy else 0
        period = self.period * log_uniform(rng, 0.4, 2.5)
        if rng.random() < self.plain:
            colour = self._colour(darkest=0.35, saturation=self.saturation * rng.uniform(0.3, 1))
            return Material(Pattern.MOTTLE, (colour, 0.95 * colour), 2 * period, rng.uniform(0.01, 0.07), gloss)
        pattern = Pattern(int(rng.integers(len(Pattern))))
        first, second = (self._colour(self.darkest, self.saturation) for _ in range(2))
        if rng.random() < 0.4:
            second = first * rng.uniform(0.25, 0.7)
        period *= {Pattern.WOOD: 3, Pattern.PAVING: 1.6, Pattern.PATCHES: 2, Pattern.SPOTS: 1.5}.get(pattern, 1)
        tint = rng.uniform(-0.5, 0.5, 3) * rng.random()
        return Material(pattern, (first, second), period, rng.uniform(0.1, 0.6), gloss, tint)

    def _colour(self, darkest: float, saturation: float) -> np.ndarray:
        rng = self.rng
        hue = self.hues[rng.integers(len(self.hues))] + rng.normal(0, 0.05)
        value = darkest + (0.92 - darkest) * rng.random() ** 0.7
        return np.power(hsv_to_rgb(hue % 1, saturation * rng.random(), value), 2.2)


def varied_palette(rng: Generator, period: float) -> Palette:
    """A palette from a wider range: from nearly all plain to none, with patterns from fine to broad."""
    return Palette(rng, period * log_uniform(rng, 0.4, 2.5), plain=log_uniform(rng, 0.08, 0.7))


class Foliage(Palette):
    """Shades of one hue, mostly a green, so that one leaf looks much like the next. A few materials stand out."""

    def __init__(self, rng: Generator, period: float) -> None:
        super().__init__(rng, period, plain=0.3)
        self.hue = rng.uniform(0.17, 0.38) if rng.random() < 0.75 else rng.random()

    def __call__(self) -> Material:
        rng = self.rng
        hue = rng.normal(self.hue, 0.03) if rng.random() < 0.85 else rng.random()
        colour = np.power(hsv_to_rgb(hue % 1, rng.uniform(0.35, 0.9), rng.uniform(0.3, 0.85)), 2.2)
        return replace(super().__call__(), colours=(colour, colour * rng.uniform(0.4, 1)))
