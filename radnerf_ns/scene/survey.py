"""Reads a capture's training views, and finds from them alone all that the model adapts to."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from radnerf_ns.common.captures.triangulation import triangulate
from radnerf_ns.common.dataset import CaptureDataset
from radnerf_ns.common.errors import InputError
from radnerf_ns.field.config import Background
from radnerf_ns.kernels import reference
from radnerf_ns.scene.background import find_background
from radnerf_ns.scene.bounds import Bounds, bounds_from_cameras, bounds_from_points
from radnerf_ns.scene.cameras import CameraTable, is_central


@dataclass(frozen=True, kw_only=True)
class Survey:
    cameras: CameraTable
    masks: Sequence[np.ndarray | None]
    """Each view's [height, width], True for the pixels to train on."""
    bounds: Bounds
    pixel_angle: float
    """Radians across a typical pixel."""
    background: Background
    background_colour: Tensor
    """[3], to show behind the scene."""


def survey_capture(dataset: CaptureDataset, images: list[np.ndarray]) -> Survey:
    """Reads the photographs into `images` [height, width, 4], which spares a second copy of them."""
    folder = dataset.image_filenames[0].parent
    if not is_central(dataset.cameras):
        raise InputError(f"{folder}: rad-nerf trains on perspective, fisheye and equirectangular cameras only.")
    cameras = CameraTable(dataset.cameras)
    sizes = torch.cat([dataset.cameras.width, dataset.cameras.height], -1)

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

    def directions(view: int, xy: np.ndarray) -> np.ndarray:
        shares = torch.from_numpy(xy).float() / sizes[view]
        return cameras.cast(reference.BACKEND, torch.full([len(xy)], view), shares).directions.double().numpy()

    left, right = directions(0, np.array([[-0.5, 0], [0.5, 0]]) + sizes[0].numpy() / 2)
    pixel_angle = float(np.linalg.norm(left - right)) * float(dataset.cameras.fx[0] / dataset.cameras.fx.median())

    background, blank = find_background(images, is_transparent=any(transparencies))
    positions, axes = cameras.c2w[..., 3].double().numpy(), cameras.axes.double().numpy()
    points, distances = triangulate(images, positions, directions)
    bounds = bounds_from_points(points, distances, positions, is_cut_out=background != "scene")
    return Survey(
        cameras=cameras,
        masks=masks,
        bounds=bounds or bounds_from_cameras(positions, axes),
        pixel_angle=pixel_angle,
        background=background,
        background_colour=dataset.alpha_color if blank is None else torch.from_numpy(blank),
    )
