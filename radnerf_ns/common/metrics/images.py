"""Scores of a rendering against a photograph. Images are [H,W,3] in [0,1]; a mask [H,W] is true where pixels count."""

import torch
from torch import Tensor

from radnerf_ns.common.metrics.lpips import load_lpips
from radnerf_ns.common.metrics.pictures import depth_picture

SSIM_RADIUS = 5
SSIM_SIGMA = 1.5
_LEAST_ERROR = 1e-10
"""A perfect picture scores 100 dB, since JSON has no infinity."""


@torch.no_grad()
def image_scores(prediction: Tensor, target: Tensor, mask: Tensor | None = None) -> dict[str, float]:
    """`psnr`, `ssim` and, if its weights can be had, `lpips`. A score is NaN when it has no pixel to average over."""
    prediction, target = prediction.float(), target.float()
    if mask is None:
        mask = torch.ones_like(target[..., 0], dtype=torch.bool)
    scores = {"psnr": psnr, "ssim": ssim, "lpips": load_lpips()}
    return {name: float(score(prediction, target, mask)) for name, score in scores.items() if score is not None}


def scores_and_pictures(
    outputs: dict[str, Tensor], batch: dict[str, Tensor]
) -> tuple[dict[str, float], dict[str, Tensor]]:
    """Of a model's outputs for a test view: what every method gives nerfstudio."""
    rgb = outputs["rgb"]
    pictures = {"img": torch.cat([batch["image"].to(rgb.device), rgb], 1), "depth": depth_picture(outputs)}
    return view_scores(rgb, batch), pictures


def view_scores(rgb: Tensor, batch: dict[str, Tensor]) -> dict[str, float]:
    """`image_scores` against a test view's photograph, within its mask."""
    mask = batch["mask"][..., 0].to(rgb.device) if "mask" in batch else None
    return image_scores(rgb, batch["image"].to(rgb.device), mask)


def psnr(prediction: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    """Peak signal-to-noise ratio in dB."""
    return -10 * (prediction - target).square().mean(-1)[mask].mean().clamp(min=_LEAST_ERROR).log10()


def ssim(prediction: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    """Structural similarity (Wang et al. 2004), over the 11x11 Gaussian windows that are centred on the mask.

    A window's statistics come from its pixels within the mask alone.
    """
    centres = mask[SSIM_RADIUS:-SSIM_RADIUS, SSIM_RADIUS:-SSIM_RADIUS]
    coverage = _blur(mask.float())

    def local_mean(values: Tensor) -> Tensor:
        return _blur(values.where(mask, 0)) / coverage

    def channel_score(x: Tensor, y: Tensor) -> Tensor:
        mean_x, mean_y = local_mean(x), local_mean(y)
        product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
        covariance, variances = local_mean(x * y) - product, local_mean(x**2 + y**2) - squares
        luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
        structure = (2 * covariance + 0.03**2) / (variances + 0.03**2)
        return (luminance * structure)[centres].mean()

    return torch.stack(list(map(channel_score, prediction.unbind(-1), target.unbind(-1)))).mean()


def _blur(image: Tensor) -> Tensor:
    """Gaussian means [H-10,W-10] of [H,W]. Shifted sums, since a GPU's TF32 convolution would drown the variances."""
    taps = (-0.5 * (torch.arange(-SSIM_RADIUS, SSIM_RADIUS + 1) / SSIM_SIGMA) ** 2).softmax(0).tolist()
    for _ in range(2):
        blurred = torch.zeros_like(image[2 * SSIM_RADIUS :])
        for shift, tap in enumerate(taps):
            blurred.add_(image[shift : shift + len(blurred)], alpha=tap)
        image = blurred.T
    return image
