"""Reads a capture's training views, and finds from them alone all that the model adapts to."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from radnerf_ns.common.captures.names import a_few
from radnerf_ns.common.cpu.threads import thread_count
from radnerf_ns.common.dataset import CaptureDataset, sizes_of
from radnerf_ns.common.errors import InputError, note
from radnerf_ns.common.waiting import counted, waiting
from radnerf_ns.field.config import Background
from radnerf_ns.kernels import reference
from radnerf_ns.scene.background import blank_colour
from radnerf_ns.scene.bounds import Bounds, bounds_from_cameras, bounds_from_points
from radnerf_ns.scene.cameras import CameraTable, is_central
from radnerf_ns.scene.points import Points, surface_points


@dataclass(frozen=True, kw_only=True)
class Survey:
    cameras: CameraTable
    masks: Sequence[np.ndarray | None]
    """Each view's [height, width], True for the pixels to train on."""
    bounds: Bounds
    matches: Points
    """Between these photographs. The capture's own points may owe something to its test views."""
    pixel_angle: float
    """Radians across a typical pixel."""
    background: Background
    background_colour: Tensor
    """[3], to show behind the scene."""


def survey_capture(
    dataset: CaptureDataset, images: list[np.ndarray], own_points: np.ndarray, background: Background | None
) -> Survey:
    """Reads the photographs into `images` [height, width, 4], which spares a second copy of them.

    `own_points` [N, 3] are the capture's, and `background` is the user's choice, if there is one.
    """
    folder = dataset.image_filenames[0].parent
    if not is_central(dataset.cameras):
        raise InputError(f"{folder}: rad-nerf trains on perspective, fisheye and equirectangular cameras only.")
    cameras = CameraTable(dataset.cameras)
    sizes = sizes_of(dataset.cameras)

    masks, is_cut_out = _read_photographs(dataset, images, background)

    def directions(view: int, xy: np.ndarray) -> np.ndarray:
        shares = torch.from_numpy(xy).float() / sizes[view]
        return cameras.cast(reference.BACKEND, torch.full([len(xy)], view), shares).directions.double().numpy()

    left, right = directions(0, np.array([[-0.5, 0], [0.5, 0]]) + sizes[0].numpy() / 2)
    pixel_angle = float(np.linalg.norm(left - right)) * float(dataset.cameras.fx[0] / dataset.cameras.fx.median())

    blank = None if is_cut_out else blank_colour(images, masks)
    background = background or ("transparent" if is_cut_out else "scene" if blank is None else "blank")
    positions, axes = cameras.c2w[..., 3].double().numpy(), cameras.axes.double().numpy()
    with waiting("Finding the scene's bounds"):
        (points, distances), matches = surface_points(images, positions, axes, directions, own_points)
    bounds = bounds_from_points(points, distances, positions, is_cut_out=background != "scene")
    return Survey(
        cameras=cameras,
        masks=masks,
        bounds=bounds or bounds_from_cameras(positions, axes),
        matches=matches,
        pixel_angle=pixel_angle,
        background=background,
        background_colour=dataset.alpha_color if blank is None else torch.from_numpy(blank),
    )


def _read_photographs(
    dataset: CaptureDataset, images: list[np.ndarray], background: Background | None
) -> tuple[list[np.ndarray | None], bool]:
    """Each view's mask, and whether alpha now tells a subject from empty space. Masked pixels are erased."""
    masking = replace(dataset.masking, alpha_hides=False) if background == "transparent" else dataset.masking
    masks_cut_out = masking.masks_cut_out and background in (None, "transparent")

    def read(view: int) -> tuple[np.ndarray | None, bool]:
        image, (height, width) = images[view], images[view].shape[:2]
        image[:], mask = masking.read(dataset.image_filenames[view], dataset.mask_file(view), (width, height))
        is_transparent = bool((image[..., 3] < 255).any(where=True if mask is None else mask))
        if mask is not None:
            image[~mask] = 0
        if masks_cut_out:  # a view with no mask would bring its backdrop in, and one that is all black says nothing
            return (None if mask is not None and mask.any() else np.zeros((height, width), bool)), True
        return mask, is_transparent

    with ThreadPoolExecutor(thread_count()) as pool:
        results = counted(pool.map(read, range(len(images))), "Reading the photographs", len(images))
        masks, transparencies = map(list, zip(*results, strict=True))
    usable = dataset.unmasked_views(masks)  # refuses a capture that has none
    if unused := sorted(set(range(len(images))) - set(usable)):
        names = a_few([dataset.image_filenames[view].name for view in unused])
        note(f"Left out {len(unused)} photographs that are all black or all masked: {names}")
    return masks, any(transparencies)
