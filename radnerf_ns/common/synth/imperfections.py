"""What a real camera does to a picture: drifting exposure and white balance, vignetting, blur and noise."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

GAMMA = 2.2
_DRIFT_RATE, _FLICKER = 0.2, 0.15
"""Radians a view, and the share that is random. A camera's automatics follow the scene, so neighbours are alike."""


@dataclass(frozen=True)
class Imperfections:
    """The strength of each flaw in one scene's photographs. At 0, the flaw is absent."""

    seed: int = 0
    """With a view's number, it decides all that is random in the view."""
    exposure: float = 0.0
    """Standard deviation between views, in stops."""
    white_balance: float = 0.0
    """Standard deviation of each channel's gain between views, in stops."""
    vignetting: float = 0.0
    """Stops lost in the corners."""
    blur: float = 0.0
    """The blurriest view's Gaussian sigma, in pixels."""
    noise: float = 0.0
    """Standard deviation, in 8-bit steps."""

    def apply(self, image: np.ndarray, view: int) -> np.ndarray:
        """A view's uint8 RGB image [H,W,3], as the camera stores it."""
        rng = np.random.default_rng([self.seed, view])
        height, width = image.shape[:2]
        y, x = (np.arange(side, dtype=np.float32) - (side - 1) / 2 for side in (height, width))
        squared_radius = 4 * (y[:, None] ** 2 + x**2) / (height**2 + width**2)  # 1 in the corners
        phases = np.random.default_rng(self.seed).uniform(0, 2 * np.pi, 4)
        drift = 2**0.5 * np.sin(phases + _DRIFT_RATE * view) + rng.normal(0, _FLICKER, 4)
        stops = self.exposure * drift[0] + self.white_balance * drift[1:]
        # A gain in linear light is its root in gamma-encoded values.
        pixels = image * np.exp2(stops / GAMMA, dtype=np.float32)
        pixels *= np.exp2(-self.vignetting / GAMMA * squared_radius)[..., None]
        if self.blur:
            sigma_x, sigma_y = self.blur * rng.uniform(0.4, 1, 2)  # unequal, as from a shaking hand
            pixels = cv2.GaussianBlur(pixels, (0, 0), sigmaX=sigma_x, sigmaY=sigma_y)
        if self.noise:
            pixels += self.noise * rng.standard_normal(pixels.shape, np.float32)
        return pixels.clip(0, 255).round().astype(np.uint8)


def draw_imperfections(rng: Generator) -> Imperfections:
    """Each flaw is absent from half of the scenes, so that none comes only with another."""
    most = {"exposure": 0.4, "white_balance": 0.08, "vignetting": 0.6, "blur": 0.8, "noise": 3.0}
    strengths = {name: limit * rng.uniform(0.2, 1) * (rng.random() < 0.5) for name, limit in most.items()}
    return Imperfections(int(rng.integers(2**32)), **strengths)
