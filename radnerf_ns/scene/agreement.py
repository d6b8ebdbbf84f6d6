"""Whether views agree on where a surface is."""

from torch import Tensor, cdist
from torch.nn import functional

from radnerf_ns.scene.projection import Projection


def distances_at(points: Tensor, maps: Tensor, cameras: Projection) -> tuple[Tensor, Tensor]:
    """How far [V, N] `points` [N, 3] are from each camera, and what its map [V, h, w] has there: NaN outside it."""
    grids = cameras(points.T)
    theirs = functional.grid_sample(maps[:, None], grids.mT[:, None], "bilinear", "border", False)[:, 0, 0]
    own = cdist(cameras.positions[..., 0], points, compute_mode="donot_use_mm_for_euclid_dist")
    return own, theirs.where(grids.abs().amax(1) <= 1, float("nan"))


def agreement(points: Tensor, maps: Tensor, cameras: Projection, tolerance: float) -> Tensor:
    """From 0 to 1 [N]: how well points lie on the surface in any of the maps, to within a share of the distance."""
    own, theirs = distances_at(points, maps, cameras)
    return (-((theirs / own - 1) / tolerance).square()).exp().nan_to_num().amax(0)
