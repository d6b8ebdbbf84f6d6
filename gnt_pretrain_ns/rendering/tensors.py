"""From a scene's arrays to the tensors that the network takes, in pieces that suit the device."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gnt_pretrain_ns.geometry.reference_frame import ReferenceFrame
from gnt_pretrain_ns.geometry.sampling import TargetRays
from gnt_pretrain_ns.network.config import NetworkConfig, Sampling

HOST = torch.device("cpu")
_VALUES_AT_ONCE = {"cpu": 2**22, "cuda": 2**26}
"""Of rays x samples x views x width. On a CPU a layer's inputs should still be in the cache."""
_MAX_RAYS = 2**15
"""CUDA's fused attention takes batches of under 2^16."""


def as_pixels(pixels: np.ndarray) -> Tensor:
    """Of what `Scene.read` gives [V, H, W, 4]. The mask stays a 4th channel only if it hides anything."""
    if pixels[..., 3].all():
        pixels = cv2.cvtColor(pixels.reshape(1, -1, 4), cv2.COLOR_RGBA2RGB).reshape(*pixels.shape[:3], 3)
    return torch.from_numpy(pixels)


def as_images(pixels: Tensor) -> Tensor:
    """[V, C, H, W] in [0, 1] from uint8 [V, H, W, C]."""
    return pixels.permute(0, 3, 1, 2).contiguous() / 255


def as_rays(origins: np.ndarray, directions: np.ndarray, reference: ReferenceFrame, device: torch.device) -> TargetRays:
    """Origins [R, 3] or [1, 3] and directions [R, 3] are already in the reference frame."""
    disparities = 1 / reference.near, 1 / reference.far - 1 / reference.near
    arrays = origins, directions, disparities, reference.typical, reference.up
    start, heading, span, typical, up = (torch.tensor(array, dtype=torch.float32, device=device) for array in arrays)
    return TargetRays(start.expand_as(heading), heading, span, typical, up)


def stacked(maps: list[Tensor]) -> Tensor:
    """Of maps [1, C, H, W]. Those of several sizes are enlarged to one, which leaves grid coordinates as they are."""
    channels, *size = np.max([each.shape[1:] for each in maps], axis=0).tolist()
    sized = (
        each if list(each.shape[2:]) == size else functional.interpolate(each, size, mode="bilinear") for each in maps
    )
    # A view with no mask, among those with one, keeps all its pixels.
    return torch.cat(
        [each if each.shape[1] == channels else torch.cat([each, torch.ones_like(each[:, :1])], 1) for each in sized]
    )


def fill_rows(outputs: dict[str, Tensor], rows: np.ndarray | slice, part: dict[str, Tensor], total: int) -> None:
    """Writes some rays' outputs into those [total, C] of all rays, which the first part creates."""
    for name, values in part.items():
        if name not in outputs:
            outputs[name] = values.new_empty(total, values.shape[1])
        outputs[name][rows] = values


def rays_at_once(
    config: NetworkConfig, counts: Sampling, views: int, device: torch.device, *, training: bool = False
) -> int:
    samples = counts.fine if config.matching else max(counts.coarse, counts.fine)
    values = _VALUES_AT_ONCE.get(device.type, _VALUES_AT_ONCE["cpu"])
    if training and device.type == "cuda":  # every block of every pass keeps its activations, within 3 GB in all
        values //= max(1, config.blocks * (2 if counts.fine and not config.matching else 1) // 4)
    return min(max(1, values // (samples * max(views, 4) * config.width)), _MAX_RAYS)
