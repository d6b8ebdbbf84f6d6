"""Which prior a capture has, and a run can afford."""

import math
from dataclasses import dataclass
from time import perf_counter

import torch
from nerfstudio.cameras.cameras import CameraType
from torch import Tensor

from radnerf_ns.common.dataset import CaptureDataset, sizes_of
from radnerf_ns.common.errors import InputError
from radnerf_ns.field.config import PriorName
from radnerf_ns.prior.maps import DepthPrior, Lattice
from radnerf_ns.prior.matches import ENOUGH_MATCHES, Matches
from radnerf_ns.prior.sensor import sensor_prior
from radnerf_ns.scene.bounds import Bounds
from radnerf_ns.scene.projection import Projection
from radnerf_ns.scene.survey import Survey

_SENSOR_CELLS = 2**23
"""Of all views together."""
_PIXELS_PER_RAY = 30
"""Reading more pixels of depth for each training ray would take over a tenth of the run."""
_MOST_STEREO_VIEWS = 16
_RAYS_FOR_STEREO = 1e5
"""A run with fewer training rays for each view would spend over a third of its time on their depth."""
_STEREO_PIXELS, _LEAST_PIXELS, _MOST_PIXELS = 600_000, 50_000, 120_000
"""What the photographs are reduced to for matching: all of them together, and each."""
_PIXELS_PER_CELL = 5
_REMEDY = "Give --pipeline.model.depth-prior none."


@dataclass(frozen=True)
class Guidance:
    name: PriorName = "none"
    prior: DepthPrior | None = None
    seconds: float = 0.0
    """What the search took, without compiling, also if it came to nothing."""

    def __str__(self) -> str:
        if self.prior is None:
            return "none"
        origin = "the depth maps of" if self.name == "sensor" else "the packaged GNT and matched points, in"
        return f"{origin} {int(self.prior.weights.flatten(1).any(1).sum())} views"


def find_guidance(
    wanted: PriorName, dataset: CaptureDataset, survey: Survey, *, rays: float, device: torch.device
) -> Guidance:
    """For a run that trains on about so many rays."""
    views, kinds, seconds = len(dataset), dataset.cameras.camera_type, 0.0
    if wanted in ("auto", "sensor") and any(map(dataset.depth_map, range(views))):
        prior, seconds = _from_sensor(dataset, survey, rays)
        if prior is not None:
            return Guidance("sensor", prior, seconds)
    if wanted == "sensor":
        raise InputError(f"The training views have no depth maps to use. {_REMEDY}")
    can_match = views > 1 and bool((kinds == CameraType.PERSPECTIVE.value).all())
    if wanted == "stereo" and not can_match:
        raise InputError(f"The GNT's depth needs two or more training views, all perspective. {_REMEDY}")
    pays = can_match and views <= _MOST_STEREO_VIEWS and views * _RAYS_FOR_STEREO <= rays
    if wanted == "stereo" or (wanted == "auto" and pays):
        prior, more = _from_stereo(dataset, survey, device)
        return Guidance("none" if prior is None else "stereo", prior, seconds + more)
    return Guidance(seconds=seconds)


def _from_sensor(dataset: CaptureDataset, survey: Survey, rays: float) -> tuple[DepthPrior | None, float]:
    start = perf_counter()
    sizes, with_maps = sizes_of(dataset.cameras), [view for view in range(len(dataset)) if dataset.depth_map(view)]
    lattice = Lattice.of(survey.cameras, sizes, _SENSOR_CELLS / len(dataset))
    every = math.ceil(int(sizes[with_maps].prod(1).sum()) / max(_PIXELS_PER_RAY * rays, _SENSOR_CELLS))
    matches = _cameras_and_matches(dataset, survey)[1]
    prior = sensor_prior(dataset, lattice, matches, survey.bounds.distance, set(with_maps[::every]))
    return prior, perf_counter() - start


def _from_stereo(dataset: CaptureDataset, survey: Survey, device: torch.device) -> tuple[DepthPrior | None, float]:
    from radnerf_ns.prior.stereo import ready_stereo, stereo_prior  # only the runs that use the GNT wait for it

    cameras, matches = _cameras_and_matches(dataset, survey)
    near, typical = _depth_range(matches.distances, survey.bounds)
    pixels = min(max(_STEREO_PIXELS // len(dataset), _LEAST_PIXELS), _MOST_PIXELS)
    stereo = ready_stereo(dataset, near=near, typical=typical, pixels=pixels, device=device)
    start = perf_counter()
    prior = stereo_prior(
        stereo, Lattice.of(survey.cameras, sizes_of(dataset.cameras), pixels / _PIXELS_PER_CELL), cameras
    )
    if prior is not None:
        matches.add_to(prior)
    return prior, perf_counter() - start


def _depth_range(matched: Tensor, bounds: Bounds) -> tuple[float, float]:
    """The near and the typical distance. Every halving of the first spreads the GNT's samples twice as thinly."""
    typical = float(matched.median()) if len(matched) else 2 * bounds.distance  # the cameras' from what they aim at
    if len(matched) < ENOUGH_MATCHES:
        return typical / 4, typical
    return max(float(matched.quantile(0.02)) / 2, typical / 8), typical


def _cameras_and_matches(dataset: CaptureDataset, survey: Survey) -> tuple[Projection, Matches]:
    cameras, (points, distances) = Projection.of(dataset.cameras, torch.device("cpu")), survey.matches
    return cameras, Matches.of(torch.from_numpy(points), torch.from_numpy(distances), cameras)
