"""Photographs of a scene: sun and lamps with shadows, ambient light, one mirror bounce and haze. Vectors are [3,N]."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from radnerf_ns.common.synth.geometry import MISS, cast, openness
from radnerf_ns.common.synth.imperfections import GAMMA
from radnerf_ns.common.synth.labels import IGNORE_LABEL
from radnerf_ns.common.synth.scene import Backdrop, Light, Vector, World
from radnerf_ns.common.synth.texture import albedo, cloud_cover

SUBPIXELS = np.array([[1, 3, 5, 7], [5, 1, 7, 3]], np.float32) / 8  # x and y of a rotated grid
SAMPLES = SUBPIXELS.shape[1]
PIXELS_AT_ONCE = 8192  # few enough for the arrays to stay in the cache
SURFACE_GAP = 1e-3  # keeps a ray from hitting the surface that it leaves
HAZE_DISTANCE = 150.0
FULL_GLOSS = 0.05  # duller surfaces have weaker highlights
LAMP_REACH = 7.0  # light fades to nothing here, which spares far lamps their shadow rays
LARGEST = 96  # only so many solids dim the ambient light and show in reflections, whose rays are too scattered to cull
ZENITH = np.array([[0.1], [0.28], [0.85]], np.float32)
HORIZON = np.array([[0.62], [0.78], [1.0]], np.float32)
CLOUD = np.array([[1.3], [1.28], [1.25]], np.float32)


def render(scene: World, view: int, width: int, height: int, focal: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A pinhole camera's uint8 image [H,W,3], and at its pixel centres z-depth [H,W] (inf for the sky) and labels.

    Before a transparent backdrop the image has a fourth channel, of straight alpha.
    """
    areas = np.sort(scene.solids["half_size"])[:, 1:].prod(1)
    largest = scene.solids[np.sort(np.argsort(-areas, kind="stable")[:LARGEST])]
    c2w = scene.c2w[view].astype(np.float32)

    def rays(xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        local = np.stack([xy[0] - width / 2, height / 2 - xy[1], np.full_like(xy[0], -focal)])
        directions = np.einsum("ij,jn->in", c2w[:3, :3], _unit(local))
        return c2w[:3, 3:].repeat(xy.shape[1], 1), directions

    def shade(origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return _radiance(scene.solids, largest, scene.light, origins, directions, spread=0.7 / focal, bounces=1)

    def pixels(origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        if scene.backdrop is None:
            return _develop(_per_pixel(shade(origins, directions)))
        is_hit = cast(scene.solids, origins, directions, None)[1] >= 0
        light = np.zeros_like(directions)
        light[:, is_hit] = shade(origins.compress(is_hit, 1), directions.compress(is_hit, 1))
        return _over(scene.backdrop, _per_pixel(light), _per_pixel(is_hit[None]))

    channels = 4 if scene.backdrop and scene.backdrop.colour is None else 3
    image, depth = np.empty((height * width, channels), np.uint8), np.empty(height * width, np.float32)
    labels, order = np.empty(height * width, np.uint8), _z_order(width, height)
    for start in range(0, len(depth), PIXELS_AT_ONCE):
        chunk = order[start : start + PIXELS_AT_ONCE]
        corners = np.array(np.divmod(chunk, width)[::-1], np.float32)
        origins, directions = rays(corners + 0.5)
        distances, indices, _ = cast(scene.solids, origins, directions, None)
        depth[chunk] = distances * _dot(directions, -c2w[:3, 2:3])
        labels[chunk] = np.where(indices < 0, IGNORE_LABEL, scene.solids["label"][indices])
        samples = corners.repeat(SAMPLES, 1) + np.tile(SUBPIXELS, len(chunk))
        image[chunk] = pixels(*rays(samples)).T
    return image.reshape(height, width, channels), depth.reshape(height, width), labels.reshape(height, width)


def _per_pixel(samples: np.ndarray) -> np.ndarray:
    """The mean [C,N] of each pixel's samples [C,N*SAMPLES]."""
    return np.mean([samples[:, k::SAMPLES] for k in range(SAMPLES)], 0)


def _over(backdrop: Backdrop, premultiplied: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """8-bit pixels [3 or 4,N]. They are composited after developing, as readers do with an RGBA image."""
    colour = _develop(premultiplied / alpha.clip(1 / SAMPLES))  # an empty pixel stays black
    if backdrop.colour is None:
        return np.concatenate([colour, (255 * alpha).round()])
    return _lerp(255 * _column(backdrop.colour) ** (1 / GAMMA), colour, alpha).round()


@lru_cache(maxsize=1)
def _z_order(width: int, height: int) -> np.ndarray:
    """Pixel indices along a Z curve, so that any run of rays is a narrow beam."""
    y, x = np.divmod(np.arange(width * height), width)
    bits = range(max(width, height).bit_length())
    return np.argsort(sum(((x >> bit & 1) + 2 * (y >> bit & 1)) << 2 * bit for bit in bits))


def _radiance(
    solids: np.ndarray,
    largest: np.ndarray,
    lights: Light,
    origins: np.ndarray,
    directions: np.ndarray,
    spread: float,
    bounces: int,
) -> np.ndarray:
    """Light that arrives along rays, each of which stands for a cone `spread` radians wide."""
    distances, indices, normals = cast(solids, origins, directions, None)
    hit, missed = np.flatnonzero(indices >= 0), np.flatnonzero(indices < 0)
    light = np.empty_like(directions)
    if len(missed):
        light[:, missed] = _sky(directions.take(missed, 1))
        distances, indices, normals, origins, directions = (
            values.take(hit, -1) for values in (distances, indices, normals, origins, directions)
        )
    points = origins + distances * directions
    lifted = points + SURFACE_GAP * normals
    gloss = solids["gloss"][indices]
    shiny = np.flatnonzero(gloss > 0) if bounces else hit[:0]
    gloss, incoming, facing = gloss[shiny], directions.take(shiny, 1), normals.take(shiny, 1)
    cosine = -_dot(incoming, facing)
    mirrored = incoming + 2 * cosine * facing

    received = _lerp(_column(lights.groundlight), _column(lights.skylight), (1 + normals[2]) / 2)
    received *= openness(largest, points, normals)
    highlight = np.zeros_like(mirrored)
    for colour, towards, limits, strength in _sources(lights, lifted):
        slant = _dot(normals, towards).clip(0)
        lit = np.flatnonzero(strength * slant > 0)
        blocked = cast(solids, lifted.take(lit, 1), towards.take(lit, 1), limits[lit])[1] >= 0
        strength[lit[blocked]] = 0
        strength *= slant > 0
        received += colour * (strength * slant)
        highlight += colour * (strength[shiny] * _dot(mirrored, towards.take(shiny, 1)).clip(0.5) ** 60)
    surface = albedo(solids, indices, points, spread * distances) * received

    if len(shiny):
        # Curved mirrors widen the cone.
        reflection = _radiance(largest, largest, lights, lifted.take(shiny, 1), mirrored, 4 * spread, bounces - 1)
        fresnel = _lerp(gloss, np.sqrt(gloss), np.abs(1 - cosine) ** 5)
        surface[:, shiny] = _lerp(surface[:, shiny], reflection, fresnel) + highlight * (gloss / FULL_GLOSS).clip(0, 1)
    if lights.sun is not None:
        surface = _lerp(HORIZON, surface, np.exp(-((distances / HAZE_DISTANCE) ** 1.3)))
    if not len(missed):
        return surface
    light[:, hit] = surface
    return light


def _sources(light: Light, points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """For the sun and each lamp: its colour [3,1], and from each point its direction, distance and strength."""
    if light.sun is not None:
        ones = np.ones_like(points[0])
        yield _column(light.sunlight), _column(light.sun) * ones, np.full_like(ones, MISS), ones
    for place, colour in light.lamps:
        offsets = _column(place) - points
        squared = _dot(offsets, offsets)
        # Gentler than the inverse square, so that one exposure suits a whole room.
        strength = (1 - squared / LAMP_REACH**2).clip(0) / (1 + squared / 8)
        distances = np.sqrt(squared)
        yield _column(colour), offsets / distances, distances, strength


def _sky(directions: np.ndarray) -> np.ndarray:
    clear = _lerp(ZENITH, HORIZON, np.exp(-7 * np.abs(directions[2])))
    return _lerp(clear, CLOUD, cloud_cover(directions))


def _develop(light: np.ndarray) -> np.ndarray:
    """8-bit values, with a shoulder so that highlights do not clip harshly."""
    return (255 * np.tanh(1.1 * light.clip(0)) ** (1 / GAMMA)).round()


def _column(vector: Vector) -> np.ndarray:
    return np.array(vector, np.float32)[:, None]


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(_dot(vectors, vectors))


def _lerp(a: np.ndarray, b: np.ndarray, t: np.ndarray) -> np.ndarray:
    return a + t * (b - a)
