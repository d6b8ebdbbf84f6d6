"""The kernels in plain torch and nerfacc: the specification of the others, and the path for any device."""

import itertools

import nerfacc
import torch
from torch import Tensor
from torch.nn import functional

from radnerf_ns.field.contraction import points_from_u, u_from_t
from radnerf_ns.kernels.hash_levels import PRIME_Y, PRIME_Z, HashLevels
from radnerf_ns.kernels.interface import LOG_DENSITY_BIAS, MAX_LOG_DENSITY, MAX_OPTICAL_DEPTH, Backend, Decoders


def cells_from_points(points: Tensor, side: int) -> Tensor:
    """Flat indices [...] of the cells of a side^3 grid that hold `points` [..., 3] of the unit cube."""
    x, y, z = (points * side).int().clamp_(0, side - 1).unbind(-1)
    return torch.add(z, torch.add(y, x, alpha=side), alpha=side).long()


def geometry_from_features(features: Tensor, decoders: Decoders) -> Tensor:
    """The density MLPs: [L, N, 4] to [K, N, GEOMETRY]."""
    return (features.transpose(0, 1).flatten(1) @ decoders.density_in).relu() @ decoders.density_out


def composite(
    log_density: Tensor, rgb: Tensor, edges: Tensor, cutoffs: Tensor, *, opaque_end: bool
) -> tuple[Tensor, Tensor]:
    """`Backend.render` from each sample's log density [K, R, S], before its bias, and colour [K, R, S, 3]."""
    steps, middles = edges.diff(), (edges[:, 1:] + edges[:, :-1]) / 2
    density = (log_density + LOG_DENSITY_BIAS).clamp(max=MAX_LOG_DENSITY).exp()
    optical_depth = (density * steps).clamp(max=MAX_OPTICAL_DEPTH)
    if opaque_end:
        optical_depth = functional.pad(optical_depth[..., :-1], (0, 1), value=MAX_OPTICAL_DEPTH)
    is_kept = _weights_from_optical_depth(optical_depth.detach()) > cutoffs[..., None]
    weights = _weights_from_optical_depth(optical_depth * is_kept)
    moments = weights * middles
    across = 2 * (moments * nerfacc.exclusive_sum(weights) - weights * nerfacc.exclusive_sum(moments))
    sums = torch.stack([weights, moments, across + weights**2 * steps / 3], -1).sum(-2)
    rendered = torch.cat([nerfacc.accumulate_along_rays(weights, rgb), sums], -1)
    return rendered, density.detach() * (cutoffs[..., None] < 1)


def _weights_from_optical_depth(optical_depth: Tensor) -> Tensor:
    return nerfacc.render_weight_from_density(
        torch.zeros_like(optical_depth), torch.ones_like(optical_depth), optical_depth
    )[0]


class TorchBackend(Backend):
    name = "torch"

    def cast(self, lattices: Tensor, lenses: Tensor, c2w: Tensor, views: Tensor, xy: Tensor) -> tuple[Tensor, Tensor]:
        cells = lattices.shape[1] - 1
        corner = (xy * cells).floor().clamp(0, cells - 1)
        (x, y), (right, down), lens = corner.long().unbind(-1), (xy * cells - corner).split(1, -1), lenses[views]
        top, bottom = (lattices[lens, row, x].lerp(lattices[lens, row, x + 1], right) for row in (y, y + 1))
        poses = c2w[views]
        directions = (poses[:, :, :3] * top.lerp(bottom, down)[:, None]).sum(-1)
        return poses[:, :, 3].contiguous(), functional.normalize(directions, dim=-1)

    def sample(
        self,
        origins: Tensor,
        directions: Tensor,
        limits: Tensor,
        jitter: Tensor,
        grid: Tensor,
        *,
        samples: int,
        probes: int,
        floor: float,
    ) -> tuple[Tensor, Tensor]:
        start, end = u_from_t(origins, directions, limits).split(1, -1)
        step = (end - start) / probes
        probed = points_from_u(origins, directions, start + step * (torch.arange(probes, device=grid.device) + 0.5))
        mass = _weights_from_optical_depth(grid.flatten()[cells_from_points(probed, len(grid))] * step) + floor / probes
        above = mass.cumsum(-1)
        quantiles = (torch.arange(samples + 1, device=grid.device) + jitter[:, None]) / (samples + 1) * above[:, -1:]
        probe = torch.searchsorted(above, quantiles).clamp(max=probes - 1)
        edges = start + step * (probe + 1 - (above.gather(1, probe) - quantiles) / mass.gather(1, probe))
        return edges, points_from_u(origins, directions, (edges[:, 1:] + edges[:, :-1]) / 2)

    def encode(self, points: Tensor, table: Tensor, levels: HashLevels) -> Tensor:
        first, size, side = levels.extents.long()[:, :, None].unbind(1)
        position = points * levels.scales[:, None, None] + 0.5
        cell = position.detach().floor()
        shares, cell = (1 - (position - cell), position - cell), cell.long()
        rows, weights = [], []
        for i, j, k in itertools.product((0, 1), repeat=3):
            x, y, z = cell[..., 0] + i, cell[..., 1] + j, cell[..., 2] + k
            rows.append(first + torch.where(side > 0, x + side * (y + side * z), x ^ y * PRIME_Y ^ z * PRIME_Z) % size)
            weights.append(shares[i][..., 0] * shares[j][..., 1] * shares[k][..., 2])
        corners = table.index_select(0, torch.cat(rows).flatten()).view(8, levels.count, len(points), table.shape[1])
        return (corners * torch.stack(weights)[..., None]).sum(0)

    def render(
        self,
        features: Tensor,
        ray_features: Tensor,
        edges: Tensor,
        cutoffs: Tensor,
        decoders: Decoders,
        *,
        opaque_end: bool,
    ) -> tuple[Tensor, Tensor]:
        shape = (*cutoffs.shape, edges.shape[1] - 1)
        geometry = geometry_from_features(features, decoders)
        inputs = torch.cat([geometry, ray_features[:, None].expand(*shape, -1).flatten(1, 2)], -1)
        rgb = (((inputs @ decoders.colour_in).relu() @ decoders.colour_hidden).relu() @ decoders.colour_out).sigmoid()
        return composite(geometry[..., 0].view(shape), rgb.view(*shape, 3), edges, cutoffs, opaque_end=opaque_end)

    @torch.no_grad()
    def update_table(
        self, table: Tensor, gradient: Tensor, square: Tensor, step_size: Tensor, *, decay: float, eps: float
    ) -> None:
        gradient.masked_fill_(step_size == 0, 0)
        square.lerp_(gradient**2, (gradient != 0) * (1 - decay))
        table -= step_size * gradient / (square.sqrt() + eps)
        gradient.zero_()


BACKEND = TorchBackend()
