"""One thing or a small group before a blank or transparent backdrop, seen from far apart over a dome."""

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth.assortment import BULKY, LEAFY, WIRY, one_of
from radnerf_ns.common.synth.dome import Dome
from radnerf_ns.common.synth.floor_plan import LARGE, SMALL
from radnerf_ns.common.synth.imperfections import draw_imperfections
from radnerf_ns.common.synth.labels import Label
from radnerf_ns.common.synth.lighting import daylight
from radnerf_ns.common.synth.materials import Palette, varied_palette
from radnerf_ns.common.synth.scene import BOX, CYLINDER, Backdrop, World, bounds, moved, polar, scaled, solid


def build(rng: Generator, views: int) -> World:
    """The cameras are drawn last, so that their number leaves the scene as it is."""
    paint, count = varied_palette(rng, period=0.12), rng.integers(1, 6)
    things = [_thing(rng, paint, 1)]
    for number in range(1, count):
        at = polar(rng.uniform(0.25, 0.6), 2.4 * number, 0)
        things.append(moved(_thing(rng, paint, rng.uniform(0.4, 0.9)), at, rng.uniform(0, 2 * np.pi)))
    on_plinth = rng.random() < 0.35
    if on_plinth:
        size = *rng.uniform(0.5, 0.8, 2), 0.03
        things.append(solid((BOX, CYLINDER)[rng.integers(2)], (0, 0, -0.03), size, paint(), Label.FLOOR)[None])
    solids = np.hstack(things)

    low, high = bounds(solids)
    field_of_view = np.radians(rng.uniform(30, 60))
    reach = float(np.linalg.norm(high - low)) / 2
    radius = reach * max(rng.uniform(0.75, 1.15) / np.tan(field_of_view / 2), 1.5)  # outside the subject
    lowest = rng.uniform(0.05 if on_plinth else -0.5, 0.4)
    elevations = lowest, min(lowest + rng.uniform(0.2, 1.8), 1.45)
    dome = Dome((low + high) / 2, radius, min(rng.uniform(2.5, 12), 2 * np.pi), elevations, rng.uniform(0, 0.12))

    grey, tinted = np.full(3, rng.random() ** 2), rng.random(3) ** 2
    backdrop = Backdrop((None, None, (1, 1, 1), (0, 0, 0), grey, tinted)[rng.integers(6)])
    # Renders, which transparent images nearly always are, have a perfect camera.
    imperfections = draw_imperfections(rng) if backdrop.colour is not None and rng.random() < 0.5 else None
    light, shake = daylight(rng), 0.03 * (imperfections is not None)
    return World(solids, light, dome.cameras(rng, views, shake), field_of_view, backdrop, imperfections)


def _thing(rng: Generator, paint: Palette, size: float) -> np.ndarray:
    """Anything, standing on z = 0, with a longest side of `size`."""
    if rng.random() < 0.25:
        thing = np.hstack(list((LARGE + SMALL)[rng.integers(len(LARGE + SMALL))](rng, paint)))
    else:
        thing = one_of(2 * BULKY + LEAFY + WIRY, rng, paint, 1)
    low, high = bounds(thing)
    return scaled(moved(thing, (0, 0, -low[2])), size / (high - low).max())
