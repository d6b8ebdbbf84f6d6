"""Pictures of a rendering's outputs, for `ns-eval` to save."""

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
