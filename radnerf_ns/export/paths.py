"""A smooth, upright path that stays where the cameras were. Poses are [n, 3, 4], with OpenGL's axes."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.ndimage import gaussian_filter1d

from radnerf_ns.common.captures.poses import level_up

_SUBJECT_SPREAD = 0.55
"""Cameras whose axes pass further than this, in radians, from the middle of what they see have no one subject."""
_WIDEST_ORBIT_GAP = np.radians(70)
_STEPS = 2000
_SECONDS_PER_EFFORT, _LEAST_SECONDS, MOST_SECONDS = 1.2, 6, 30
"""An effort of 1 is a radian's turn, or a move by the distance to the surfaces."""


@dataclass(frozen=True)
class Flight:
    kind: Literal["orbit", "sway", "walk"]
    positions: np.ndarray
    forwards: np.ndarray
    """[steps, 3] each, evenly in time. An orbit and a sway end where they began."""
    up: np.ndarray
    seconds: float
    share: float = 1.0
    """Of a walk that is too long to show whole."""

    def poses(self, count: int) -> np.ndarray:
        times = np.linspace(0, 1, count, endpoint=self.kind == "walk")
        positions, forwards = (
            _at(times, np.linspace(0, 1, len(each)), each) for each in (self.positions, self.forwards)
        )
        back = -_unit(forwards)
        right = _unit(np.cross(self.up, back))
        return np.stack([right, np.cross(back, right), back, positions], -1)


def plan_flight(c2w: np.ndarray, distance: float, seconds: float | None = None) -> Flight:
    """For training cameras that are typically so far from what they look at."""
    flight = _fitting(c2w, distance, max(seconds or 0, MOST_SECONDS))
    return replace(flight, seconds=seconds or flight.seconds)


def _fitting(c2w: np.ndarray, distance: float, most_seconds: float) -> Flight:
    positions, forwards, up = c2w[..., 3], -c2w[..., 2], level_up(c2w)
    if np.abs(forwards @ up).mean() > 0.95:  # looking straight down, the top of the picture has to be chosen
        up = c2w[0, :, 1]
        return _walk(positions, forwards, up, distance, most_seconds)
    subject = _subject(positions, forwards, distance)
    misses = np.arccos((_unit(subject - positions) * forwards).sum(1).clip(-1, 1))
    outward = _unit(positions - subject)
    is_approach = np.log(np.linalg.norm(positions - subject, axis=1)).std() > 2 * np.linalg.norm(outward.std(0))
    if is_approach or np.quantile(misses, 0.9) > _SUBJECT_SPREAD:
        return _walk(positions, forwards, up, distance, most_seconds)
    return _around(subject, positions, up)


def _subject(positions: np.ndarray, forwards: np.ndarray, distance: float) -> np.ndarray:
    """Where the axes meet. Along axes that are parallel, the surfaces' distance decides."""
    guess = (positions + distance * forwards).mean(0)
    across = np.eye(3) - forwards[:, :, None] * forwards[:, None]
    pull = np.einsum("vij,vj->i", across, positions - guess) / len(positions)
    return guess + np.linalg.solve(across.mean(0) + 0.05 * np.eye(3), pull)


def _around(subject: np.ndarray, positions: np.ndarray, up: np.ndarray) -> Flight:
    (azimuths, elevations), radii = _angles(positions - subject, up).T, np.linalg.norm(positions - subject, axis=1)
    azimuths %= 2 * np.pi
    ordered = np.sort(azimuths)
    gaps = np.diff(ordered, append=ordered[0] + 2 * np.pi)
    phases, is_orbit = np.linspace(0, 2 * np.pi, _STEPS), gaps.max() < _WIDEST_ORBIT_GAP
    if is_orbit:
        turns, width = phases, 0.6
    else:
        start = ordered[(gaps.argmax() + 1) % len(gaps)]
        first, last = start + np.quantile((azimuths - start) % (2 * np.pi), [0.08, 0.92])
        turns, width = (first + last) / 2 + (last - first) / 2 * np.sin(phases), (last - first) / 3 + 1e-3
    closeness = (np.cos(turns[:, None] - azimuths) - 1) / width**2
    shares = np.exp(closeness - closeness.max(1, keepdims=True))
    shares /= shares.sum(1, keepdims=True)
    rises = shares @ elevations
    if not is_orbit:
        rises += 0.8 * np.sqrt((shares * (elevations - rises[:, None]) ** 2).sum(1)) * np.cos(phases)
    outward = _directions(turns, rises, up)
    seconds = _seconds(np.abs(np.diff(turns)).sum())
    return Flight("orbit" if is_orbit else "sway", subject + (shares @ radii)[:, None] * outward, -outward, up, seconds)


def _walk(positions: np.ndarray, forwards: np.ndarray, up: np.ndarray, distance: float, most_seconds: float) -> Flight:
    """Through the cameras at an even effort, with their shake smoothed away."""
    stations = np.hstack([positions / distance, forwards])
    stations = min(
        stations, stations[_tour(stations)], key=lambda order: _efforts(order)[-1] * (1 if order is stations else 2)
    )
    stations = np.hstack([stations[:, :3], _angles(stations[:, 3:], up)])
    efforts = _efforts(stations)
    dense = _at(np.linspace(0, efforts[-1], _STEPS), efforts, stations)
    width = np.clip(0.25, 0.004 * efforts[-1], 0.1 * efforts[-1]) / max(efforts[-1], 1e-9) * _STEPS
    smooth = gaussian_filter1d(dense, max(width, 1), axis=0, mode="nearest")
    efforts = _efforts(smooth)
    covered = min(efforts[-1], 1.5 * most_seconds / _SECONDS_PER_EFFORT)  # a longer walk would be a blur
    even = _at(np.linspace(0, covered, _STEPS), efforts, smooth)
    forwards, share = _directions(even[:, 3], even[:, 4], up), covered / efforts[-1] if covered else 1.0
    return Flight("walk", distance * even[:, :3], forwards, up, _seconds(covered), share)


def _angles(directions: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Azimuths, unwrapped, and elevations [n, 2]. Between opposite vectors a mean would have no direction."""
    x, y, z = _axes(up) @ directions.T
    return np.stack([np.unwrap(np.arctan2(y, x)), np.arctan2(z, np.hypot(x, y))], 1)


def _directions(azimuths: np.ndarray, elevations: np.ndarray, up: np.ndarray) -> np.ndarray:
    level = np.cos(elevations)
    return np.stack([level * np.cos(azimuths), level * np.sin(azimuths), np.sin(elevations)], 1) @ _axes(up)


def _axes(up: np.ndarray) -> np.ndarray:
    front = _unit(np.cross(up, np.eye(3)[np.abs(up).argmin()]))
    return np.stack([front, np.cross(up, front), up])


def _tour(stations: np.ndarray) -> list[int]:
    """From the outermost always to the nearest that is left, for photographs whose names are in no order."""
    order, left = [int(np.linalg.norm(stations - stations.mean(0), axis=1).argmax())], np.ones(len(stations), bool)
    while len(order) < len(stations):
        left[order[-1]] = False
        order.append(int(np.where(left, np.linalg.norm(stations - stations[order[-1]], axis=1), np.inf).argmin()))
    return order


def _efforts(stations: np.ndarray) -> np.ndarray:
    return np.append(0, np.linalg.norm(np.diff(stations, axis=0), axis=1).cumsum())


def _seconds(effort: float) -> float:
    return float(np.clip(_SECONDS_PER_EFFORT * effort, _LEAST_SECONDS, MOST_SECONDS))


def _at(wanted: np.ndarray, known: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(wanted, known, column) for column in values.T], 1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)
