"""From pixels to directions in their camera, for any lens."""

from collections.abc import Sequence

import numpy as np

from radnerf_ns.common.captures.lens import Lens


def undistorted(distorted: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Ideal coordinates [V, N, 2], for V lenses' distortion `terms` [V, 6]."""
    if not terms.any():
        return distorted
    # Imported here, so that `radnerf inspect` starts without torch where it can.
    import torch
    from nerfstudio.cameras.camera_utils import radial_and_tangential_undistort

    return radial_and_tangential_undistort(torch.from_numpy(distorted), torch.from_numpy(terms[:, None])).numpy()


def bearings(lenses: Sequence[Lens], xy: np.ndarray) -> np.ndarray:
    """Unit directions [V, N, 3] with OpenGL axes, through the pixel coordinates `xy` [V, N, 2] of V lenses."""
    focals, centres = np.array([((lens.fx, lens.fy), (lens.cx, lens.cy)) for lens in lenses]).transpose(1, 0, 2)
    distortion = np.array([lens.distortion for lens in lenses], float)
    x, y = undistorted((xy - centres[:, None]) / focals[:, None], distortion).transpose(2, 0, 1)
    angle, longitude, latitude = np.hypot(x, y), np.pi * x, -np.pi * y
    by_projection = {
        "perspective": np.stack([x, -y, -np.ones_like(x)], -1) / np.hypot(angle, 1)[..., None],
        "fisheye": np.stack([x * np.sinc(angle / np.pi), -y * np.sinc(angle / np.pi), -np.cos(angle)], -1),
        "equirectangular": np.stack(
            [np.sin(longitude) * np.cos(latitude), np.sin(latitude), -np.cos(longitude) * np.cos(latitude)], -1
        ),
    }
    return np.stack([by_projection[lens.projection][view] for view, lens in enumerate(lenses)])
