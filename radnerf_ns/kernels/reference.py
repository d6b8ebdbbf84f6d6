"""The kernels in plain torch and nerfacc: the specification of the others, and the path for any device."""

import itertools

import nerfacc
import torch
from torch import Tensor
from torch.nn import functional

from radnerf_ns.field.contraction import points_from_u, u_from_t
from radnerf_ns.kernels.hash_levels import PRIME_Y, PRIME_Z, HashLevels
from radnerf_ns.kernels.interface import (
    LEAST_OPACITY,
    LOG_DENSITY_BIAS,
    MAX_LOG_DENSITY,
    MAX_OPTICAL_DEPTH,
    Backend,
    Decoders,
    Style,
)


def cells_from_points(points: Tensor, side: int) -> Tensor:
    """Flat indices [...] of the cells of a side^3 grid that hold `points` [..., 3] of the unit cube."""
    x, y, z = (points * side).int().clamp_(0, side - 1).unbind(-1)
    return torch.add(z, torch.add(y, x, alpha=side), alpha=side).long()


def _chosen(layer: Tensor, choices: Tensor) -> Tensor:
    """[K, inputs, outputs] to [C, R or 1, inputs, outputs]."""
    return layer.index_select(0, choices.flatten()).unflatten(0, choices.shape)


def _mlp(x: Tensor, *layers: Tensor) -> Tensor:
    for depth, layer in enumerate(layers):  # not by matmul, which would copy a layer for each ray that shares it
        x = torch.einsum("...si,...io->...so", x.relu() if depth else x, layer)
    return x


def geometry_from_features(features: Tensor, density_in: Tensor, density_out: Tensor) -> Tensor:
    """The density MLPs, from [L, ..., 4] to [..., GEOMETRY]. The layers' first dimensions broadcast."""
    return _mlp(features.movedim(0, -2).flatten(-2), density_in, density_out)


def rendering_weights(density: Tensor, edges: Tensor, cutoffs: Tensor, *, opaque_end: bool) -> Tensor:
    """[C, R, S], of samples with this `density`."""
    optical_depth = (density * edges.diff()).clamp(max=MAX_OPTICAL_DEPTH)
    if opaque_end:
        optical_depth = functional.pad(optical_depth[..., :-1], (0, 1), value=MAX_OPTICAL_DEPTH)
    is_kept = _weights_from_optical_depth(optical_depth.detach()) > cutoffs[..., None]
    return _weights_from_optical_depth(optical_depth * is_kept)


def composite(weights: Tensor, rgb: Tensor, edges: Tensor) -> Tensor:
    """[C, R, CHANNELS], from `weights` [C, R, S] and each sample's colour [C, R, S, 3]."""
    moments = weights * (edges[:, 1:] + edges[:, :-1]) / 2
    across = 2 * (moments * nerfacc.exclusive_sum(weights) - weights * nerfacc.exclusive_sum(moments))
    sums = torch.stack([weights, moments, across + weights**2 * edges.diff() / 3], -1).sum(-2)
    return torch.cat([nerfacc.accumulate_along_rays(weights, rgb), sums], -1)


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
        choices: Tensor,
        decoders: Decoders,
        style: Style,
    ) -> tuple[Tensor, Tensor]:
        geometry = self._geometry(features.unflatten(1, (len(edges), -1)), choices, decoders)
        density = (geometry[..., 0] + LOG_DENSITY_BIAS).clamp(max=MAX_LOG_DENSITY).exp()
        weights = rendering_weights(density, edges, cutoffs, opaque_end=style.opaque_end)
        if style.deferred:
            shares = weights / (weights.sum(-1, keepdim=True) + LEAST_OPACITY)
            geometry = nerfacc.accumulate_along_rays(shares, geometry)[..., None, :]
        inputs = torch.cat([geometry, ray_features[:, None].expand(*geometry.shape[:-1], -1)], -1)
        rgb = self._logits(inputs, choices, decoders).sigmoid().expand(*weights.shape, 3)
        return composite(weights, rgb, edges), density.detach() * (cutoffs[..., None] < 1)

    def _geometry(self, features: Tensor, choices: Tensor, decoders: Decoders) -> Tensor:
        """The chosen density MLPs: [L, R, S, 4] to [C, R, S, GEOMETRY]."""
        return geometry_from_features(features, *(_chosen(layer, choices) for layer in decoders[:2]))

    def _logits(self, inputs: Tensor, choices: Tensor, decoders: Decoders) -> Tensor:
        """The chosen colour MLPs: [C, R, n, GEOMETRY + V] to [C, R, n, 3]."""
        return _mlp(inputs, *(_chosen(layer, choices) for layer in decoders[2:]))

    @torch.no_grad()
    def update_table(
        self, table: Tensor, gradient: Tensor, square: Tensor, step_size: Tensor, *, decay: float, eps: float
    ) -> None:
        gradient.masked_fill_(step_size == 0, 0)
        square.lerp_(gradient**2, (gradient != 0) * (1 - decay))
        table -= step_size * gradient / (square.sqrt() + eps)
        gradient.zero_()


BACKEND = TorchBackend()
