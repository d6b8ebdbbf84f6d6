"""Encoders of source photographs. To add one, subclass `Encoder`, and name it in `ENCODERS` and in `NetworkConfig`."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional


class Encoder(nn.Module, ABC):
    """It is built from its first stage's width, and the channels of its features."""

    least_side: int
    needed_multiple: int
    """What an image's sides must be a multiple of."""
    stride: int
    """With sides that are a multiple of this, the features cover just the image. Otherwise they cover a little more."""
    coarse_channels: int

    @abstractmethod
    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Of [V, 3, H, W] in [0, 1]: features, and for the cost volume a stage [V, coarse_channels, H / 4, W / 4]."""


def _normed(inputs: int, outputs: int, kernel: int, stride: int = 1, *, bias: bool = False) -> nn.Sequential:
    # A group for each channel is instance norm, with kernels that keep the channels last.
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=bias, padding_mode="reflect")
    return nn.Sequential(convolution, nn.GroupNorm(outputs, outputs))


class _BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first, self.second = _normed(inputs, outputs, 3, stride), _normed(outputs, outputs, 3)
        self.shortcut = _normed(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.second(self.first(x).relu_()) + self.shortcut(x)).relu_()


class _Merge(nn.Module):
    """Doubles a map's size and joins it to the skipped one."""

    def __init__(self, inputs: int, skipped: int, outputs: int) -> None:
        super().__init__()
        self.enlarged, self.joined = _normed(inputs, skipped, 3, bias=True), _normed(2 * skipped, outputs, 3, bias=True)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        x = functional.elu(
            self.enlarged(functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True))
        )
        rows, columns = x.shape[2] - skip.shape[2], x.shape[3] - skip.shape[3]
        skip = functional.pad(skip, (columns // 2, columns - columns // 2, rows // 2, rows - rows // 2))
        return functional.elu(self.joined(torch.cat([x, skip], 1)))


class ResUNet(Encoder):
    """The first three stages of ResNet-34 with instance norm, and a decoder back to a quarter of the image's size."""

    least_side = 32
    needed_multiple = 1
    stride = 16

    def __init__(self, width: int, features: int) -> None:
        super().__init__()
        self.stem = _normed(3, width, 7, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(_BasicBlock(inputs, outputs, 2), *(_BasicBlock(outputs, outputs, 1) for _ in range(more)))
            for inputs, outputs, more in ((width, width, 2), (width, 2 * width, 3), (2 * width, 4 * width, 5))
        )
        self.merges = nn.ModuleList([_Merge(4 * width, 2 * width, 2 * width), _Merge(2 * width, width, features)])
        self.out = nn.Conv2d(features, features, 1)
        self.coarse_channels = features

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        quarter = self.stages[0](self.stem(images).relu_())
        eighth = self.stages[1](quarter)
        quarter = self.merges[1](self.merges[0](self.stages[2](eighth), eighth), quarter)
        return self.out(quarter), quarter


class Residual(nn.Module):
    """x + conv(relu(conv(relu(x)))), in two or three dimensions."""

    def __init__(self, convolution: type[nn.Conv2d | nn.Conv3d], width: int, second_kernel: int = 3) -> None:
        super().__init__()
        self.first = convolution(width, width, 3, padding=1)
        self.second = convolution(width, width, second_kernel, padding=second_kernel // 2)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(x.relu()).relu_())


class LightUNet(Encoder):
    """Three small stages with no normalisation, so that a point has the same features in every crop and view."""

    least_side = needed_multiple = stride = 8

    def __init__(self, width: int, features: int) -> None:
        super().__init__()
        self.to_half = nn.Conv2d(3, width, 6, 2, 2)
        self.to_quarter = nn.Sequential(nn.Conv2d(width, 2 * width, 4, 2, 1), Residual(nn.Conv2d, 2 * width))
        self.to_eighth = nn.Sequential(nn.Conv2d(2 * width, 4 * width, 2, 2), Residual(nn.Conv2d, 4 * width))
        self.from_eighth = nn.ConvTranspose2d(4 * width, 2 * width, 2, 2)
        self.at_quarter = nn.Conv2d(2 * width, 2 * width, 3, padding=1)
        self.from_quarter = nn.ConvTranspose2d(2 * width, width, 2, 2)
        self.out = nn.Conv2d(width, features, 3, padding=1)
        self.coarse_channels = 2 * width

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        half = self.to_half(4 * images - 2)
        quarter = self.to_quarter(half.relu())
        quarter = quarter + self.at_quarter((quarter + self.from_eighth(self.to_eighth(quarter))).relu_())
        return self.out((half + self.from_quarter(quarter)).relu_()), quarter


ENCODERS: dict[str, Callable[[int, int], Encoder]] = {"resunet": ResUNet, "light": LightUNet}
