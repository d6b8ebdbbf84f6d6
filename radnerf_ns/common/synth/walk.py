"""A hand-held walk, with photographs spaced by how much they overlap."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from radnerf_ns.common.synth.geometry import cast
from radnerf_ns.common.synth.scene import look_at, unit

PACE = 0.02  # metres between the points of a path
ASPECT = 0.75  # overlap is judged for 4:3 pictures, so that the image size does not move the cameras


def smooth_loop(waypoints: np.ndarray) -> np.ndarray:
    """Points [P,2] along the closed path through `waypoints` [W,2], with its corners rounded."""
    closed = np.concatenate([waypoints, waypoints[:1]])
    lengths = np.cumsum([0, *np.linalg.norm(np.diff(closed, axis=0), axis=-1)])
    along = np.arange(0, lengths[-1], PACE)
    return _blur(np.stack([np.interp(along, lengths, axis) for axis in closed.T], -1), 0.22)


def hand_held(rng: Generator, path: np.ndarray, freedom: np.ndarray) -> Callable[[float], np.ndarray]:
    """The camera [4,4] at any fractional index of a closed `path` [P,2]. It looks aside as `freedom` [P] allows."""

    def sway(metres: float) -> np.ndarray:
        noise = _blur(rng.normal(size=(len(path), 1)), metres)[:, 0]
        return np.tanh(noise / noise.std())

    ahead = _blur(np.roll(path, -25, 0) - path, 0.4)
    yaw = np.arctan2(ahead[:, 1], ahead[:, 0]) + rng.uniform(0.4, 0.9) * sway(0.8) * freedom
    pitch = rng.uniform(-0.33, -0.12) + 0.12 * sway(0.6)
    height = rng.uniform(1.35, 1.65) + 0.05 * sway(0.3)
    states = np.column_stack([path, height, np.cos(yaw), np.sin(yaw), np.tan(pitch), 0.03 * sway(0.3)])

    def camera(index: float) -> np.ndarray:
        before, after = states.take([int(index), int(index) + 1], 0, mode="wrap")
        state = before + index % 1 * (after - before)
        return look_at(state[:3], state[:3] + state[3:6], roll=state[6])

    return camera


def photograph(
    solids: np.ndarray,
    camera: Callable[[float], np.ndarray],
    field_of_view: float,
    overlap: float,
    views: int,
    baseline: float,
) -> np.ndarray:
    """Cameras [V,4,4] from the path's start, each as far on as leaves `overlap` of both views in sight of the other.

    A `baseline` of n takes n such steps at once.
    """
    overlap **= baseline
    index, cameras = 0.0, [camera(0)]
    while len(cameras) < views:
        last, step = cameras[-1], baseline * 0.45 / PACE
        points = probe(solids, last, field_of_view)
        for _ in range(20):
            c2w = camera(index + step)
            if (
                _share_seen(solids, points, c2w, field_of_view) >= overlap
                and _share_seen(solids, probe(solids, c2w, field_of_view), last, field_of_view) >= overlap
            ):
                break
            step *= 0.85
        index += step
        cameras.append(c2w)
    return np.stack(cameras)


def probe(solids: np.ndarray, c2w: np.ndarray, field_of_view: float, columns: int = 24) -> np.ndarray:
    """The points [N,3] that a coarse grid of a camera's rays hits."""
    x, y = np.meshgrid(*((2 * np.arange(n) + 1 - n) / columns for n in (columns, int(ASPECT * columns))))
    local = np.stack([x, y, np.full_like(x, -1 / np.tan(field_of_view / 2))], -1).reshape(-1, 3)
    directions = unit(local) @ c2w[:3, :3].T
    distances = _distances(solids, c2w[:3, 3], directions)
    hit = np.isfinite(distances)
    return c2w[:3, 3] + distances[hit, None] * directions[hit]


def _share_seen(solids: np.ndarray, points: np.ndarray, c2w: np.ndarray, field_of_view: float) -> float:
    offsets = points - c2w[:3, 3]
    x, y, z = (offsets @ c2w[:3, :3]).T
    framed = np.maximum(abs(x), abs(y) / ASPECT) < -z * np.tan(field_of_view / 2)
    return np.mean(framed & (_distances(solids, c2w[:3, 3], unit(offsets)) > np.linalg.norm(offsets, axis=-1) - 0.01))


def _distances(solids: np.ndarray, eye: np.ndarray, directions: np.ndarray) -> np.ndarray:
    origins, directions = (np.ascontiguousarray(v.T, np.float32) for v in np.broadcast_arrays(eye, directions))
    return cast(solids, origins, directions, None)[0]


def _blur(values: np.ndarray, metres: float) -> np.ndarray:
    """A Gaussian blur of `values` [P,C] round a closed path."""
    gain = np.exp(-2 * (np.pi * metres * np.fft.rfftfreq(len(values), PACE)) ** 2)
    return np.fft.irfft(np.fft.rfft(values, axis=0) * gain[:, None], len(values), axis=0)
