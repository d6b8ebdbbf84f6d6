"""A forward-facing capture, as in LLFF: hand-held views from one spot, of layers of plants, rails and furniture."""

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth.floor_plan import LARGE, SMALL, FloorPlan
from radnerf_ns.common.synth.furniture import table
from radnerf_ns.common.synth.materials import Palette, log_uniform
from radnerf_ns.common.synth.plants import plant
from radnerf_ns.common.synth.scene import World, direction, look_at, polar
from radnerf_ns.common.synth.walk import probe


def build(rng: Generator, views: int, baseline: float = 1) -> World:
    """The cameras look along +x. They are drawn last, so that their number leaves the scene as it is.

    `baseline` multiplies their spacing.
    """
    near, field_of_view = log_uniform(rng, 0.5, 2.2), np.radians(rng.uniform(42, 72))
    eye = np.array([0, 0, rng.uniform(0.8, 1.3) + 0.2 * near])
    pitch = rng.uniform(0, 0.35) + rng.uniform(0, 0.25) / near  # close-ups look further down
    ahead = direction(0, -pitch)
    indoors = rng.random() < 0.4
    far = near + (rng.uniform(2.5, 6) if indoors else log_uniform(rng, 4, 16))
    room = np.array([[-2.5, -rng.uniform(0.5, 1) * far - 1, 0], [far, rng.uniform(0.5, 1) * far + 1, 0]])
    room[1, 2] = rng.uniform(2.6, 3.8) if indoors else rng.uniform(3, 6)

    plan = FloorPlan(rng, Palette(rng, period=0.13 * near**0.5, plain=0.25), eye[None], margin=0.7 * near)
    leafy = rng.choice([0.1, 0.35, 0.65])
    count = rng.integers(12, 22)
    for number in range(count):
        distance = near * (far / near) ** (number / count)
        if rng.random() < leafy:
            # Tall enough to reach into the picture.
            height = max(eye[2] - distance * np.tan(pitch), 0.6) * rng.uniform(0.9, 1.7) + 0.1 * distance
            thing = np.hstack(list(plant(rng, plan.paint, min(height, 0.8 * room[1, 2]))))
        else:
            makers = SMALL + LARGE if distance > 1.8 else (*SMALL, table)  # a cabinet close by would fill the picture
            thing = plan.make(makers[rng.integers(len(makers))])
        for attempt in range(12):
            # The first things are the subject, near the middle.
            bearing = rng.uniform(-0.6, 0.6) * field_of_view * min(1, (number + 1) / 4)
            at = polar(distance * 1.08**attempt, bearing, 0)
            if plan.put(thing, at, rng.normal(-np.pi / 2, 0.7), room, crowd=len(thing) > 100):
                break
    light = plan.enclose(room, indoors=indoors)
    solids = plan.solids()

    depths = (probe(solids, look_at(eye, eye + ahead), field_of_view, 48) - eye) @ ahead
    nearest, typical = np.percentile(depths, [1, 50])
    # A spiral whose turns are as far apart as its steps, drawn tighter if it would come close to anything.
    radii = np.sqrt(np.arange(views) / np.pi)
    spacing = baseline * rng.uniform(0.025, 0.075) * nearest
    spacing = min(spacing, 0.6 * min(plan.margin, eye[2], 2) / max(radii[-1], 1))
    target = eye + ahead * typical * log_uniform(rng, 1, 8)
    right, up = look_at(eye, target)[:3, :2].T
    cameras = []
    for radius in radii:
        offset = radius * (np.cos(2 * np.pi * radius) * right + np.sin(2 * np.pi * radius) * up)
        offset += min(radius, 1) * rng.uniform(-0.25, 0.25, 3)
        aim = target + np.linalg.norm(target - eye) * rng.normal(0, 0.012, 3)
        cameras.append(look_at(eye + spacing * offset, aim, roll=rng.normal(0, 0.015)))
    return World(solids, light, np.stack(cameras), field_of_view)
