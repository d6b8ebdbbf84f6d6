"""The sizes that nobody should have to tune. Parameter shapes follow the capture alone, never the device."""

import math

from radnerf_ns.bounds import Bounds
from radnerf_ns.common.budget import Budget

_NOMINAL_RAYS_PER_SECOND = {False: 1e5, True: 4e6}
"""Without and with a GPU. They only turn a budget in seconds into a rough count of rays."""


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
    return 1024 if rays < 1e7 else 2048


def samples_per_ray(rays: float, *, on_gpu: bool) -> int:
    """Long runs gain more from fine sampling than from more steps."""
    if on_gpu:
        return 32 if rays < 4e7 else 64
    return 24 if rays <= 4e7 else 48


def sampler_resolution(rays: float) -> int:
    """A finer grid places samples better, but takes more rays to learn."""
    return 128 if rays < 1e7 else 256
