"""What a procedural scene is made of. Lengths are metres, z is up, and colours are linear RGB."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from radnerf_ns.common.synth.texture import Pattern

Vector = Sequence[float] | np.ndarray
Shape = tuple[float, float, float] | None
"""A box, or a solid of revolution's radii at its bottom, middle and top; its squared radius is a parabola in z."""

SPHERE: Shape = (0, 1, 0)
DOME: Shape = (1, 0.75**0.5, 0)
CYLINDER: Shape = (1, 1, 1)
CONE: Shape = (1, 0.5, 0)
BOX: Shape = None

SOLID = np.dtype(
    [
        ("centre", "f4", 3),
        ("axes", "f4", (3, 3)),  # rows are the solid's own x, y and z
        ("half_size", "f4", 3),
        ("bound", "f4"),  # radius of a sphere that holds it
        ("is_box", "?"),
        ("parabola", "f4", 3),  # a, b, c in r^2 = a z^2 + b z + c, for z in [-1, 1]
        ("pattern", "i4"),
        ("colours", "f4", (2, 3)),
        ("period", "f4"),
        ("grain", "f4"),
        ("gloss", "f4"),
    ],
    align=True,
)


@dataclass(frozen=True)
class Material:
    """A pattern that runs through a solid."""

    pattern: Pattern
    colours: tuple[Vector, Vector]
    """The two colours that the pattern mixes."""
    period: float
    """Size of the pattern's features."""
    grain: float = 0.3
    """Strength of the finer noise over the pattern."""
    gloss: float = 0.0
    """Share of light that is mirrored, seen head-on."""


@dataclass(frozen=True)
class Scene:
    """Solids under a sun and a sky, and the cameras that photograph them."""

    solids: np.ndarray
    """Records [S] made by `solid`."""
    sun: np.ndarray
    """Unit vector [3] towards the sun."""
    c2w: np.ndarray
    """OpenGL camera-to-world matrices [V,4,4]."""
    field_of_view: float
    """Radians across the image's longer side."""


def solid(shape: Shape, centre: Vector, half_size: Vector, material: Material, yaw: float = 0) -> np.ndarray:
    """One `SOLID` record: a box or a solid of revolution, turned by `yaw` about z."""
    axes = [[np.cos(yaw), np.sin(yaw), 0], [-np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]]
    bottom, middle, top = np.square(shape or (2**0.5,) * 3)  # a box fits in the cylinder through its corners
    parabola = [(top + bottom) / 2 - middle, (top - bottom) / 2, middle]
    z = np.linspace(-1, 1, 33)
    bound = 1.01 * np.sqrt(np.polyval(parabola, z) * max(half_size[:2]) ** 2 + (z * half_size[2]) ** 2).max()
    look = material.pattern, material.colours, material.period, material.grain, material.gloss
    return np.array((centre, axes, half_size, bound, shape is BOX, parabola, *look), SOLID)


def look_at(eye: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The OpenGL camera-to-world matrix [4,4] of an upright camera."""
    back = eye - target
    right = np.cross([0, 0, 1], back)
    c2w = np.eye(4)
    c2w[:3] = np.stack([axis / np.linalg.norm(axis) for axis in (right, np.cross(back, right), back)] + [eye], -1)
    return c2w
