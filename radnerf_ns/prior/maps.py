"""A depth prior, as training reads it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from radnerf_ns.kernels import reference
from radnerf_ns.scene.cameras import CameraTable, pixel_centres

SURE = 0.5
_POINTS = 2**15


class DepthPrior(nn.Module):
    """Maps of one size for V views, which cover each view's whole image."""

    distances: Tensor
    """[V, h, w], along the rays."""
    weights: Tensor
    """[V, h, w], from 0 where nothing is known to 1."""

    def __init__(self, distances: Tensor, weights: Tensor) -> None:
        super().__init__()
        self.register_buffer("distances", distances.where(weights > 0, 1))
        self.register_buffer("weights", weights)

    def cells(self, views: Tensor, xy: Tensor) -> Tensor:
        """Flat indices [R] of pixel centres `xy` [R, 2], which run from 0 to 1."""
        _, height, width = self.distances.shape
        column, row = (
            (share * side).long().clamp_(0, side - 1) for share, side in zip(xy.T, (width, height), strict=True)
        )
        return (views * height + row) * width + column

    def forward(self, views: Tensor, xy: Tensor) -> tuple[Tensor, Tensor]:
        """Distances and weights, [R] each."""
        cells = self.cells(views, xy)
        return self.distances.take(cells), self.weights.take(cells)

    def sure_points(self, cameras: CameraTable) -> Tensor:
        """Some of its surface points [N, 3], on the host."""
        draws = torch.quasirandom.SobolEngine(3).draw(_POINTS)
        views, xy = (draws[:, 0] * len(self.weights)).long(), draws[:, 1:]
        rays, (distances, weights) = cameras.cast(reference.BACKEND, views, xy), self(views, xy)
        return (rays.origins + distances[:, None] * rays.directions)[weights > SURE]


@dataclass(frozen=True)
class Lattice:
    """The rays of a prior's maps."""

    cameras: CameraTable
    width: int
    height: int

    @staticmethod
    def of(cameras: CameraTable, sizes: Tensor, cells: float) -> "Lattice":
        """Shaped like the typical of the images' `sizes` [V, 2], and no larger."""
        width, height = sizes.median(0).values.tolist()
        shrink = min(1.0, math.sqrt(cells / (width * height)))
        return Lattice(cameras, math.ceil(shrink * width), math.ceil(shrink * height))

    def directions(self, view: int) -> Tensor:
        """[height * width, 3]"""
        xy = pixel_centres(self.width, self.height, "cpu")
        return self.cameras.cast(reference.BACKEND, torch.full([len(xy)], view), xy).directions
