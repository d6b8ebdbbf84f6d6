"""Which prior a capture has, and a run can afford."""

from dataclasses import dataclass
from time import perf_counter

import torch
from nerfstudio.cameras.cameras import CameraType
from torch import Tensor

from radnerf_ns.common.dataset import CaptureDataset
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.training.progress import COMPILING
from radnerf_ns.common.waiting import waiting
from radnerf_ns.field.config import PriorName
from radnerf_ns.prior.maps import DepthPrior, Lattice
from radnerf_ns.prior.matches import Matches
from radnerf_ns.prior.sensor import sensor_prior
from radnerf_ns.scene.projection import Projection
from radnerf_ns.scene.survey import Survey

_SENSOR_CELLS = 2**23
"""Of all views together."""
_MOST_STEREO_VIEWS = 16
_RAYS_FOR_STEREO = 1e5
"""A run with fewer training rays for each view would spend over a third of its time on their depth."""
_STEREO_PIXELS, _LEAST_PIXELS, _MOST_PIXELS = 600_000, 50_000, 120_000
"""What the photographs are reduced to for matching: all of them together, and each."""
_PIXELS_PER_CELL = 5
_FAR = 40
"""Times the typical distance. In inverse depth, that is next to infinity."""
_REMEDY = "Give --pipeline.model.depth-prior none."


@dataclass(frozen=True)
class Guidance:
    name: PriorName
    prior: DepthPrior
    seconds: float
    """What finding it took, without compiling."""

    def __str__(self) -> str:
        views = int(self.prior.weights.flatten(1).any(1).sum())
        origin = "the depth maps of" if self.name == "sensor" else "the packaged GNT and matched points, in"
        return f"{origin} {views} views"


def find_guidance(
    wanted: PriorName, dataset: CaptureDataset, survey: Survey, *, rays: float, device: torch.device
) -> Guidance | None:
    """For a run that trains on about so many rays."""
    views, kinds = len(dataset), dataset.cameras.camera_type
    has_maps = any(map(dataset.depth_map, range(views)))
    if wanted in ("auto", "sensor") and has_maps and (guidance := _from_sensor(dataset, survey)):
        return guidance
    if wanted == "sensor":
        raise InputError(f"The training views have no depth maps to use. {_REMEDY}")
    can_match = views > 1 and bool((kinds == CameraType.PERSPECTIVE.value).all())
    if wanted == "stereo" and not can_match:
        raise InputError(f"The GNT's depth needs two or more training views, all perspective. {_REMEDY}")
    pays = can_match and views <= _MOST_STEREO_VIEWS and views * _RAYS_FOR_STEREO <= rays
    return _from_stereo(dataset, survey, device) if wanted == "stereo" or (wanted == "auto" and pays) else None


def _from_sensor(dataset: CaptureDataset, survey: Survey) -> Guidance | None:
    start = perf_counter()
    lattice = Lattice.of(survey.cameras, _sizes(dataset), _SENSOR_CELLS / len(dataset))
    prior = sensor_prior(dataset, lattice, _cameras_and_matches(dataset, survey)[1], survey.bounds.distance)
    return prior and Guidance("sensor", prior, perf_counter() - start)


def _from_stereo(dataset: CaptureDataset, survey: Survey, device: torch.device) -> Guidance:
    from gnt_pretrain_ns.stereo import DepthRange, Stereo  # only the runs that use the GNT wait for it to load
    from radnerf_ns.prior.stereo import stereo_prior

    cameras, matches = _cameras_and_matches(dataset, survey)
    typical = float(matches.distances.median()) if len(matches.distances) else survey.bounds.distance
    pixels = min(max(_STEREO_PIXELS // len(dataset), _LEAST_PIXELS), _MOST_PIXELS)
    stereo = Stereo(dataset, DepthRange(max(survey.bounds.near, typical / 8), typical, _FAR * typical), pixels, device)
    with waiting(COMPILING):
        stereo.warm_up()
    start = perf_counter()
    prior = stereo_prior(stereo, Lattice.of(survey.cameras, _sizes(dataset), pixels / _PIXELS_PER_CELL), cameras)
    matches.add_to(prior)
    return Guidance("stereo", prior, perf_counter() - start)


def _cameras_and_matches(dataset: CaptureDataset, survey: Survey) -> tuple[Projection, Matches]:
    cameras, (points, distances) = Projection.of(dataset.cameras, torch.device("cpu")), survey.matches
    return cameras, Matches.of(torch.from_numpy(points), torch.from_numpy(distances), cameras)


def _sizes(dataset: CaptureDataset) -> Tensor:
    return torch.cat([dataset.cameras.width, dataset.cameras.height], 1)
