"""Rad-NeRF's losses. K decoders, R rays. The kernels compute the distortion loss as they composite."""

from torch import Tensor
from torch.nn import functional


def colour_loss(rgb: Tensor, target: Tensor) -> Tensor:
    return functional.mse_loss(rgb, target)


def depth_mutual_loss(depths: Tensor, fused_depth: Tensor) -> Tensor:
    """Draws each decoder's depth [K, R] to the fused depth [R], which teaches and does not learn."""
    return functional.mse_loss(depths, fused_depth.detach().expand_as(depths))


def cv_loss(load: Tensor) -> Tensor:
    """The squared coefficient of variation of the decoders' loads [K], with the unbiased variance. 0 for K = 1."""
    return (load / load.mean() - 1).square().sum() / max(len(load) - 1, 1)


def opacity_entropy_loss(opacity: Tensor) -> Tensor:
    """Draws each ray's opacity [R] to 0 or 1."""
    return -(opacity * opacity.clamp(min=1e-10).log()).mean()  # the logarithm of an empty ray's is not finite
