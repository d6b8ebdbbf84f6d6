"""LPIPS-VGG (Zhang et al. 2018), computed in strips of rows so that large images need little memory."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib.metadata import distribution

import torch
import torch.nn.functional as F
from torch import Tensor

from radnerf_ns.common.devices import has_fast_bfloat16
from radnerf_ns.common.hub import UnavailableError, hub_file
from radnerf_ns.common.metrics.winograd import WinogradConvolution

WHICH_LPIPS = "lpips is LPIPS-VGG. nerfstudio's own methods put AlexNet's under that key, so the two do not compare."
VGG_FILE = ("timm/vgg16.tv_in1k", "model.safetensors")
VGG_BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))  # each block's convolutions in `features`
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
STRIP_ELEMENTS = 5 * 2**19
"""Of each image. A pair stays under 32 MB, above which glibc maps fresh pages for every tensor."""
_WINOGRAD_CHANNELS = 128
"""With fewer, transforming the tiles costs what it saves."""
MIN_SIDE = 2 ** (len(VGG_BLOCKS) - 1)

Convolution = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Block:
    """VGG's layers between two poolings."""

    convolutions: list[tuple[Tensor, Tensor]]
    """Weight and bias of each 3x3 convolution."""
    channel_weights: Tensor
    """LPIPS's learned weight [C] for each output channel."""

    def compare(self, pair: Tensor) -> tuple[Tensor, Tensor]:
        """Distances [H,W] between the outputs for `pair` [2,C,H,W], and those outputs pooled for the next block."""
        _, _, height, width = pair.shape
        convolutions = self._on(pair.device)
        channel_weights = self.channel_weights.to(pair.device)
        halo = len(convolutions)  # rows that a strip's zero padding spoils
        rows = 2 * max(8, STRIP_ELEMENTS // (2 * width * len(channel_weights)))
        distances = pair.new_empty(height, width)
        pooled = pair.new_empty(2, (height + 1) // 2, (width + 1) // 2, len(channel_weights)).permute(0, 3, 1, 2)
        for top in range(0, height, rows):
            start = max(0, top - halo)
            strip = pair[:, :, start : top + rows + halo].contiguous(memory_format=torch.channels_last)
            for convolution in convolutions:
                strip = convolution(strip).relu_()
            strip = strip[:, :, top - start : top - start + rows].float()
            pooled[:, :, top // 2 : (top + rows) // 2] = F.max_pool2d(strip, 2, ceil_mode=True)
            first, second = F.normalize(features := strip.permute(0, 2, 3, 1), dim=-1, out=features)
            distances[top : top + rows] = first.sub_(second).square_() @ channel_weights
        return distances, pooled[:, :, : height // 2, : width // 2]

    def _on(self, device: torch.device) -> list[Convolution]:
        if device.type == "cpu":
            return self._on_cpu
        return [partial(_convolve, weight.to(device), bias.to(device)) for weight, bias in self.convolutions]

    @cached_property
    def _on_cpu(self) -> list[Convolution]:
        if has_fast_bfloat16(torch.device("cpu")):
            # Not the pixels themselves, whose rounding shows in flat regions.
            dtypes = (torch.float32 if weight.shape[1] == 3 else torch.bfloat16 for weight, _ in self.convolutions)
            return [partial(_convolve, w.to(d), b.to(d)) for (w, b), d in zip(self.convolutions, dtypes, strict=True)]
        return [
            WinogradConvolution(weight, bias)
            if weight.shape[1] >= _WINOGRAD_CHANNELS
            else partial(_convolve, weight, bias)
            for weight, bias in self.convolutions
        ]


def _convolve(weight: Tensor, bias: Tensor, images: Tensor) -> Tensor:
    return F.conv2d(images.to(weight.dtype), weight, bias, padding=1)


@dataclass(frozen=True)
class Lpips:
    """The metric. It runs on its inputs' device and keeps nothing there."""

    blocks: list[Block]

    @torch.no_grad()
    def __call__(self, prediction: Tensor, target: Tensor, mask: Tensor) -> Tensor:
        """Distance of two images [H,W,3] in [0,1], averaged over `mask` [H,W]. Outside it both are made one grey."""
        if min(mask.shape) < MIN_SIDE:
            return target.new_tensor(torch.nan)
        pair = (torch.stack([prediction, target]) - target.new_tensor(IMAGENET_MEAN)) / target.new_tensor(IMAGENET_STD)
        pair = pair.where(mask[..., None], 0).permute(0, 3, 1, 2)
        total = target.new_zeros(())
        for level, block in enumerate(self.blocks):
            distances, pair = block.compare(pair)
            coverage = F.avg_pool2d(mask[None].float(), 2**level)[0]
            total += (distances * coverage).sum() / coverage.sum()
        return total


@cache
def load_lpips() -> Lpips | None:
    """The metric with its published weights; or None, and one line that says why, if they cannot be had."""
    from safetensors import safe_open

    try:
        path = hub_file(*VGG_FILE)
    except UnavailableError as error:
        logging.getLogger(__name__).warning("LPIPS is left out: %s", error)
        return None
    linear_path = distribution("torchmetrics").locate_file("torchmetrics/functional/image/lpips_models/vgg.pth")
    linear = torch.load(str(linear_path), map_location="cpu", weights_only=True)
    with safe_open(path, "pt") as vgg:

        def convolution(layer: int) -> tuple[Tensor, Tensor]:
            weight, bias = (vgg.get_tensor(f"features.{layer}.{name}") for name in ("weight", "bias"))
            return weight.contiguous(memory_format=torch.channels_last), bias.clone()

        return Lpips(
            [
                Block([convolution(layer) for layer in layers], linear[f"lin{level}.model.1.weight"].flatten())
                for level, layers in enumerate(VGG_BLOCKS)
            ]
        )
