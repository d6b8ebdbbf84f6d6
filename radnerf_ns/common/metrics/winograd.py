"""3x3 convolutions with a quarter of the multiplications: Winograd's F(4x4, 3x3) (Lavin and Gray 2016).

oneDNN has none for CPUs.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

_SIDE, _SPAN = 4, 6
"""Of a tile's outputs and of its inputs."""
_TILES_AT_ONCE = 96


def _transforms() -> tuple[Tensor, Tensor, Tensor]:
    """Of a kernel [36, 9], an input tile [36, 36] and an output tile [16, 36], by Toom-Cook interpolation."""
    points = torch.tensor([0, 1, -1, 0.5, -2], dtype=torch.float64)

    def evaluation(terms: int) -> Tensor:
        """Of polynomials at the points and at infinity."""
        return torch.cat([torch.vander(points, terms, increasing=True), torch.eye(terms)[-1:]])

    kernel, tile, out = (m.contiguous() for m in (evaluation(3), evaluation(_SPAN).inverse().T, evaluation(_SIDE).T))
    return kernel.kron(kernel).float(), tile.kron(tile).float(), out.kron(out).float()


_OF_KERNEL, _OF_INPUT, _OF_OUTPUT = _transforms()


class WinogradConvolution:
    """With padding 1, on the CPU."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        outputs, inputs = weight.shape[:2]
        self._weights = (_OF_KERNEL @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(-1, inputs, outputs)
        self._bias = bias

    def __call__(self, images: Tensor) -> Tensor:
        """[N, C, H, W] with the channels last in memory, and the same out."""
        count, channels, height, width = images.shape
        rows, columns = math.ceil(height / _SIDE), math.ceil(width / _SIDE)
        padded = F.pad(images.permute(0, 2, 3, 1), (0, 0, 1, columns * _SIDE - width + 1, 1, rows * _SIDE - height + 1))
        tiles = padded.unfold(1, _SPAN, _SIDE).unfold(2, _SPAN, _SIDE).permute(4, 5, 0, 1, 2, 3)
        out = images.new_empty(count, rows, _SIDE, columns, _SIDE, len(self._bias))
        out_tiles = out.permute(2, 4, 0, 1, 3, 5)
        band = math.ceil(_TILES_AT_ONCE / (count * columns))
        for some, results in zip(tiles.split(band, 3), out_tiles.split(band, 3), strict=True):
            products = (_OF_INPUT @ some.reshape(_SPAN**2, -1)).view(_SPAN**2, -1, channels) @ self._weights
            torch.add((_OF_OUTPUT @ products.flatten(1)).view(results.shape), self._bias, out=results)
        return out.view(count, rows * _SIDE, columns * _SIDE, -1)[:, :height, :width].permute(0, 3, 1, 2)
