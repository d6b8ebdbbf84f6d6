"""Pictures of a rendering's outputs, for `ns-eval` to save."""

from nerfstudio.utils.colormaps import apply_colormap
from torch import Tensor


def depth_picture(outputs: dict[str, Tensor]) -> Tensor:
    """Coloured by disparity, so that the far background does not flatten the rest."""
    disparity = 1 / outputs["depth"]
    shade = 1 - (disparity / disparity[::4, ::4].quantile(0.98)).clamp(max=1)
    return 1 + (apply_colormap(shade) - 1) * outputs["accumulation"]
