"""From depth maps to a mesh: truncated signed distances in a band around the surfaces (Curless and Levoy 1996).

The voxels are even in a contracted space, so the subject gets more of the faces than its surroundings.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from skimage.measure import marching_cubes
from torch import Tensor
from torch.nn import functional
from trimesh import Trimesh
from trimesh.graph import connected_component_labels

from radnerf_ns.common.errors import InputError
from radnerf_ns.common.waiting import counted
from radnerf_ns.export.depth_maps import DepthMaps
from radnerf_ns.scene.agreement import distances_at

_MOST_SIDE = 448
_SUBJECT_SHARE = 0.6
"""Of the pixels, whose points are not contracted."""
_OUTLIERS = 0.002
_BAND, _TRUNCATION = 2, 3.0
"""In voxels."""
_LEAST_FACING = 0.25
_LEAST_PIECE = 0.002
"""Of all faces. Smaller pieces are floaters."""


@dataclass(frozen=True)
class _Contraction:
    """The ball becomes the unit ball, and a point r radii out comes to 1 + log r."""

    centre: Tensor
    radius: float

    def __call__(self, points: Tensor) -> Tensor:
        points = (points - self.centre) / self.radius
        reach = points.norm(dim=1, keepdim=True).clamp(min=1)
        return points * (1 + reach.log()) / reach

    def undone(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Also how long [N] a unit outwards is there."""
        reach = points.norm(dim=1, keepdim=True).clamp(min=1)
        lengths = self.radius * (reach - 1).exp()
        return self.centre + points * lengths / reach, lengths[:, 0]


def fused_mesh(maps: DepthMaps, faces: int) -> Trimesh:
    """With about so many faces at most."""
    points = maps.points[maps.distances.isfinite()]
    centre = points.median(0).values
    space = _Contraction(centre, float(np.quantile((points - centre).norm(dim=1), _SUBJECT_SHARE)))
    points = space(points)
    low, high = (
        torch.from_numpy(each) for each in np.quantile(points, [_OUTLIERS, 1 - _OUTLIERS], 0).astype(np.float32)
    )
    margin = 0.05 * (high - low).max()
    points = points[((points > low - margin) & (points < high + margin)).all(1)]
    voxel = _voxel_size(points, faces)
    mesh = _mesh_at(maps, space, points, voxel)
    if len(mesh.faces) > 1.1 * faces:
        mesh = _mesh_at(maps, space, points, voxel * math.sqrt(len(mesh.faces) / faces))
    return mesh


def cells_of(points: Tensor, size: float) -> Tensor:
    """A number [N] for each cube of this size that holds one of the points."""
    x, y, z = ((points - points.amin(0)) / size).long().unbind(1)
    return (x << 40) + (y << 20) + z


def _voxel_size(points: Tensor, faces: int) -> float:
    """From the surfaces' area, as cubes that the points fill densely tell it."""
    extent = float((points.amax(0) - points.amin(0)).max())
    coarse = extent / 64
    area = len(cells_of(points, coarse).unique()) * coarse**2
    return max(math.sqrt(1.5 * area / faces), math.sqrt(2 * area / len(points)), extent / _MOST_SIDE)


def _mesh_at(maps: DepthMaps, space: _Contraction, points: Tensor, voxel: float) -> Trimesh:
    corner = points.amin(0) - (_BAND + 1) * voxel
    cells = ((points - corner) / voxel).round().long().numpy()
    is_near = np.zeros(cells.max(0) + _BAND + 2, bool)
    is_near[*cells.T] = True
    band = np.argwhere(ndimage.maximum_filter(is_near, 2 * _BAND + 1))
    centres, units = space.undone(corner + voxel * torch.from_numpy(band).float())
    signed = _signed_distances(maps, centres, _TRUNCATION * voxel * units).numpy()
    if not ((signed < 0).any() and (signed > 0).any()):
        raise InputError("This run's depth forms no surface. Train it for longer.")
    volume, is_known = np.ones(is_near.shape, np.float32), np.zeros_like(is_near)
    volume[*band.T], is_known[*band.T] = np.nan_to_num(signed, nan=1), np.isfinite(signed)
    vertices, faces, *_ = marching_cubes(volume, 0, allow_degenerate=False)
    # Behind each surface the known meets the unknown, which is no surface.
    is_real = is_known[*np.floor(vertices).astype(int).T] & is_known[*np.ceil(vertices).astype(int).T]
    placed = space.undone(corner + voxel * torch.from_numpy(vertices.copy()))[0]
    mesh = Trimesh(placed.numpy(), faces[is_real[faces].all(1)], process=False)
    pieces = connected_component_labels(mesh.edges, len(mesh.vertices))[mesh.faces[:, 0]]
    mesh.update_faces(np.bincount(pieces)[pieces] >= _LEAST_PIECE * len(pieces))
    mesh.remove_unreferenced_vertices()
    return mesh


def _signed_distances(maps: DepthMaps, points: Tensor, truncation: Tensor) -> Tensor:
    """The views' mean [N], from -1 behind a surface to 1 before it. NaN where no view sees."""
    total, count = torch.zeros(2, len(points))
    distances = maps.distances.clamp(max=1e6)  # infinities cannot be interpolated
    for view in counted(range(len(distances)), "Fusing", len(distances)):
        both = torch.stack([distances[view], _facing(maps.points[view], maps.cameras.positions[view, :, 0])])
        (own, _), (theirs, facing) = distances_at(points, both, maps.cameras[[view, view]])
        signed = ((theirs - own) * facing / truncation).clamp_(max=1)
        is_seen = signed > -1
        total += signed.where(is_seen, 0)
        count += is_seen
    return total / count


def _facing(points: Tensor, origin: Tensor) -> Tensor:
    """The cosine [h, w] at which a view meets its surfaces. By distance along the rays alone, a floor would be thin."""
    down, right = torch.gradient(points, dim=(0, 1))
    normals = functional.normalize(torch.linalg.cross(down, right), dim=-1, eps=1e-20)
    return (normals * functional.normalize(points - origin, dim=-1)).sum(-1).abs().clamp(min=_LEAST_FACING)
