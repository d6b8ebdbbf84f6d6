"""Reads a capture's training views, and finds from them alone all that the model adapts to."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from radnerf_ns.bounds import Background, Bounds, blank_ground, bounds_from_cameras, bounds_from_points
from radnerf_ns.cameras import CameraTable, is_central
from radnerf_ns.common.dataset import CaptureDataset
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.triangulation import triangulate
from radnerf_ns.kernels import reference
from radnerf_ns.pixels import PixelPool


@dataclass(frozen=True, kw_only=True)
class Survey:
    pixels: PixelPool
    cameras: CameraTable
    bounds: Bounds
    pixel_angle: float
    """Radians across a typical pixel."""
    background: Background
    ground: Tensor
    """[3], the colour to show behind the scene."""


def survey_capture(dataset: CaptureDataset) -> Survey:
    folder = dataset.image_filenames[0].parent
    if not is_central(dataset.cameras):
        raise InputError(f"{folder}: rad-nerf trains on perspective, fisheye and equirectangular cameras only.")
    cameras = CameraTable(dataset.cameras)
    pixels = PixelPool(torch.cat([dataset.cameras.width, dataset.cameras.height], -1))
    images = pixels.images()

    def read(view: int) -> tuple[np.ndarray | None, bool]:
        """The view's mask, and whether it has transparent pixels besides. Masked pixels are erased."""
        image, mask = images[view], dataset.read_mask(view)
        image[:] = dataset.read_rgba(view)
        is_transparent = (image[..., 3] < 255).any(where=True if mask is None else mask)
        if mask is not None:
            image[~mask] = 0
        return mask, bool(is_transparent)

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        masks, transparencies = zip(*pool.map(read, range(len(images))), strict=True)
    dataset.unmasked_views(masks)  # refuses a capture that has none
    pixels.hide(masks)

    def directions(view: int, xy: np.ndarray) -> np.ndarray:
        shares = torch.from_numpy(xy).float() / pixels.sizes[view]
        return cameras.cast(reference.BACKEND, torch.full([len(xy)], view), shares).directions.double().numpy()

    left, right = directions(0, np.array([[-0.5, 0], [0.5, 0]]) + pixels.sizes[0].numpy() / 2)
    pixel_angle = float(np.linalg.norm(left - right)) * float(dataset.cameras.fx[0] / dataset.cameras.fx.median())

    is_transparent = any(transparencies)
    blank = None if is_transparent else blank_ground(images)
    is_cut_out = is_transparent or blank is not None
    positions, axes = cameras.c2w[..., 3].double().numpy(), cameras.axes.double().numpy()
    bounds = bounds_from_points(*triangulate(images, positions, directions), positions, is_cut_out=is_cut_out)
    return Survey(
        pixels=pixels,
        cameras=cameras,
        bounds=bounds or bounds_from_cameras(positions, axes),
        pixel_angle=pixel_angle,
        background="transparent" if is_transparent else "scene" if blank is None else "blank",
        ground=dataset.alpha_color if blank is None else torch.from_numpy(blank),
    )
