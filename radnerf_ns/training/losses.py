"""Rad-NeRF's losses. K decoders, R rays, C choices of a decoder for each.
The kernels compute the distortion loss as they composite."""

from torch import Tensor
from torch.nn import functional

from radnerf_ns.kernels.interface import DEPTH, DISTORTION, OPACITY

_SPREAD = 0.1
"""More would hold each ray to the surface that it found first."""


def colour_loss(rgb: Tensor, target: Tensor) -> Tensor:
    return functional.mse_loss(rgb, target)


def mean_over_decoders(values: Tensor, runs: Tensor) -> Tensor:
    """The mean over rays of the mean of `values` [C, R] over the decoders that run [C, R] on each."""
    return (values * (runs / runs.sum(0))).sum(0).mean()


def depth_mutual_loss(depths: Tensor, fused_depth: Tensor, runs: Tensor) -> Tensor:
    """Draws each decoder's depth [C, R] to the fused depth [R], which teaches and does not learn."""
    return mean_over_decoders((depths - fused_depth.detach()).square(), runs)


def depth_prior_loss(rendered: Tensor, known: Tensor, weights: Tensor) -> Tensor:
    """About how far the weights of rays [R, CHANNELS] lie from their `known` contracted distances [R].

    The mean alone would be as content with fog around the surface, or with a floater and a hole behind it.
    """
    misses = (rendered[:, DEPTH] - rendered[:, OPACITY] * known).abs()
    return (weights * (misses + _SPREAD * rendered[:, DISTORTION])).mean()


def cv_loss(load: Tensor) -> Tensor:
    """The squared coefficient of variation of the decoders' loads [K], with the unbiased variance. 0 for K = 1."""
    return (load / load.mean() - 1).square().sum() / max(len(load) - 1, 1)


def opacity_entropy_loss(opacity: Tensor) -> Tensor:
    """Draws each ray's opacity [R] to 0 or 1."""
    return -(opacity * opacity.clamp(min=1e-10).log()).mean()  # the logarithm of an empty ray's is not finite
