"""What a procedural scene is made of. Lengths are metres, z is up, and colours are linear RGB."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from radnerf_ns.common.synth.imperfections import Imperfections
from radnerf_ns.common.synth.labels import Label
from radnerf_ns.common.synth.texture import Pattern

Vector = Sequence[float] | np.ndarray
Shape = tuple[float, float, float] | None
"""A box, or a solid of revolution's radii at its bottom, middle and top; its squared radius is a parabola in z."""

SPHERE: Shape = (0, 1, 0)
DOME: Shape = (1, 0.75**0.5, 0)
CYLINDER: Shape = (1, 1, 1)
CONE: Shape = (1, 0.5, 0)
BOX: Shape = None
UNTURNED = np.eye(3)
_Z = np.linspace(-1, 1, 33)  # heights at which a solid's bound is sought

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
        ("tint", "f4", 3),
        ("label", "u1"),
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
    tint: Vector = (0, 0, 0)
    """How far broad stains raise and lower each channel."""


@dataclass(frozen=True)
class Light:
    """What lights a scene. The default colours are a clear day's."""

    sun: np.ndarray | None
    """Unit vector [3] towards the sun; None indoors."""
    sunlight: Vector = (1.45, 1.3, 1.05)
    """What a surface that faces the sun receives."""
    skylight: Vector = (0.36, 0.43, 0.56)
    """Ambient light from above."""
    groundlight: Vector = (0.27, 0.25, 0.19)
    """Ambient light from below."""
    lamps: Sequence[tuple[Vector, Vector]] = ()
    """The place and colour of each point light."""


@dataclass(frozen=True)
class Backdrop:
    """What a camera sees in place of the sky, which still lights the scene and shows in reflections."""

    colour: Vector | None
    """A flat colour; None for transparency."""


@dataclass(frozen=True)
class World:
    """Solids, their light, and the cameras that photograph them."""

    solids: np.ndarray
    """Records [S] made by `solid`."""
    light: Light
    """The same in every view."""
    c2w: np.ndarray
    """OpenGL camera-to-world matrices [V,4,4]."""
    field_of_view: float
    """Radians across the image's longer side."""
    backdrop: Backdrop | None = None
    imperfections: Imperfections | None = None
    """Not for a transparent backdrop."""


def solid(
    shape: Shape, centre: Vector, half_size: Vector, material: Material, label: Label, axes: np.ndarray = UNTURNED
) -> np.ndarray:
    """`SOLID` records [...] of boxes or solids of revolution, one for each `centre` [...,3]."""
    bottom, middle, top = np.square(shape or (2**0.5,) * 3)  # a box fits in the cylinder through its corners
    a, b, c = parabola = (top + bottom) / 2 - middle, (top - bottom) / 2, middle
    size = np.asarray(half_size)
    squared = ((a * _Z + b) * _Z + c) * size[..., :2].max(-1, keepdims=True) ** 2 + (_Z * size[..., 2:]) ** 2
    place = {"centre": centre, "axes": axes, "half_size": size, "bound": 1.01 * np.sqrt(squared.max(-1))}
    fields = {**place, "is_box": shape is BOX, "parabola": parabola, "label": label, **vars(material)}
    records = np.zeros(np.shape(centre)[:-1], SOLID)
    for name, value in fields.items():
        records[name] = value
    return records


def block(low: Vector, high: Vector, material: Material, label: Label) -> np.ndarray:
    """The box between two corners."""
    return solid(BOX, np.add(low, high) / 2, np.subtract(high, low) / 2, material, label)


def upright(
    shape: Shape,
    radius: float,
    bottom: float,
    top: float,
    foot: np.ndarray,
    size: float,
    material: Material,
    label: Label,
    yaw: float = 0,
) -> np.ndarray:
    """A solid above `foot`, whose measures are in units of `size`."""
    centre = foot + size * np.array([0, 0, (top + bottom) / 2])
    return solid(shape, centre, size * np.array([radius, radius, (top - bottom) / 2]), material, label, turned(yaw))


def rods(starts: np.ndarray, ends: np.ndarray, radius: float, material: Material, label: Label) -> np.ndarray:
    """Cylinders [N] between points [N,3]."""
    sizes = np.linalg.norm(ends - starts, axis=-1, keepdims=True) * (0, 0, 0.5) + (radius, radius, 0)
    skew = np.array([0.37, 0.81, 0.45])  # no rod is parallel to it
    return solid(CYLINDER, (starts + ends) / 2, sizes, material, label, axes_along(ends - starts, skew))


def moved(solids: np.ndarray, to: Vector, yaw: float = 0) -> np.ndarray:
    """A copy that is turned about the z axis and then shifted."""
    solids, turn = solids.copy(), turned(yaw)
    solids["centre"], solids["axes"] = solids["centre"] @ turn + to, solids["axes"] @ turn
    return solids


def scaled(solids: np.ndarray, factor: float) -> np.ndarray:
    """A copy that is scaled about the origin, with its textures."""
    solids = solids.copy()
    for length in "centre", "half_size", "bound", "period":
        solids[length] *= factor
    return solids


def bounds(solids: np.ndarray) -> np.ndarray:
    """The lowest and highest corner [2,3] of a box round all the solids."""
    reach = np.einsum("si,sij->sj", solids["half_size"], abs(solids["axes"]))
    return np.array([(solids["centre"] - reach).min(0), (solids["centre"] + reach).max(0)], float)


def turned(yaw: float) -> np.ndarray:
    """The axes [3,3] of a solid that is turned about z."""
    return np.array([[np.cos(yaw), np.sin(yaw), 0], [-np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])


def axes_along(z: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Axes [...,3,3] whose last is along `z` [...,3], and whose first is as near to `x` as that allows."""
    z = unit(z)
    y = unit(np.cross(z, x))
    return np.stack([np.cross(y, z), y, z], -2)


def look_at(eye: np.ndarray, target: np.ndarray, roll: float = 0) -> np.ndarray:
    """The OpenGL camera-to-world matrix [4,4] of a camera that is `roll` radians from upright."""
    back = eye - target
    c2w = np.eye(4)
    c2w[:3, :3], c2w[:3, 3] = (turned(roll) @ axes_along(back, np.array([-back[1], back[0], 0]))).T, eye
    return c2w


def direction(azimuth: float, elevation: float) -> np.ndarray:
    """The unit vector [3] that is `azimuth` radians round from +x and `elevation` above the horizon."""
    return polar(np.cos(elevation), azimuth, np.sin(elevation))


def polar(radius: float, angle: float, z: float) -> np.ndarray:
    """The point [3] with these cylindrical coordinates."""
    return np.array([radius * np.cos(angle), radius * np.sin(angle), z])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
