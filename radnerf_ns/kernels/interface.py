"""What every back end computes.

Shapes: R rays, S samples a ray, N = R * S points, L levels, K decoders of hidden width H, C of which
are chosen for each ray, and V ray features. Tensors are contiguous float32 unless said otherwise. `u` and `t` are the
distances of `radnerf_ns.field.contraction`.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor

from radnerf_ns.kernels.hash_levels import HashLevels

GEOMETRY = 16
"""Outputs of a density MLP. The first is the log density, and the colour MLP reads them all."""
LOG_DENSITY_BIAS = -0.7
"""Added to that output, it sets an untrained field's haze. In a denser one the background forms as a cloud before
each camera; in a clearer one plain walls fall away to the background."""
MAX_LOG_DENSITY = 15.0
"""Keeps the density finite."""
MAX_OPTICAL_DEPTH = 16.0
"""A sample of this optical depth is opaque in float32. More would only magnify rounding errors in its gradient."""
LEAST_OPACITY = 1e-3
"""Added to a ray's opacity before it divides, so that an empty ray's mean geometry is 0."""
OPACITY, DEPTH, DISTORTION, CHANNELS = 3, 4, 5, 6
"""A rendered ray's channels: three of colour, then with weights w and midpoints u the sums of w, of w * u, and of
w_i * w_j * |u_i - u_j| (Mip-NeRF 360's distortion, eq. 15)."""


class Decoders(NamedTuple):
    """Weights of K pairs of ReLU MLPs without biases, each stored as [K, inputs, outputs]."""

    density_in: Tensor
    """[K, 4 * L, H]"""
    density_out: Tensor
    """[K, H, GEOMETRY]"""
    colour_in: Tensor
    """[K, GEOMETRY + V, H]"""
    colour_hidden: Tensor
    """[K, H, H]"""
    colour_out: Tensor
    """[K, H, 3], followed by a sigmoid"""


class Style(NamedTuple):
    """How samples make a ray's colour."""

    opaque_end: bool
    """The last sample is opaque."""
    deferred: bool
    """The colour MLP runs once, on the samples' mean geometry by weight (SNeRG's deferred shading), and not on each."""


class Backend(ABC):
    name: str
    is_graph_safe = False
    """Whether a training step can be recorded as a CUDA graph."""

    @abstractmethod
    def cast(self, lattices: Tensor, lenses: Tensor, c2w: Tensor, views: Tensor, xy: Tensor) -> tuple[Tensor, Tensor]:
        """Origins [R, 3] and unit directions [R, 3] of the rays through points `xy` [R, 2] of images `views` [R].

        `xy` runs from 0 to 1 across an image. View v has the pose `c2w[v]` [3, 4], and its camera-space directions
        are interpolated in `lattices[lenses[v]]` [n, n, 3]. Indices are int64.
        """

    @abstractmethod
    def sample(
        self,
        origins: Tensor,  # [R, 3]
        directions: Tensor,  # [R, 3]
        limits: Tensor,  # [R, 2], near and far t
        jitter: Tensor,  # [R], from 0 to 1
        grid: Tensor,  # [G, G, G], densities in contracted space
        *,
        samples: int,
        probes: int,
        floor: float,
    ) -> tuple[Tensor, Tensor]:
        """Edges [R, S + 1] in u of each ray's samples, and their contracted midpoints [R, S, 3].

        The ray is cut into `probes` equal steps of u, and each takes the density of the grid's cell at its middle.
        A step's mass is its rendering weight plus `floor / probes`. Edge i is quantile (i + jitter) / (S + 1).
        """

    @abstractmethod
    def encode(self, points: Tensor, table: Tensor, levels: HashLevels) -> Tensor:
        """Features [L, N, 4] of `points` [N, 3] in the unit cube, trilinear in `table` [rows, 4].

        Differentiable in the table, whose gradient is added to `table.grad`, and in the points.
        """

    @abstractmethod
    def render(
        self,
        features: Tensor,  # [L, N, 4]
        ray_features: Tensor,  # [R, V], the encoded direction and any appearance vector; V is a multiple of 16
        edges: Tensor,  # [R, S + 1]
        cutoffs: Tensor,  # [C, R]
        choices: Tensor,  # [C, R] int64, which decoders run on each ray; or [C, 1] for all rays
        decoders: Decoders,
        style: Style,
    ) -> tuple[Tensor, Tensor]:
        """Each chosen decoder's rendering [C, R, CHANNELS], and its densities [C, R, S] per unit of u.

        A sample whose weight is not above its ray's cutoff counts as empty, so a back end may skip it. A cutoff of 1
        or more skips the ray, and its densities read 0. The rendering is differentiable in the features, the ray
        features and the decoders.
        """

    @abstractmethod
    def update_table(
        self, table: Tensor, gradient: Tensor, square: Tensor, step_size: Tensor, *, decay: float, eps: float
    ) -> None:
        """One RMSprop step of `step_size` [], in place, on the entries of `table` [rows, 4] whose `gradient` is not 0.

        `square` [rows, 4] is their running mean of squared gradients. Clears `gradient`, and with a step size of 0
        does no more, even if that is not finite.
        """
