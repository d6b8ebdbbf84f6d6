"""A video's frames between rendered ones, which are moved there by their depth. That costs a tenth of rendering."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
from nerfstudio.cameras.cameras import Cameras
from torch import Tensor
from torch.nn import functional

from radnerf_ns.field.rays import axes_of
from radnerf_ns.scene.projection import Projection

_WIDEST_GAP, _LONGEST_GAP = 0.11, 6
"""Between rendered frames: in radians of turn or of parallax, and in frames."""
_TOLERANCE = 0.05
"""A point this share further than a frame's own surface is hidden in it."""
_HIDDEN, _OUTSIDE = 1e-2, 1e-4
"""What a frame counts for where it does not see a point. The other may not either."""
_BORDER, _FILLS = 0.05, 3

Render = Callable[[Cameras], tuple[Tensor, Tensor]]
"""A camera's picture [H, W, 3], and the distances [H, W, 1] along its rays."""


@dataclass(frozen=True)
class _Rendered:
    camera: Projection
    picture: Tensor
    """[3, H, W]"""
    distances: Tensor
    """[1, H, W]"""
    points: Tensor
    """[3, H * W]"""


def frames_along(path: Cameras, render: Render, distance: float) -> Iterator[Tensor]:
    """The pictures [H, W, 3] of pinholes that differ only in pose, and are typically so far from what they see."""
    cameras, c2w = Projection.of(path, path.camera_to_worlds.device), path.camera_to_worlds
    local = cameras.w2c[0] @ path.generate_rays(0).directions.flatten(0, 1).T

    def directions(frame: int) -> Tensor:
        return cameras.w2c[frame].T @ local

    def rendered(frame: int) -> _Rendered:
        picture, distances = (each.permute(2, 0, 1).contiguous() for each in render(path[frame : frame + 1]))
        distances = _with_hard_edges(distances)
        points = cameras.positions[frame].addcmul(distances.flatten(1), directions(frame))
        return _Rendered(cameras[[frame]], picture, distances, points)

    after = rendered(0)
    for first, last in pairwise(rendered_frames(c2w, distance)):
        before, after = after, rendered(last)
        yield before.picture.permute(1, 2, 0)
        for frame in range(first + 1, last):
            yield _between(before, after, (frame - first) / (last - first), cameras[[frame]], directions(frame))
    yield after.picture.permute(1, 2, 0)


def rendered_frames(c2w: Tensor, distance: float) -> list[int]:
    """The first, the last, and as few others as will do."""
    moves, turns = c2w[..., 3].diff(dim=0).norm(dim=1) / distance, axes_of(c2w).diff(dim=0).norm(dim=1)
    so_far, frames = [0, *moves.maximum(turns).cumsum(0).tolist()], [0]
    for frame in range(1, len(c2w)):
        is_last = frame + 1 == len(c2w)
        if is_last or frame - frames[-1] == _LONGEST_GAP or so_far[frame + 1] - so_far[frames[-1]] > _WIDEST_GAP:
            frames.append(frame)
    return frames


def _with_hard_edges(distances: Tensor) -> Tensor:
    """A pixel that is partly of a near surface has a depth between that and the far one. It goes with the near."""
    nearest = -_filtered(-distances, _greatest)
    return nearest.where(distances > (1 + 2 * _TOLERANCE) * nearest, distances)


def _between(before: _Rendered, after: _Rendered, share: float, camera: Projection, directions: Tensor) -> Tensor:
    size = before.distances.shape[1:]
    distances = _nearest(torch.cat([before.points, after.points], 1), camera, *size)
    points = camera.positions[0].addcmul(distances.flatten(), directions)
    total, weight = torch.zeros_like(before.picture), torch.zeros_like(before.distances)
    for frame, closeness in ((before, 1 - share), (after, share)):
        grid = frame.camera(points).unflatten(2, size)
        inside = ((1 - torch.maximum(*grid[0].abs())) / _BORDER).clamp_(_OUTSIDE, 1)
        grid = grid.permute(0, 2, 3, 1)
        theirs = functional.grid_sample(frame.distances[None], grid, "bilinear", "border", False)[0]
        own = (points - frame.camera.positions[0]).square_().sum(0).sqrt_().view(size)
        visibility = ((own / theirs - 1) / _TOLERANCE).square_().add_(1).reciprocal_().add_(_HIDDEN)
        counts = closeness * visibility * inside
        total.addcmul_(counts, functional.grid_sample(frame.picture[None], grid, "bicubic", "border", False)[0])
        weight += counts
    return (total / weight).permute(1, 2, 0)


def _nearest(points: Tensor, camera: Projection, height: int, width: int) -> Tensor:
    """The distances [1, H, W] of the nearest of `points` [3, N] in each pixel. Gaps open onto what is behind."""
    x, y = camera(points)[0]
    # With a border of one pixel, which takes all that falls outside.
    columns, rows = (((at + 1) * (side / 2) + 1).clamp_(0, side + 1).long() for at, side in ((x, width), (y, height)))
    own = (points - camera.positions[0]).square_().sum(0).sqrt_()
    distances = own.new_zeros((height + 2) * (width + 2))
    distances.scatter_reduce_(0, rows * (width + 2) + columns, own, "amin", include_self=False)
    distances = distances.view(1, height + 2, width + 2)[:, 1:-1, 1:-1]
    for _ in range(_FILLS):
        distances = distances.where(distances > 0, _filtered(distances, _greatest))
    # At a depth edge, points between the two surfaces land as specks.
    return _filtered(distances.where(distances > 0, own[::97].median()), _median)


def _filtered(distances: Tensor, of_three: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Tensor:
    """Over 3 x 3 pixels: down, and then across."""
    padded = functional.pad(distances, (1, 1, 1, 1), mode="replicate")
    rows = of_three(padded[:, :-2], padded[:, 1:-1], padded[:, 2:])
    return of_three(rows[..., :-2], rows[..., 1:-1], rows[..., 2:])


def _greatest(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return a.maximum(b).maximum(c)


def _median(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    return c.clamp(a.minimum(b), a.maximum(b))
