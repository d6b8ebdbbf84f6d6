"""The images of one split, read on demand at their cameras' size."""

import math
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from nerfstudio.cameras.cameras import Cameras, CameraType
from nerfstudio.data.dataparsers.base_dataparser import DataparserOutputs
from nerfstudio.data.datasets.base_dataset import InputDataset

from radnerf_ns.common.captures import images
from radnerf_ns.common.captures.lens import Size, reduced_sides, resized_intrinsics
from radnerf_ns.common.errors import InputError

MAX_PIXELS = 2_500_000
"""Larger images are reduced unless the user says otherwise. Full HD has 2.07 million."""
MAX_TOTAL_PIXELS = 1_000_000_000
"""Likewise for all training images together, which training holds at 4 bytes a pixel."""


def automatic_downscale(largest: int, total: int = 0) -> int:
    """The smallest whole factor that brings these pixel counts within `MAX_PIXELS` and `MAX_TOTAL_PIXELS`."""
    return math.ceil(math.sqrt(max(largest / MAX_PIXELS, total / MAX_TOTAL_PIXELS)))


class CaptureDataset(InputDataset):
    """Any parser's outputs, with width and height divided by `downscale`. It keeps no pixels."""

    def __init__(self, dataparser_outputs: DataparserOutputs, downscale: float = 1.0) -> None:
        given = dataparser_outputs.alpha_color
        self.alpha_color = torch.ones(3) if given is None else given
        """[3]: the colour that batches show transparent pixels on. `ns-render` cannot write four channels."""
        cameras = _reduced(dataparser_outputs.cameras, downscale)
        super().__init__(replace(dataparser_outputs, cameras=cameras, alpha_color=self.alpha_color))

    def read_rgba(self, index: int) -> np.ndarray:
        """uint8 [height, width, 4] with straight alpha, which is 255 if the file has none. Safe in threads."""
        return images.read_rgba(self.image_filenames[index], self._size(index))

    def read_mask(self, index: int) -> np.ndarray | None:
        """bool [height, width], True for the pixels to use. None if this view has no mask. Safe in threads."""
        paths = self._dataparser_outputs.mask_filenames
        return images.read_mask(paths[index], self._size(index)) if paths and paths[index] else None

    def unmasked_views(self, masks: Iterable[np.ndarray | None] | None = None) -> list[int]:
        """Those that have a pixel to use, of which there must be one. `masks` spares reading them again."""
        masks = map(self.read_mask, range(len(self))) if masks is None else masks
        if not (views := [index for index, mask in enumerate(masks) if mask is None or mask.any()]):
            raise InputError(f"{self.image_filenames[0].parent}: the masks are all black. White marks what to use.")
        return views

    def move_cameras(self, c2w: torch.Tensor) -> None:
        """nerfstudio keeps two copies of them."""
        self.cameras.camera_to_worlds = self._dataparser_outputs.cameras.camera_to_worlds = c2w

    def depth_map(self, index: int) -> Path | None:
        """Only our own parser finds any. It also leaves their `legend`, and the run's `scale`, in `metadata`."""
        return self.metadata["depth_maps"][index] if "depth_maps" in self.metadata else None

    def get_numpy_image(self, image_idx: int) -> np.ndarray:
        """What nerfstudio's other accessors read."""
        return self.read_rgba(image_idx)

    def get_data(self, image_idx: int, image_type: Literal["uint8", "float32"] = "float32") -> dict[str, Any]:
        """`image` [height, width, 3] and, if any view of the split has a mask, `mask` [height, width, 1]."""
        image = self.get_image_uint8(image_idx) if image_type == "uint8" else self.get_image_float32(image_idx)
        data = {"image_idx": image_idx, "image": image}
        if self._dataparser_outputs.mask_filenames:
            mask = self.read_mask(image_idx)
            data["mask"] = torch.from_numpy(np.ones(image.shape[:2], bool) if mask is None else mask)[..., None]
        return data

    def _size(self, index: int) -> Size:
        return int(self.cameras.width[index]), int(self.cameras.height[index])


def _reduced(original: Cameras, downscale: float) -> Cameras:
    cameras = deepcopy(original)
    cameras.width = torch.from_numpy(reduced_sides(original.width.numpy(), downscale))
    cameras.height = torch.from_numpy(reduced_sides(original.height.numpy(), downscale))
    cameras.fx, cameras.cx = resized_intrinsics(original.fx, original.cx, original.width, cameras.width)
    cameras.fy, cameras.cy = resized_intrinsics(original.fy, original.cy, original.height, cameras.height)
    # nerfstudio's fisheye ray is 0 / 0 where a pixel's centre is exactly the principal point.
    cameras.cx += 1e-3 * (cameras.camera_type == CameraType.FISHEYE.value)
    return cameras
