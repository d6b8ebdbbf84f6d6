"""The paths and the frames of `radnerf video`."""

import numpy as np
import pytest
import torch
from nerfstudio.cameras.cameras import Cameras
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from radnerf_ns.export.between import frames_along, rendered_frames
from radnerf_ns.export.paths import plan_flight
from radnerf_ns.export.zenith import zenith

STEPS = np.linspace(0, 1, 40, endpoint=False)
UP = np.array([0, 0, 1.0])


def looking(positions, forwards, up=UP):
    back = -np.broadcast_to(forwards, positions.shape) / np.linalg.norm(forwards, axis=-1, keepdims=True)
    right = np.cross(up, back)
    right /= np.linalg.norm(right, axis=-1, keepdims=True)
    return np.stack([right, np.cross(back, right), back, positions], -1)


def arc(turns):
    positions = np.stack([np.cos(2 * np.pi * turns * STEPS), np.sin(2 * np.pi * turns * STEPS), 0.5 + 0 * STEPS], 1)
    return looking(2 * positions, -positions)


CAPTURES = {
    "circle": ("orbit", arc(1)),
    "arc": ("sway", arc(0.3)),
    "facing": ("sway", looking(0.3 * np.stack([np.cos(20 * STEPS), 0 * STEPS, np.sin(20 * STEPS)], 1), [0, 1.0, 0])),
    "corridor": ("walk", looking(np.stack([12 * STEPS, np.sin(6 * STEPS), 0 * STEPS], 1), [1.0, 0, 0])),
    "forward": ("walk", looking(np.stack([1.5 * STEPS, 0 * STEPS, 0 * STEPS], 1), [1.0, 0, 0])),
    "outward": ("walk", looking(0.2 * arc(1)[..., 3], arc(1)[..., 3] * [1, 1, 0])),
    "drone": ("walk", looking(np.stack([8 * STEPS, np.sin(6 * STEPS), 2 + 0 * STEPS], 1), -UP, [0, 1.0, 0])),
}


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("name", CAPTURES)
def test_a_flight_suits_its_capture_and_is_smooth_and_upright_and_near_the_cameras(name, is_shuffled):
    (kind, c2w), rng = CAPTURES[name], np.random.default_rng(0)
    turn = Rotation.random(rng=rng).as_matrix()  # no axis of the capture's own is up
    flight = plan_flight(turn @ (rng.permutation(c2w) if is_shuffled else c2w), 2.0)
    poses = turn.T @ flight.poses(round(24 * flight.seconds))
    assert flight.kind == kind and np.allclose(poses[..., :3].mT @ poses[..., :3], np.eye(3))
    gaps, nearest = KDTree(c2w[..., 3]).query(poses[..., 3])
    assert gaps.max() < 0.3 and np.ptp(poses[..., 3], axis=0).max() > 0.5 * np.ptp(c2w[..., 3], axis=0).max()
    assert (poses[..., :3] * c2w[nearest, :, :3]).sum(1).min() > 0.95
    assert np.abs(poses[:, 2, 0]).max() < 0.02 and np.abs(np.diff(poses, 2, axis=0)).max() < 0.02


def test_a_walk_there_and_back_turns_round_slowly():
    line = np.stack([8 * STEPS, 0 * STEPS, 0 * STEPS], 1)
    flight = plan_flight(np.concatenate([looking(line, [1.0, 0, 0]), looking(line[::-1], [-1.0, 0, 0])]), 2.0)
    forwards = flight.poses(round(24 * flight.seconds))[..., 2]
    assert forwards[0] @ forwards[-1] < -0.99 and (forwards[1:] * forwards[:-1]).sum(1).min() > 0.99


def test_a_long_walk_is_whole_if_it_is_given_time():
    c2w = looking(np.outer(STEPS, [200, 0, 0]), [1.0, 0, 0])
    cut, whole = plan_flight(c2w, 2.0), plan_flight(c2w, 2.0, 90)
    assert cut.share == pytest.approx(np.ptp(cut.positions[:, 0]) / np.ptp(whole.positions[:, 0])) and cut.share < 0.5
    assert (whole.share, whole.seconds) == (1, 90)


@pytest.mark.parametrize(("strips", "east"), [(1, 5e5), (2, 0), (3, 0), (5, 0)])
def test_a_drone_looks_down(strips, east):
    rows = [
        looking(np.outer(STEPS, [0, 50, 0]) + np.array([east + 9 * n, 0, 30]), -UP, [0, (-1) ** n, 0])
        for n in range(strips)
    ]
    assert zenith(np.concatenate(rows)) == pytest.approx(UP)


def test_a_frames_axis_is_up_only_where_the_cameras_allow_it():
    ring = np.stack([np.cos(2 * np.pi * STEPS), np.sin(2 * np.pi * STEPS), 0.3 + 0 * STEPS], 1)
    tilt = Rotation.from_euler("x", 18, degrees=True).as_matrix()
    assert zenith(tilt @ looking(ring, -ring)) == pytest.approx(tilt @ UP)
    assert zenith(tilt @ looking(np.outer(STEPS, [1, 0, 0]), [0, 1.0, 0])) == pytest.approx(UP)


def board_before_a_wall(camera):
    rays = camera.generate_rays(0)
    near, far = (-z / rays.directions[..., 2:] for z in (2, 4))
    is_board = (rays.origins + near * rays.directions)[..., :2].abs().amax(-1, keepdim=True) < 0.5
    distances = near.where(is_board, far)
    return 0.5 + 0.4 * (5 * (rays.origins + distances * rays.directions)).sin(), distances


def sideways(count, step):
    c2w = torch.eye(4)[:3].repeat(count, 1, 1)
    c2w[:, 0, 3] = step * torch.arange(count)
    return Cameras(c2w, 100.0, 100.0, 64.0, 48.0, 128, 96)


def test_frames_between_rendered_ones_have_the_right_parallax():
    path, rendered = sideways(9, 0.07), []
    frames = list(frames_along(path, lambda camera: rendered.append(camera) or board_before_a_wall(camera), 3))
    truths = [board_before_a_wall(path[n : n + 1])[0] for n in range(9)]
    errors = (torch.stack(frames) - torch.stack(truths)).abs().mean((1, 2, 3))
    faded = ((truths[0] + truths[4]) / 2 - truths[2]).abs().mean()
    assert len(rendered) == 3 and errors[::4].max() == 0 and errors.max() < faded / 4


@pytest.mark.parametrize(("count", "step", "expected"), [(1, 0, [0]), (14, 0, [0, 6, 12, 13]), (3, 1, [0, 1, 2])])
def test_the_faster_the_flight_the_more_frames_are_rendered(count, step, expected):
    assert rendered_frames(sideways(count, step).camera_to_worlds, 3) == expected
