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
from radnerf_ns.common.captures.masking import Masking, Photographs
from radnerf_ns.common.errors import InputError

MAX_PIXELS = 2_500_000
"""Larger images are reduced unless the user says otherwise. Full HD has 2.07 million."""
MAX_TOTAL_PIXELS = 1_000_000_000
"""Likewise for all training images together, which the host holds at 4 bytes a pixel. Neither limit follows the device,
so that a run is scored at the same size everywhere."""


def automatic_downscale(largest: int, total: int = 0) -> int:
    """The smallest whole factor that brings these pixel counts within `MAX_PIXELS` and `MAX_TOTAL_PIXELS`."""
    return math.ceil(math.sqrt(max(largest / MAX_PIXELS, total / MAX_TOTAL_PIXELS)))


def sizes_of(cameras: Cameras) -> torch.Tensor:
    """[V, 2]: widths and heights."""
    return torch.cat([cameras.width, cameras.height], -1)


class CaptureDataset(InputDataset):
    """Any parser's outputs, with width and height divided by `downscale`. It keeps no pixels."""

    def __init__(
        self, dataparser_outputs: DataparserOutputs, downscale: float = 1.0, masking: Masking | None = None
    ) -> None:
        self.masking = masking or Masking()
        given = dataparser_outputs.alpha_color
        self.alpha_color = torch.ones(3) if given is None else given
        """[3]: the colour that batches show transparent pixels on. `ns-render` cannot write four channels."""
        cameras = _reduced(dataparser_outputs.cameras, downscale)
        super().__init__(replace(dataparser_outputs, cameras=cameras, alpha_color=self.alpha_color))

    def read(self, index: int) -> tuple[np.ndarray, np.ndarray | None]:
        """As `Masking.read` gives them: straight RGBA, and which pixels to use. Safe in threads."""
        return self.masking.read(self.image_filenames[index], self.mask_file(index), self.size(index))

    def mask_file(self, index: int) -> Path | None:
        paths = self._dataparser_outputs.mask_filenames
        return paths[index] if paths else None

    def photographs(self) -> Photographs:
        sizes, c2w = sizes_of(self.cameras), self.cameras.camera_to_worlds.double()

        def directions(view: int, xy: np.ndarray) -> np.ndarray:
            yx = (torch.from_numpy(xy) * sizes[view]).flip(-1).float()
            return self.cameras.generate_rays(view, coords=yx).directions.double().numpy()

        masks = list(map(self.mask_file, range(len(self))))
        positions, axes = c2w[:, :3, 3].numpy(), -c2w[:, :3, 2].numpy()
        return Photographs(self.image_filenames, masks, sizes.numpy(), positions, axes, directions)

    def unmasked_views(self, masks: Iterable[np.ndarray | None] | None = None) -> list[int]:
        """Those that have a pixel to use, of which there must be one. `masks` spares reading them again."""
        if masks is None:
            files = enumerate(map(self.mask_file, range(len(self))))
            masks = (images.read_mask(file, self.size(view)) if file else None for view, file in files)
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
        return self.read(image_idx)[0]

    def get_data(self, image_idx: int, image_type: Literal["uint8", "float32"] = "float32") -> dict[str, Any]:
        """`image` [height, width, 3] and, if this view or any other has a mask, `mask` [height, width, 1]."""
        rgba, mask = self.read(image_idx)
        colour, alpha = (torch.from_numpy(rgba) / 255).split(3, -1)
        image = colour * alpha + self.alpha_color * (1 - alpha)
        data = {"image_idx": image_idx, "image": (255 * image).round().byte() if image_type == "uint8" else image}
        if mask is not None or self._dataparser_outputs.mask_filenames:
            data["mask"] = torch.from_numpy(np.ones(image.shape[:2], bool) if mask is None else mask)[..., None]
        return data

    def size(self, index: int) -> Size:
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
