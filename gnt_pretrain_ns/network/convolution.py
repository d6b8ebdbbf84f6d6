"""3D convolutions that are quick on every CPU.

In float32, torch keeps a batch of one small volume from oneDNN, takes ten times as long, and moves the channels first.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


class VolumeConvolution(nn.Conv3d):
    """It hands torch one volume as a batch of its two halves."""

    def forward(self, volume: Tensor) -> Tensor:
        if not _takes_slow_path(volume):
            return super().forward(volume)
        (kernel, *_), (stride, *_), (padding, *other_padding) = self.kernel_size, self.stride, map(int, self.padding)
        padded = functional.pad(_voxels(volume), (0,) * 6 + (padding,) * 2)
        depth = (len(padded) - kernel) // stride + 1
        half = (depth + 1) // 2
        span, second_start = (half - 1) * stride + kernel, (depth - half) * stride
        halves = torch.stack([padded[:span], padded[second_start : second_start + span]]).permute(0, 4, 1, 2, 3)
        out = functional.conv3d(halves, self.weight, self.bias, self.stride, (0, *other_padding)).permute(0, 2, 3, 4, 1)
        return _volume(out.flatten(0, 1) if depth == 2 * half else torch.cat([out[0], out[1, 1:]]))


class VolumeDoubling(nn.ConvTranspose3d):
    """Makes eight voxels of each, which is one matrix product."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 2, 2)

    def forward(self, volume: Tensor, output_size: list[int] | None = None) -> Tensor:
        if not _takes_slow_path(volume):
            return super().forward(volume, output_size)
        assert self.bias is not None
        cubes = functional.linear(
            _voxels(volume), self.weight.permute(2, 3, 4, 1, 0).flatten(0, 3), self.bias.repeat(8)
        )
        interleaved = cubes.unflatten(-1, (2, 2, 2, -1)).permute(0, 3, 1, 4, 2, 5, 6)
        return _volume(interleaved.reshape(*(2 * side for side in volume.shape[2:]), -1))


def _takes_slow_path(volume: Tensor) -> bool:
    return volume.is_cpu and len(volume) == 1 and not torch.is_autocast_enabled("cpu")


def _voxels(volume: Tensor) -> Tensor:
    """[D, H, W, C] of [1, C, D, H, W]."""
    return volume.permute(0, 2, 3, 4, 1).squeeze(0)


def _volume(voxels: Tensor) -> Tensor:
    return voxels[None].permute(0, 4, 1, 2, 3)
