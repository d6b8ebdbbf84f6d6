"""A rendered depth against the capture's own depth map."""

import numpy as np
import torch
from nerfstudio.cameras.cameras import Cameras
from torch import Tensor

from radnerf_ns.common.captures.annotations import check_depth_unit, read_depth
from radnerf_ns.common.dataset import CaptureDataset
from radnerf_ns.common.errors import InputError, note_once
from radnerf_ns.common.metrics.depth import depth_tally
from radnerf_ns.kernels.interface import Backend
from radnerf_ns.scene.cameras import CameraTable, pixel_centres


def z_depth(distances: Tensor, camera: Cameras, backend: Backend) -> np.ndarray:
    """[H, W], from the distances [H, W, 1] along a camera's rays."""
    (height, width, _), table = distances.shape, CameraTable(camera).to(distances.device)
    xy = pixel_centres(width, height, distances.device)
    cosines = table.cast(backend, xy.new_zeros(len(xy), dtype=torch.long), xy).directions @ table.axes[0]
    return (distances[..., 0] * cosines.view(height, width)).cpu().numpy()


def judge_depth(
    dataset: CaptureDataset, view: int, depth: Tensor, mask: Tensor | None, backend: Backend
) -> np.ndarray | None:
    """The tally of distances [H, W, 1] along a view's rays; None if it has no usable depth map."""
    if (path := dataset.depth_map(view)) is None:
        return None
    predicted = z_depth(depth, dataset.cameras[view : view + 1], backend) / dataset.metadata["scale"]
    height, width = predicted.shape
    try:
        truth = read_depth(path, (width, height), dataset.metadata["legend"])
        check_depth_unit(path, truth, typical=float(np.median(np.abs(predicted))))
    except InputError as error:  # the pictures' scores are still good
        note_once(f"{error} This view's depth is not scored.")
        return None
    is_known = np.isfinite(truth) & (True if mask is None else mask.numpy())
    return depth_tally(predicted[is_known], truth[is_known]) if is_known.any() else None
