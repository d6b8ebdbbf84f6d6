"""The sizes that nobody should have to tune. Parameter shapes follow the capture alone, never the device."""

import math
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from radnerf_ns.common.errors import InputError
from radnerf_ns.common.training.budget import Budget
from radnerf_ns.common.training.request import TrainingRequest
from radnerf_ns.field.config import FieldSizes
from radnerf_ns.field.routing import RoutingName
from radnerf_ns.scene.bounds import Bounds
from radnerf_ns.scene.survey import Survey

_NOMINAL_RAYS_PER_SECOND = {False: 1e5, True: 4e6}
"""Without and with a GPU. They only turn a budget in seconds into a rough count of rays."""
_PATH_DECODERS, _OWN_LEVELS = 8, 2
_LEAST_PATH_SPREAD = 1.1


@dataclass(frozen=True, kw_only=True)
class Sizes(FieldSizes):
    """All that a run's config may leave open, under the same names. It is resolved once, and then recorded there."""

    train_num_rays_per_batch: int


RANGES = {
    "model.num-decoders": (1, 16),
    "model.num-samples": (2, 256),
    "model.sampler-resolution": (16, 512),
    "model.log2-rows": (10, 24),
    "model.finest-resolution": (128, 65536),
    "model.gate.temperature": (1e-3, 1e3),
    "model.learning.decay-share": (1e-3, 1),
    "datamanager.train-num-rays-per-batch": (16, 2**20),
}


def resumed_sizes(request: TrainingRequest) -> dict[str, Any]:
    return request.resumed.extra_state.get("sizes", {}) if request.resumed else {}


def choose_sizes(
    given: dict[str, Any],
    request: TrainingRequest,
    survey: Survey,
    *,
    pixels: int,
    enlarge: int,
    routing: RoutingName,
    on_gpu: bool,
) -> tuple[Sizes, Budget]:
    """What the user has `given` holds, then what a resumed run had. The rest follows the capture and the budget."""
    rays = planned_rays(request.budget, pixels, given.get("train_num_rays_per_batch"), on_gpu=on_gpu)
    rays *= 1 if request.budget else enlarge
    is_path = is_long_path(survey.cameras.c2w[..., 3], survey.cameras.axes, survey.bounds.distance)
    chosen: dict[str, Any] = {
        "num_decoders": _PATH_DECODERS if is_path else 2,
        "form": "sparse",
        "train_num_rays_per_batch": batch_rays(rays, on_gpu=on_gpu),
        "num_samples": samples_per_ray(rays, on_gpu=on_gpu),
        "sampler_resolution": 256,
        "log2_rows": log2_rows(pixels) + int(math.log2(enlarge)),
        "finest_resolution": finest_resolution(survey.bounds, survey.pixel_angle),
        "background": survey.background,
    }
    resumed = resumed_sizes(request)
    if resumed and given.get("form", resumed["form"]) != resumed["form"]:
        raise InputError(f"This run has the {resumed['form']} form. Leave out --pipeline.model.form, or train anew.")
    chosen |= resumed | given | {"appearance": given["appearance"] and resumed.get("appearance", True)}
    can_own = chosen["form"] == "sparse" and chosen["num_decoders"] > 1 and routing in ("ray", "image")
    chosen.setdefault("own_levels", _OWN_LEVELS if is_path and can_own else 0)
    sizes = Sizes(**chosen)
    if sizes.own_levels and not can_own:
        raise InputError(
            "--pipeline.model.own-levels needs the sparse form, two decoders or more, and routing by ray or image."
        )
    return sizes, request.budget or Budget(100 * math.ceil(rays / sizes.train_num_rays_per_batch / 100), None)


def is_long_path(positions: Tensor, axes: Tensor, distance: float) -> bool:
    """Whether cameras [V, 3] go to, and look at, places further apart than the surfaces are from them.

    An orbit goes far and looks at one place. A turn on the spot looks at many from one. Both gain by sharing.
    """
    spreads = (points.var(0, correction=0).sum().sqrt() for points in (positions, positions + distance * axes))
    return all(spread > _LEAST_PATH_SPREAD * distance for spread in spreads)


def log2_rows(pixels: int) -> int:
    """2^18 rows for 6 megapixels. They grow more slowly than pixels, since more views see the same surfaces."""
    return min(max(round(18 + 0.65 * math.log2(pixels / 6e6)), 15), 21)


def finest_resolution(bounds: Bounds, pixel_angle: float) -> int:
    """About one cell for each pixel on the nearer surfaces, in quarter octaves. The box is half the grid's width."""
    cells = 4 * bounds.radius / (bounds.distance * pixel_angle)
    return round(2 ** min(max(round(4 * math.log2(cells)) / 4, 8), 14))


def planned_rays(asked: Budget | None, pixels: int, batch: int | None, *, on_gpu: bool) -> float:
    """About how many rays the run will train on."""
    if asked is None:
        passes, least, most = (12, 6e7, 5e8) if on_gpu else (2.5, 1e7, 4e7)
        return min(max(passes * pixels, least), most)
    by_steps = math.inf if asked.steps is None else asked.steps * (batch or (8192 if on_gpu else 1024))
    return min(by_steps, math.inf if asked.seconds is None else asked.seconds * _NOMINAL_RAYS_PER_SECOND[on_gpu])


def batch_rays(rays: float, *, on_gpu: bool) -> int:
    """Short runs gain more from many steps than from quiet gradients."""
    if on_gpu:
        return 4096 if rays < 4e7 else 8192
    return 1024 if rays < 1.5e6 else 2048 if rays <= 4e7 else 4096


def samples_per_ray(rays: float, *, on_gpu: bool) -> int:
    """Long runs gain more from fine sampling than from more steps."""
    if on_gpu:
        return 32 if rays < 4e7 else 64
    return 20 if rays < 1e7 else 24 if rays <= 4e7 else 32
