"""What rays show, under the names that nerfstudio's viewer and commands offer. Each output has 1 or 3 channels."""

import colorsys
import math
from collections import UserDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from radnerf_ns.field.field import Field, over_background
from radnerf_ns.field.rays import Rays
from radnerf_ns.field.routing import fuse
from radnerf_ns.kernels.interface import CHANNELS, OPACITY

_OUTPUT_CHUNKS = 8
"""An output takes at most one sample a ray, so it is computed for this many chunks at once."""

SHARP = "sharp"
Sharpen = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
"""From a picture's colours, its rays' origins and their ends, [H, W, 3] each, and the background, to better colours."""


class Outputs(UserDict[str, Any]):
    """Computes each output when it is first read. nerfstudio never says which it wants, and most often takes one."""

    def __getitem__(self, name: str) -> Tensor:
        if callable(self.data[name]):
            self.data[name] = self.data[name]()
        return self.data[name]

    def __repr__(self) -> str:
        return repr(list(self))  # which nerfstudio prints for a name that is not there

    def __reduce__(self) -> tuple[type, tuple[dict[str, Tensor]]]:
        return dict, (dict(self),)  # so that it can be saved

    def read_field(self) -> "Outputs":
        """Computes all that needs the field, which leaves `sharp`."""
        self.update({name: self[name] for name in self if name != SHARP})
        return self


@cache
def decoder_colours(count: int) -> Tensor:
    """[count, 3], evenly spaced hues."""
    return torch.tensor([colorsys.hsv_to_rgb((0.08 + k / count) % 1, 0.8, 0.95) for k in range(count)])


def gate_legend(count: int) -> tuple[list[str], Tensor]:
    """Names, and their colours [n, 3]."""
    names, colours = [f"decoder {k}" for k in range(count)], decoder_colours(count)
    if count == 1:
        return names, colours
    return [*names, "greyish: a mix of decoders"], torch.cat([colours, colours.mean(0, keepdim=True)])


@dataclass(frozen=True)
class _Rendered:
    """R rays, rendered. Its methods give outputs [R, C], of decoder k or else of the fused rendering."""

    field: Field
    background: Tensor
    origins: Tensor
    directions: Tensor
    fused: Tensor
    """[R, CHANNELS]"""
    choices: Tensor
    weights: Tensor
    """[C, R] each, as in an `Assignment`."""
    rendered: Tensor
    """[C, R, CHANNELS], or of no choices where only the fused rendering is wanted."""

    def __getitem__(self, part: slice) -> "_Rendered":
        by_ray = (x[part] for x in (self.origins, self.directions, self.fused))
        by_choice = (x[:, part] for x in (self.choices, self.weights, self.rendered))
        return _Rendered(self.field, self.background, *by_ray, *by_choice)

    def _layer(self, k: int | None) -> Tensor:
        return self.fused if k is None else fuse(self.choices == k, self.rendered)

    def _scores(self) -> Tensor:
        """[K, R]"""
        scores = self.weights.new_zeros(self.field.decoder_count, len(self.fused))
        return scores.scatter_(0, self.choices, self.weights)

    def rgb(self, k: int | None = None) -> Tensor:
        return over_background(self._layer(k), self.background).clamp(0, 1)

    def depth(self, k: int | None = None) -> Tensor:
        return self.field.distances(self.origins, self.directions, self._layer(k))

    def gate(self, k: int | None = None) -> Tensor:
        if k is not None:
            return fuse(self.choices == k, self.weights[..., None])
        return self._scores().T @ decoder_colours(self.field.decoder_count).to(self.fused.device, non_blocking=True)

    def accumulation(self) -> Tensor:
        return self.fused[:, OPACITY, None].clamp(0, 1)

    def normals(self) -> Tensor:
        return (self.field.normals(self.origins + self.depth() * self.directions, self._scores()) / 2 + 0.5).clamp(0, 1)

    def disagreement(self) -> Tensor:
        depth = self.depth()
        own = torch.stack([self.field.distances(self.origins, self.directions, layer) for layer in self.rendered])
        nearest, furthest = own.where(self.weights[..., None] > 0, depth).aminmax(dim=0)
        return ((furthest - nearest) / depth.clamp(min=1e-9)).clamp(max=1)


_FUSED = _Rendered.rgb, _Rendered.depth, _Rendered.accumulation, _Rendered.gate
_OTHERS = _Rendered.normals, _Rendered.disagreement
_OWN = _Rendered.gate, _Rendered.rgb, _Rendered.depth


@torch.no_grad()
def render_outputs(
    field: Field,
    rays_of: Callable[[slice], Rays],
    shape: tuple[int, ...],
    *,
    chunk: int,
    background: Tensor,
    device: torch.device | str,
    fused_only: bool,
    sharpen: Sharpen | None,
) -> Outputs:
    """`rgb`, `depth`, `accumulation`, `gate` and any `sharp`; unless `fused_only`, also the rest."""
    count, empty, own = math.prod(shape), field.table.new_empty, 0 if fused_only else field.decoder_count
    choices = min(field.decoder_count, 2) if field.is_sparse else field.decoder_count
    # Made beforehand: results kept from each chunk would pin down the heap, and the next would fault in new pages.
    whole = _Rendered(
        field,
        background,
        origins=empty(count, 3),
        directions=empty(count, 3),
        fused=empty(count, CHANNELS),
        choices=empty(choices, count, dtype=torch.long),
        weights=empty(choices, count),
        rendered=empty(0 if fused_only else choices, count, CHANNELS),
    )
    for part in _slices(count, chunk):
        rendering = field(rays := rays_of(part), fused_only=fused_only)
        whole.origins[part], whole.directions[part], whole.fused[part] = rays.origins, rays.directions, rendering.fused
        whole.choices[:, part], whole.weights[:, part] = rendering.assignment.choices, rendering.assignment.weights
        whole.rendered[:, part] = rendering.rendered[: len(whole.rendered)]

    @cache
    @torch.no_grad()
    def picture(output: Callable[..., Tensor], *k: int) -> Tensor:
        parts = [output(whole[part], *k) for part in _slices(count, _OUTPUT_CHUNKS * chunk)]
        return torch.cat(parts).view(*shape, -1)

    def compute(output: Callable[..., Tensor], *k: int) -> Tensor:
        return picture(output, *k).to(device, copy=True)  # nerfstudio rescales depth in place

    def compute_sharp(sharpen: Sharpen) -> Tensor:
        rgb, origins, directions = (
            picture(_Rendered.rgb),
            *(x.view(*shape, 3) for x in (whole.origins, whole.directions)),
        )
        sharp = sharpen(rgb, origins, origins + picture(_Rendered.depth) * directions, background)
        return rgb.lerp(sharp, picture(_Rendered.accumulation)).to(device)  # an empty ray has no depth to blend at

    fused = {output.__name__: partial(compute, output) for output in (_FUSED if fused_only else _FUSED + _OTHERS)}
    if sharpen is not None:
        fused[SHARP] = partial(compute_sharp, sharpen)
    return Outputs(
        fused | {f"{output.__name__}_{k}": partial(compute, output, k) for k in range(own) for output in _OWN}
    )


def _slices(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]
