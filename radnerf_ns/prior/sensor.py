"""A prior from the capture's own depth maps."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from radnerf_ns.common.captures.annotations import check_depth_unit, read_depth, resize_nearest
from radnerf_ns.common.cpu.threads import thread_count
from radnerf_ns.common.dataset import CaptureDataset
from radnerf_ns.common.errors import InputError, note
from radnerf_ns.common.waiting import counted
from radnerf_ns.prior.maps import DepthPrior, Lattice
from radnerf_ns.prior.matches import ENOUGH_MATCHES, Matches

_TOLERANCE = 0.15
_LEAST_COSINE = 0.05
"""A z-depth says little of a ray that runs across the camera's axis."""


def sensor_prior(
    dataset: CaptureDataset, lattice: Lattice, matches: Matches, typical: float, chosen: set[int]
) -> DepthPrior | None:
    """None, and a line that says why, if the maps do not fit the photographs.

    `typical` is the surfaces' distance. Only the maps of the `chosen` views are read.
    """
    size, lenses = (lattice.width, lattice.height), lattice.cameras.lenses.tolist()
    one_of_each = {lens: view for view, lens in enumerate(lenses)}
    cosines = {lens: lattice.directions(view) @ lattice.cameras.axes[view] for lens, view in one_of_each.items()}
    faults: list[InputError] = []

    def read(view: int) -> Tensor:
        depth = np.full(size[::-1], np.nan, np.float32)
        if view in chosen and (path := dataset.depth_map(view)):
            try:
                given = resize_nearest(read_depth(path, dataset.size(view), dataset.metadata["legend"]), size)
                given = given * np.float32(dataset.metadata["scale"])
                check_depth_unit(path, given, typical=typical)
                depth = given
            except InputError as error:  # the photograph is still good
                faults.append(error)
        cosine = cosines[lenses[view]].view(depth.shape)
        return torch.from_numpy(depth) / cosine.where(cosine > _LEAST_COSINE, torch.nan)

    with ThreadPoolExecutor(thread_count()) as pool:
        distances = torch.stack(list(counted(pool.map(read, range(len(dataset))), "Reading the depth", len(dataset))))
    if faults:
        note(f"Training leaves out {len(faults)} of the depth maps. {min(map(str, faults))}")
    prior = DepthPrior(distances, distances.isfinite().float())
    ratios = matches.ratios(prior)
    if len(ratios) >= ENOUGH_MATCHES and ratios.log().abs().median() > _TOLERANCE:
        note(
            "Training leaves out the depth maps, which disagree with points matched between the photographs: they are "
            f"typically {ratios.median():.2f} times as far. They must hold z-depth in the poses' unit."
        )
        return None
    return prior if prior.weights.any() else None
