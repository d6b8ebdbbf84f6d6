"""The points that were matched between training photographs, as distances in the view that each was found in."""

from dataclasses import dataclass

import torch
from torch import Tensor

from radnerf_ns.prior.maps import SURE, DepthPrior
from radnerf_ns.scene.projection import Projection

ENOUGH_MATCHES = 20
"""To judge a scale by."""


@dataclass(frozen=True)
class Matches:
    views: Tensor
    xy: Tensor
    """[N, 2], from 0 to 1."""
    distances: Tensor

    @staticmethod
    def of(points: Tensor, distances: Tensor, cameras: Projection) -> "Matches":
        """From points [N, 3], and their distances [N] from the cameras that they were found in."""
        apart = torch.cdist(points.double(), cameras.positions[..., 0].double())
        views = (apart - distances[:, None]).abs().argmin(1)
        xy = cameras[views](points.float()[..., None])[..., 0] / 2 + 0.5
        is_inside = ((xy > 0) & (xy < 1)).all(1)
        return Matches(views[is_inside], xy[is_inside], distances[is_inside].float())

    def ratios(self, prior: DepthPrior) -> Tensor:
        """Of the prior's distances to these, where it has any."""
        distances, weights = prior(self.views, self.xy)
        return (distances / self.distances)[weights > 0]

    def add_to(self, prior: DepthPrior) -> None:
        """Where it is unsure."""
        cells = prior.cells(self.views, self.xy)
        is_unsure = prior.weights.take(cells) < SURE
        prior.distances.view(-1)[cells[is_unsure]] = self.distances[is_unsure]
        prior.weights.view(-1)[cells[is_unsure]] = 1
