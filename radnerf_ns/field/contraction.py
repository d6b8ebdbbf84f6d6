"""Unbounded space and unbounded rays, squeezed into finite ranges.

World space is scaled so that the scene of interest fills the cube [-1, 1]^3. Along a ray with a unit direction, `t` is
the distance from its origin, and `u` in (-2, 2) is the contracted distance from its point nearest the centre. Equal
steps of `u` are roughly equal steps through contracted space, wherever the camera stands.
"""

import torch
from torch import Tensor

FAR = 1e3
"""Where rays end, in `t`. Finite, so that every `u` maps back to a point."""


def contract(points: Tensor) -> Tensor:
    """World points [..., 3] to the unit cube, whose inner half holds [-1, 1]^3 undistorted (Mip-NeRF 360, eq. 10)."""
    norm = points.abs().amax(-1, keepdim=True).clamp(min=1)
    return points * ((2 - 1 / norm) / (4 * norm)) + 0.5


def _closest_approach(origins: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
    """The `t` [R, 1] at which each ray passes the centre, and the length [R, 1] over which it stays about that near."""
    middle = -(origins * directions).sum(-1, keepdim=True)
    return middle, (origins + middle * directions).norm(dim=-1, keepdim=True).clamp(min=1)


def u_from_t(origins: Tensor, directions: Tensor, t: Tensor) -> Tensor:
    """Contracted distances [R, n] of distances `t` [R, n] along rays [R, 3]."""
    middle, reach = _closest_approach(origins, directions)
    x = (t - middle) / reach
    norm = x.abs().clamp(min=1)
    return x * (2 - 1 / norm) / norm


def t_from_u(origins: Tensor, directions: Tensor, u: Tensor) -> Tensor:
    """The inverse of `u_from_t`."""
    middle, reach = _closest_approach(origins, directions)
    norm = u.abs().clamp(min=1)
    return middle + reach * u / (norm * (2 - norm))


def points_from_u(origins: Tensor, directions: Tensor, u: Tensor) -> Tensor:
    """Contracted points [R, n, 3] at contracted distances `u` [R, n]."""
    return contract(torch.addcmul(origins[:, None], t_from_u(origins, directions, u)[..., None], directions[:, None]))
