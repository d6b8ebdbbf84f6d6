"""Camera-to-world matrices: conventions, and the frame that models work in. All in float64."""

import numpy as np
from numpy.typing import ArrayLike


def as_pose(numbers: ArrayLike) -> np.ndarray:
    """[3, 4] from the 12 or 16 numbers of a matrix, row by row."""
    matrix = np.asarray(numbers, dtype=np.float64)
    if matrix.size not in (12, 16):
        raise ValueError(f"a pose has 12 or 16 numbers, not {matrix.size}")
    if matrix.shape == (4, 3):
        raise ValueError("a pose has 4 rows of 3 numbers, so it is transposed. Write 3 or 4 rows of 4")
    matrix = matrix.reshape(-1, 4)
    if np.isfinite(matrix).all() and np.abs(matrix[3:, :3]).sum() > 1e-4:
        raise ValueError("the last row of a pose must be 0 0 0 1: is it transposed?")
    return matrix[:3]


def opengl_from_opencv(c2w: np.ndarray) -> np.ndarray:
    """[3, 4] with y up and z backward, from y down and z forward."""
    return c2w * [1, -1, -1, 1]


def opengl_from_opencv_w2c(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """[3, 4] camera-to-world, from a world-to-camera rotation [3, 3] and translation [3] with OpenCV axes."""
    with np.errstate(invalid="ignore"):  # a pose that is not finite is skipped later
        return opengl_from_opencv(np.column_stack([rotation.T, -rotation.T @ translation]))


def with_unit_axes(c2w: np.ndarray) -> np.ndarray | None:
    """[3, 4] without the scale that some exporters leave in it. None for what trackers write when they are lost."""
    if not np.isfinite(c2w).all() or np.linalg.det(c2w[:, :3]) == 0:
        return None
    return c2w / np.append(np.linalg.norm(c2w[:, :3], axis=0), 1)


def normalise(c2w: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Turns up to +z, centres the cameras and scales them into [-1, 1]³.

    Returns the new poses [n, 3, 4], a rigid transform [3, 4] and a scale: a point x goes to scale * transform @ (x, 1).
    """
    rotation = _rotation_to_z(_up(c2w))
    centre = c2w[:, :, 3].mean(axis=0)
    positions = (c2w[:, :, 3] - centre) @ rotation.T
    scale = 1 / float(np.abs(positions).max())
    poses = np.concatenate([rotation @ c2w[:, :, :3], scale * positions[..., None]], axis=-1)
    return poses, np.column_stack([rotation, -rotation @ centre]), scale


def central_view(c2w: np.ndarray) -> int:
    """The camera that is most like the others, in position and direction."""
    poses = c2w.reshape(-1, 12)
    return int(np.linalg.norm(poses - np.median(poses, 0), axis=1).argmin())


def level_up(c2w: np.ndarray) -> np.ndarray:
    """People tilt a camera but seldom roll it, so up is across the right axes. Where those leave it open, the mean."""
    rights, (_, tops, backs) = c2w[:, :, 0], c2w[:, :, :3].mean(0).T
    # Cameras that face one way with their tops in several are a drone's, on its strips.
    looks_down = np.linalg.norm(backs) > 0.9 and np.linalg.norm(tops) < 0.6
    up = np.linalg.solve(rights.T @ rights / len(c2w) + 0.01 * np.eye(3), backs if looks_down else _up(c2w))
    return up / np.linalg.norm(up)


def _up(c2w: np.ndarray) -> np.ndarray:
    """The cameras' mean y axis. Where these cancel, as when a drone looks down, their mean z axis."""
    for axis in (1, 2):
        mean = c2w[:, :, axis].mean(axis=0)
        if (length := np.linalg.norm(mean)) > 0.1:
            return mean / length
    return np.array([0.0, 0.0, 1.0])


def _rotation_to_z(up: np.ndarray) -> np.ndarray:
    """A rotation that takes a unit vector to +z: the smallest, after half a turn if the vector points down."""
    if up[2] < -0.5:  # the formula divides by 1 + z
        half_turn = np.diag([1.0, -1.0, -1.0])
        return _rotation_to_z(half_turn @ up) @ half_turn
    x, y, z = up
    cross = np.array([[0, 0, -x], [0, 0, -y], [x, y, 0]])
    return np.eye(3) + cross + cross @ cross / (1 + z)
