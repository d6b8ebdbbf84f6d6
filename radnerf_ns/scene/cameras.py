"""nerfstudio's cameras as tables that a kernel can cast rays from.

Undistorting a pixel takes a Newton iteration that costs more than rendering it. So nerfstudio computes each distinct
lens once, on a lattice across the image, and rays interpolate: exactly for a pinhole, and otherwise to within a small
fraction of a pixel.
"""

from functools import lru_cache

import torch
from nerfstudio.cameras.cameras import Cameras, CameraType
from torch import Tensor, nn

from radnerf_ns.common.captures.bearings import undistorted
from radnerf_ns.common.waiting import counted
from radnerf_ns.field.rays import Rays, axes_of
from radnerf_ns.kernels.interface import Backend

_CENTRAL = (CameraType.PERSPECTIVE, CameraType.FISHEYE, CameraType.FISHEYE624, CameraType.EQUIRECTANGULAR)
_DISTORTED_NODES, _WIDE_NODES = 65, 257
_NODES_AT_ONCE = 2**17


def is_central(cameras: Cameras) -> bool:
    """Whether all rays of each camera start at one point, as a `CameraTable` needs."""
    return set(cameras.camera_type.flatten().tolist()) <= {kind.value for kind in _CENTRAL}


def pixel_centres(width: int, height: int, device: torch.device | str) -> Tensor:
    """[height * width, 2], from 0 to 1, row after row."""
    x, y = ((torch.arange(side, device=device) + 0.5) / side for side in (width, height))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), -1).view(-1, 2)


class CameraTable(nn.Module):
    lattices: Tensor
    lenses: Tensor
    c2w: Tensor
    axes: Tensor
    """[V, 3], where each camera looks."""

    def __init__(self, cameras: Cameras) -> None:
        super().__init__()
        columns = [cameras.camera_type, cameras.width, cameras.height, cameras.fx, cameras.fy, cameras.cx, cameras.cy]
        if cameras.distortion_params is not None:
            columns.append(cameras.distortion_params)
        distinct, lenses = (
            torch.cat(columns, -1).float().reshape(cameras.size, -1).cpu().unique(dim=0, return_inverse=True)
        )
        is_perspective, is_distorted = (distinct[:, 0] == CameraType.PERSPECTIVE.value).all(), distinct[:, 7:].any()
        nodes = _WIDE_NODES if not is_perspective else _DISTORTED_NODES if is_distorted else 2
        self.register_buffer("lattices", _lattices(nodes, distinct))
        self.register_buffer("lenses", lenses)
        self.register_buffer("c2w", cameras.camera_to_worlds[..., :3, :].reshape(-1, 3, 4).float().contiguous())
        self.register_buffer("axes", axes_of(self.c2w))

    def cast(self, backend: Backend, views: Tensor, xy: Tensor) -> Rays:
        """`Backend.cast` through these cameras."""
        origins, directions = backend.cast(self.lattices, self.lenses, self.c2w, views, xy)
        return Rays(origins, directions, self.axes.index_select(0, views))


def _lattices(nodes: int, lenses: Tensor) -> Tensor:
    """[L, nodes, nodes, 3] for lenses [L, 7 or more]: kind, width, height, fx, fy, cx, cy and any distortion."""
    if len(lenses) == 1:  # as for each of a viewer's frames, which must not flash a bar
        return _lattice(nodes, *lenses[0].tolist())[None]
    if nodes == _WIDE_NODES:
        each = counted(lenses.tolist(), "Tabulating the lenses", len(lenses))
        return torch.stack([_lattice(nodes, *lens) for lens in each])
    groups = lenses.split(_NODES_AT_ONCE // nodes**2)
    return torch.cat(
        [_perspective_lattices(nodes, group) for group in counted(groups, "Tabulating groups of lenses", len(groups))]
    )


def _perspective_lattices(nodes: int, lenses: Tensor) -> Tensor:
    """As `_lattice` gives them. nerfstudio's cameras take ten times as long, mostly for what is not needed here."""
    sizes, focals, centres = lenses[:, None, 1:7].chunk(3, -1)
    shares = torch.linspace(0, 1, nodes)
    xy = (torch.cartesian_prod(shares, shares).flip(1) * sizes - centres) / focals
    xy = xy.mT.contiguous().mT  # so that each coordinate's arithmetic is vectorised
    x, y = torch.from_numpy(undistorted(xy.numpy(), lenses[:, 7:].numpy())).unbind(-1)
    return torch.stack([x, -y, -torch.ones_like(x)], -1).view(-1, nodes, nodes, 3)


@lru_cache(maxsize=4)
def _lattice(nodes: int, kind: float, width: float, height: float, *lens: float) -> Tensor:
    """Camera-space directions [nodes, nodes, 3] from corner to corner of the image."""
    fx, fy, cx, cy, *distortion = lens
    camera = Cameras(
        torch.eye(4)[None, :3],
        fx,
        fy,
        cx,
        cy,
        int(width),
        int(height),
        torch.tensor(distortion) if distortion else None,
        int(kind),
    )
    yx = torch.stack(
        torch.meshgrid(torch.linspace(0, height, nodes), torch.linspace(0, width, nodes), indexing="ij"), -1
    )
    rays = camera.generate_rays(0, coords=yx)
    # Back at unit depth, where a pinhole is linear. A fisheye's direction is 0 / 0 at its principal point.
    directions = rays.directions * rays.metadata["directions_norm"]
    return directions.where(directions.isfinite().all(-1, keepdim=True), torch.tensor([0.0, 0.0, -1.0]))
