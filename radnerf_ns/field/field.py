"""The Rad-NeRF field: one hash grid, K decoders and a gate that assigns rays to them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from radnerf_ns.field import harmonics
from radnerf_ns.field.appearance import APPEARANCE
from radnerf_ns.field.assignment import Assignment, best_two, every_decoder
from radnerf_ns.field.config import FieldConfig, FieldSizes
from radnerf_ns.field.contraction import FAR, contract, t_from_u, u_from_t
from radnerf_ns.field.own_levels import OwnLevels
from radnerf_ns.field.rays import Rays
from radnerf_ns.field.routing import fuse, routing_class
from radnerf_ns.field.sampler import GridSampler, Sampler, Samples
from radnerf_ns.kernels.hash_levels import FEATURES, HashLevels, initial_table
from radnerf_ns.kernels.interface import DEPTH, GEOMETRY, OPACITY, Backend, Decoders, Style
from radnerf_ns.kernels.reference import geometry_from_features

LEVELS, COARSEST = 8, 16
CUTOFF = 1e-3
"""A sample that adds less than this to a pixel, a quarter of an 8-bit step, counts as empty."""
_MIN_OPACITY = 0.1
"""A ray with less has hit nothing, and has no depth or normal."""
_EMPTY_DEPTH = 1.75
_SAMPLER_FLOOR = {"published": 0.1, "sparse": 0.05}
_OWN_VARIANCE = {"published": 0.25, "sparse": 0.0}
"""The share of a decoder's first weights that is its own."""


@dataclass(frozen=True, kw_only=True)
class Rendering:
    """What the decoders make of R rays, with C choices for each."""

    rendered: Tensor
    """[C, R, CHANNELS], as `kernels.interface` lays it out. 0 where a choice does not run."""
    scores: Tensor
    """[K, R], the gate's."""
    assignment: Assignment
    fused: Tensor
    """[R, CHANNELS]"""
    samples: Samples
    density: Tensor
    """[R, S], the greatest of the decoders that run on all rays."""
    expert_loads: Tensor | None
    """With routing by point, how many samples each feature MLP expects."""


class Field(nn.Module):
    """Rays, distances and normals are in the cameras' frame; `centre` and `radius` map it to the field's own."""

    centre: Tensor
    radius: Tensor
    near: Tensor
    background_colour: Tensor
    """[3], behind everything."""

    def __init__(self, config: FieldConfig, sizes: FieldSizes, backend: Backend) -> None:
        super().__init__()
        self.sizes = sizes
        self.backend = backend
        self.is_sparse = sizes.form == "sparse"
        shared = LEVELS - sizes.own_levels
        finest_shared = _resolution(shared - 1, sizes.finest_resolution)
        self.levels = HashLevels(count=shared, log2_rows=sizes.log2_rows, coarsest=COARSEST, finest=finest_shared)
        self.table = nn.Parameter(initial_table(self.levels.rows))
        self.own_levels: OwnLevels | None = None
        if sizes.own_levels:
            self.own_levels = OwnLevels(
                backend,
                decoders=sizes.num_decoders,
                count=sizes.own_levels,
                log2_rows=sizes.log2_rows + 1,  # neighbouring decoders each hold the surfaces that both see
                coarsest=_resolution(shared, sizes.finest_resolution),
                finest=sizes.finest_resolution,
            )
        routing = routing_class(config.routing, sizes.num_decoders)
        density_mlps, self.decoder_count = routing.mlp_counts(sizes.num_decoders)
        ray_features = harmonics.COUNT + APPEARANCE * sizes.appearance
        decoders = _initial_decoders(
            density_mlps, self.decoder_count, config.hidden_width, ray_features, _OWN_VARIANCE[sizes.form]
        )
        self.decoders = nn.ParameterDict(decoders._asdict())
        self.routing = routing(
            sizes.num_decoders,
            config.gate,
            features=LEVELS * FEATURES,
            width=config.hidden_width,
            is_sparse=self.is_sparse,
        )
        self.sampler: Sampler = GridSampler(
            backend, samples=sizes.num_samples, side=sizes.sampler_resolution, floor=_SAMPLER_FLOOR[sizes.form]
        )
        self.noise_rows = 2 + self.routing.noise_per_sample * sizes.num_samples
        """How many random numbers a training ray takes."""
        self.harmonics = harmonics.Harmonics()
        self.register_buffer("centre", torch.zeros(3))
        self.register_buffer("radius", torch.ones(()))
        self.register_buffer("near", torch.zeros(()))
        self.register_buffer("background_colour", torch.ones(3))

    def tables(self) -> dict[str, tuple[nn.Parameter, HashLevels]]:
        own = {} if self.own_levels is None else {"own_table": (self.own_levels.table, self.own_levels.levels)}
        return {"table": (self.table, self.levels), **own}

    def fit(self, camera_positions: Tensor, *, centre: Tensor, radius: float, near: float, background: Tensor) -> None:
        """Fits an untrained field to a capture."""
        self.centre.copy_(centre)
        self.radius.fill_(radius)
        self.near.fill_(near)
        self.background_colour.copy_(background)
        self.routing.fit_cameras(camera_positions)

    def start_at(self, points: Tensor) -> None:
        """Tells an untrained field's sampler of surface points [N, 3]."""
        self.sampler.start_at(contract(self._to_field(points)))

    def forward(
        self,
        rays: Rays,
        *,
        noise: Tensor | None = None,  # [noise_rows, R], uniform, in training
        cutoff: Tensor | float = CUTOFF,  # [R]
        fused_only: bool = False,  # skip whatever the gate keeps out of `fused`
    ) -> Rendering:
        scores = self.routing.scores(rays)
        jitter, draws, expert_noise = (None, None, None) if noise is None else (noise[0], noise[1], noise[2:])
        assignment = best_two(scores, draws) if self.is_sparse and len(scores) > 1 else every_decoder(scores)
        choices, weights, paired = assignment.choices, assignment.weights, assignment.paired
        cutoffs = cutoff / weights if fused_only else (~assignment.runs()).float().add_(cutoff)
        samples, points = self._sample(rays, jitter)
        ray_features = self.harmonics(rays.directions.detach())
        if rays.appearance is not None:
            ray_features = torch.cat([ray_features, rays.appearance], -1)
        edges, count = samples.edges, len(points)
        if paired is None:
            choices = choices[:, :1]
        else:  # a second choice goes as one more ray, since its features may be its own
            points, edges, ray_features = (
                torch.cat([x, x.index_select(0, paired)]) for x in (points, edges, ray_features)
            )
            choices, cutoffs = (torch.cat([x[0], x[1].take(paired)])[None] for x in (choices, cutoffs))
        features, expert_loads = self._features(points, choices[0], expert_noise, learns=True)
        style = Style(opaque_end=self.sizes.background == "scene" and rays.crop is None, deferred=self.is_sparse)
        rendered, density = self.backend.render(
            features, ray_features, edges, cutoffs.contiguous(), choices, self._decoders(), style
        )
        if paired is not None:
            first, second = rendered[0].split([count, len(paired)])
            rendered = torch.stack([first, torch.zeros_like(first).index_copy_(0, paired, second)])
        return Rendering(
            rendered=rendered,
            scores=scores,
            assignment=assignment,
            fused=fuse(weights, rendered),
            samples=samples,
            density=density[0, :count] if len(density) == 1 else density.amax(0),
            expert_loads=expert_loads,
        )

    def _sample(self, rays: Rays, jitter: Tensor | None) -> tuple[Samples, Tensor]:
        """The samples, and their points again, through which a gradient reaches rays that want one."""
        if rays.crop is None:
            limits = functional.pad((self.near / self.radius).expand(len(rays.origins), 1), (0, 1), value=FAR)
        else:
            limits = (rays.crop / self.radius).clamp(max=FAR)
        origins, directions = self._to_field(rays.origins), rays.directions
        jitter = torch.full_like(limits[:, 0], 0.5) if jitter is None else jitter
        samples = self.sampler(origins.detach(), directions.detach(), limits, jitter)
        if not directions.requires_grad:
            return samples, samples.points
        t = t_from_u(origins.detach(), directions.detach(), (samples.edges[:, 1:] + samples.edges[:, :-1]) / 2)
        return samples, contract(torch.addcmul(origins[:, None], t[..., None], directions[:, None]))

    def _features(
        self, points: Tensor, owners: Tensor, noise: Tensor | None, *, learns: bool
    ) -> tuple[Tensor, Tensor | None]:
        """At `points` [R, S, 3], for the decoders `owners` [R]. And the loads of any experts."""
        features = self.backend.encode(points.view(-1, 3), self.table if learns else self.table.detach(), self.levels)
        if self.own_levels is not None:
            features = torch.cat([features, self.own_levels(points, owners, learns=learns)])
        return self.routing.route_features(features, noise)

    def _decoders(self) -> Decoders:
        """A layer that all share is stored once."""
        layers = Decoders(**self.decoders)
        return Decoders(
            *(layer if len(layer) == self.decoder_count else layer.repeat(self.decoder_count, 1, 1) for layer in layers)
        )

    def distances(self, origins: Tensor, directions: Tensor, rendered: Tensor) -> Tensor:
        """How far [R, 1] each ray goes in `rendered` [R, CHANNELS]. An empty ray ends past the box."""
        opacity = rendered[:, OPACITY, None]
        # Not at the far plane, next to which nerfstudio's colour maps would show everything else as one colour.
        u = (rendered[:, DEPTH, None] / opacity).where(opacity > _MIN_OPACITY, _EMPTY_DEPTH)
        return t_from_u(self._to_field(origins), directions, u).clamp(0, FAR) * self.radius

    def contracted(self, rays: Rays, distances: Tensor) -> Tensor:
        """Distances [R] along rays, as `rendered` has them."""
        origins, directions = self._to_field(rays.origins).detach(), rays.directions.detach()
        return u_from_t(origins, directions, distances[:, None] / self.radius)[:, 0]

    def normals(self, points: Tensor, scores: Tensor) -> Tensor:
        """Unit normals [R, 3] at `points` [R, 3]: downhill in the log densities, mixed by `scores` [K, R]."""
        with torch.enable_grad():
            points = self._to_field(points).detach().requires_grad_()
            owners = scores.max(0).indices
            if self.own_levels is not None:  # one decoder's features mean nothing to another
                scores = torch.zeros_like(scores).scatter_(0, owners[None], 1)
            features, _ = self._features(contract(points)[:, None], owners, None, learns=False)
            log_density = geometry_from_features(features, *self._decoders()[:2])[..., 0]
            (slope,) = torch.autograd.grad(log_density, points, scores)
        return functional.normalize(-slope, dim=-1)

    def _to_field(self, points: Tensor) -> Tensor:
        return (points - self.centre) / self.radius


def over_background(rendered: Tensor, background: Tensor) -> Tensor:
    """The colours [..., 3] of `rendered` [..., CHANNELS] in front of `background`."""
    return rendered[..., :3] + (1 - rendered[..., OPACITY, None]) * background


def _resolution(level: int, finest: int) -> int:
    return round(COARSEST * (finest / COARSEST) ** (level / (LEVELS - 1)))


def _initial_decoders(densities: int, colours: int, width: int, ray_features: int, own_variance: float) -> Decoders:
    """Glorot weights, mostly shared, so that the decoders read the table alike. A soft gate needs them to differ."""

    def layer(copies: int, *shape: int) -> Tensor:
        draws = torch.empty(1 + copies, *shape).uniform_(-1, 1) * math.sqrt(6 / sum(shape))
        return math.sqrt(1 - own_variance) * draws[:1] + math.sqrt(own_variance) * draws[1:]

    return Decoders(
        layer(densities, LEVELS * FEATURES, width),
        layer(densities, width, GEOMETRY),
        layer(colours, GEOMETRY + ray_features, width),
        layer(colours, width, width),
        layer(colours, width, 3),
    )
