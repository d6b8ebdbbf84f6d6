"""How well meshes match a procedural capture's true surfaces."""

from pathlib import Path

import numpy as np
import trimesh
import tyro
from scipy.spatial import KDTree

from tests.support.surfaces import all_true_points

_SAMPLES = 200_000


def mesh_score(capture: Path, meshes: list[Path], /) -> None:
    """Prints each one's precision, recall and F-score at 1% of the scene's size.

    The truth is the points of all depth maps, so recall weighs a surface by its pixels. The scene is the box that holds
    98% of them along each axis, and its size is that box's diagonal. What lies outside it is not scored.

    Args:
        capture: From `radnerf synth`.
        meshes: In the capture's frame, as `radnerf export RUN MESH.obj` writes them.
    """
    truth = all_true_points(capture)
    low, high = np.quantile(truth, [0.01, 0.99], 0)
    limit = 0.01 * np.linalg.norm(high - low)

    def share_near(points: np.ndarray, others: np.ndarray) -> float:
        points = points[((points > low - limit) & (points < high + limit)).all(1)]
        distances = KDTree(others).query(points[:: len(points) // _SAMPLES + 1], distance_upper_bound=limit)[0]
        return float(np.isfinite(distances).mean())

    for file in meshes:
        samples = trimesh.sample.sample_surface(trimesh.load_mesh(file), 5 * _SAMPLES, seed=0)[0]
        precision, recall = share_near(samples, truth), share_near(truth, samples)
        print(f"{file}: precision {precision:.3f}, recall {recall:.3f}, F {2 / (1 / precision + 1 / recall):.3f}")


if __name__ == "__main__":
    tyro.cli(mesh_score)
