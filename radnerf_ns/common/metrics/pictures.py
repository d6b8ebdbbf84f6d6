"""Pictures of a rendering's outputs."""

import base64
import io
from collections.abc import Callable, Sequence

import numpy as np
import torch
from nerfstudio.utils.colormaps import apply_colormap
from PIL import Image, ImageDraw
from torch import Tensor

_LEGEND_LINE = 28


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


def legend_image(names: Sequence[str], colours: np.ndarray) -> Image.Image:
    """A line for each name, after its colour. `colours` are uint8 [n, 3]."""
    image = Image.new("RGB", (440, _LEGEND_LINE * len(names)), (37, 38, 43))
    draw = ImageDraw.Draw(image)
    for row, (name, colour) in enumerate(zip(names, colours.tolist(), strict=True)):
        top = row * _LEGEND_LINE
        draw.rectangle((4, top + 4, 36, top + _LEGEND_LINE - 4), tuple(colour))
        draw.text((48, top + 3), " ".join(name.split()), (220, 220, 220), font_size=18)
    return image
