"""Pictures of a rendering's outputs."""

import base64
import io
from collections.abc import Callable

import torch
from nerfstudio.utils.colormaps import apply_colormap
from torch import Tensor


def disparity_colours(depth: Tensor, like: Tensor) -> Tensor:
    """Colours [H, W, 3] on the scale of `like`, by disparity so that the far background does not flatten the rest.

    Unknown depths are black.
    """
    shade = 1 - (1 / depth / (1 / like[::4, ::4]).quantile(0.98)).clamp(max=1)
    return apply_colormap(shade.nan_to_num()) * depth.isfinite()


def depth_picture(outputs: dict[str, Tensor]) -> Tensor:
    """White where nothing is."""
    return 1 + (disparity_colours(outputs["depth"], outputs["depth"]) - 1) * outputs["accumulation"]


def principal_colours(features: Tensor) -> Tensor:
    """Colours [R, 3] from the first three principal components of features [R, C]."""
    centred = features - features.mean(0)
    variances, axes = (part[..., -3:] for part in torch.linalg.eigh(centred.T @ centred / len(centred)))
    # An axis's sign is arbitrary, and would flicker from frame to frame.
    axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
    return (centred @ axes / variances.clamp(min=1e-12).sqrt()).sigmoid().flip(-1)


def png_uri(save: Callable[..., object]) -> str:
    """A picture as a data URI, from its `save` or `savefig`."""
    save(file := io.BytesIO(), format="png")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
