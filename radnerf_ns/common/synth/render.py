"""Photographs of a scene: sun with shadows, sky light, one mirror bounce and haze. Vectors are float32 [3,N]."""

import numpy as np

from radnerf_ns.common.synth.geometry import cast, openness
from radnerf_ns.common.synth.scene import Scene
from radnerf_ns.common.synth.texture import albedo, cloud_cover

SUBPIXELS = np.array([[1, 3, 5, 7], [5, 1, 7, 3]], np.float32) / 8  # x and y of a rotated grid
PIXELS_AT_ONCE = 8192  # few enough for the arrays to stay in the cache
SURFACE_GAP = 1e-3  # keeps a ray from hitting the surface that it leaves
HAZE_DISTANCE = 150.0
SUNLIGHT = np.array([[1.45], [1.3], [1.05]], np.float32)
SKYLIGHT = np.array([[0.36], [0.43], [0.56]], np.float32)
GROUNDLIGHT = np.array([[0.27], [0.25], [0.19]], np.float32)
ZENITH = np.array([[0.1], [0.28], [0.85]], np.float32)
HORIZON = np.array([[0.62], [0.78], [1.0]], np.float32)
CLOUD = np.array([[1.3], [1.28], [1.25]], np.float32)


def render(scene: Scene, view: int, width: int, height: int, focal: float) -> tuple[np.ndarray, np.ndarray]:
    """A pinhole camera's uint8 image [H,W,3], and the z-depth [H,W] at its pixel centres, which is inf for the sky."""
    c2w = scene.c2w[view].astype(np.float32)

    def rays(xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        local = np.stack([xy[0] - width / 2, height / 2 - xy[1], np.full_like(xy[0], -focal)])
        directions = np.einsum("ij,jn->in", c2w[:3, :3], _unit(local))
        return c2w[:3, 3:].repeat(xy.shape[1], 1), directions

    image, depth = np.empty((height * width, 3), np.uint8), np.empty(height * width, np.float32)
    for start in range(0, len(depth), PIXELS_AT_ONCE):
        chunk = slice(start, start + PIXELS_AT_ONCE)
        corners = np.array(np.divmod(np.arange(*chunk.indices(len(depth))), width)[::-1], np.float32)
        origins, directions = rays(corners + 0.5)
        depth[chunk] = cast(scene.solids, origins, directions)[0] * _dot(directions, -c2w[:3, 2:3])
        samples = (corners[:, None] + SUBPIXELS[..., None]).reshape(2, -1)
        light = _radiance(scene, *rays(samples), spread=0.7 / focal, bounces=1)
        image[chunk] = _develop(light.reshape(3, SUBPIXELS.shape[1], -1).mean(1)).T
    return image.reshape(height, width, 3), depth.reshape(height, width)


def _radiance(scene: Scene, origins: np.ndarray, directions: np.ndarray, spread: float, bounces: int) -> np.ndarray:
    """Light that arrives along rays, each of which stands for a cone `spread` radians wide."""
    distances, indices, normals = cast(scene.solids, origins, directions)
    hit, missed = np.flatnonzero(indices >= 0), np.flatnonzero(indices < 0)
    light = np.empty_like(directions)
    light[:, missed] = _sky(directions.take(missed, 1))
    distances, indices, normals, origins, directions = (
        values.take(hit, -1) for values in (distances, indices, normals, origins, directions)
    )
    points = origins + distances * directions
    lifted = points + SURFACE_GAP * normals
    sun = scene.sun.astype(np.float32)[:, None]
    sunny = cast(scene.solids, lifted, sun.repeat(len(hit), 1))[1] < 0
    ambient = _lerp(GROUNDLIGHT, SKYLIGHT, (1 + normals[2]) / 2) * openness(scene.solids, points, normals)
    surface = albedo(scene.solids, indices, points, spread * distances)
    surface *= ambient + SUNLIGHT * (sunny * _dot(normals, sun).clip(0))

    gloss = scene.solids["gloss"][indices]
    shiny = np.flatnonzero(gloss > 0)
    if bounces and len(shiny):
        gloss, incoming, normals = gloss[shiny], directions.take(shiny, 1), normals.take(shiny, 1)
        cosine = -_dot(incoming, normals)
        mirrored = incoming + 2 * cosine * normals
        # Curved mirrors widen the cone.
        reflection = _radiance(scene, lifted.take(shiny, 1), mirrored, 4 * spread, bounces - 1)
        fresnel = _lerp(gloss, np.sqrt(gloss), np.abs(1 - cosine) ** 5)
        highlight = SUNLIGHT * (sunny[shiny] * _dot(mirrored, sun).clip(0.5) ** 60)
        surface[:, shiny] = _lerp(surface[:, shiny], reflection, fresnel) + highlight
    light[:, hit] = _lerp(HORIZON, surface, np.exp(-((distances / HAZE_DISTANCE) ** 1.3)))
    return light


def _sky(directions: np.ndarray) -> np.ndarray:
    clear = _lerp(ZENITH, HORIZON, np.exp(-7 * np.abs(directions[2])))
    return _lerp(clear, CLOUD, cloud_cover(directions))


def _develop(light: np.ndarray) -> np.ndarray:
    """8-bit values, with a shoulder so that highlights do not clip harshly."""
    return (255 * np.tanh(1.1 * light.clip(0)) ** (1 / 2.2)).round()


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a * b).sum(0)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(_dot(vectors, vectors))


def _lerp(a: np.ndarray, b: np.ndarray, t: np.ndarray) -> np.ndarray:
    return a + t * (b - a)
