"""Texturing a mesh with the photographs: each face takes the view that shows it best."""

import math

import cv2
import numpy as np
import torch
from PIL import Image
from scipy import sparse
from torch import Tensor
from trimesh import Trimesh
from trimesh.visual import TextureVisuals

from radnerf_ns.common.dataset import CaptureDataset
from radnerf_ns.common.waiting import counted
from radnerf_ns.export.depth_maps import DepthMaps, is_on_surface
from radnerf_ns.export.exposure import exposure_gains, tone_curves
from radnerf_ns.scene.agreement import distances_at

_ATLAS_SIDE = 4096
_UNSEEN = 1e-4
"""A view that may not see a face still beats none."""
_GREY = 128
_MARGIN = 17
_SMOOTHINGS = 12
_WIDEST_FACE = 0.5
"""In a photograph that is 2 across. A wider face spans a panorama's seam."""


def textured(mesh: Trimesh, maps: DepthMaps, dataset: CaptureDataset) -> Trimesh:
    """Without the faces that are in no view."""
    vertices, faces = torch.from_numpy(np.array(mesh.vertices, np.float32)), np.asarray(mesh.faces)
    normals = torch.from_numpy(np.array(mesh.vertex_normals, np.float32))
    merits = np.stack([_merits(vertices, normals, maps, view) for view in range(len(maps.views))], 1)
    views = _best_views(merits, mesh)
    faces, views = faces[views >= 0], views[views >= 0]
    corners, faces = np.unique(views[:, None] * len(vertices) + faces, return_inverse=True)
    views, numbers = np.divmod(corners, len(vertices))
    used, tiles = np.unique(views, return_inverse=True)
    xy = np.concatenate([maps.cameras[[view]](vertices[numbers[views == view]].T)[0].T for view in used.tolist()])
    faces = faces[np.ptp(xy[faces], axis=1).max(1) < _WIDEST_FACE]
    gains = exposure_gains(vertices, maps)[used]
    atlas, columns, rows = _atlas(dataset, [maps.views[view] for view in used], gains)
    uv = (np.stack([tiles % columns, tiles // columns], 1) + xy.clip(-0.995, 0.995) / 2 + 0.5) / [columns, rows]
    visual = TextureVisuals(uv * [1, -1] + [0, 1], image=_only_used(atlas, uv[faces]))
    return Trimesh(mesh.vertices[numbers], faces, visual=visual, process=False)


def _merits(vertices: Tensor, normals: Tensor, maps: DepthMaps, view: int) -> Tensor:
    """[N]: how large a view shows the surface at each vertex. 0 outside the photograph."""
    camera = maps.cameras[[view]]
    own, theirs = (each[0] for each in distances_at(vertices, maps.distances[view, None], camera))
    facing = (normals * (camera.positions[0].T - vertices)).sum(1).div(own).clamp(min=0.05)
    is_seen = is_on_surface(own, theirs)
    return facing / own * is_seen.float().clamp(min=_UNSEEN) * (camera(vertices.T)[0].abs().amax(0) < 1)


def _best_views(merits: np.ndarray, mesh: Trimesh) -> np.ndarray:
    """For each face, or -1, from the vertices' merits [N, V]. Neighbours lean to one view, which leaves few seams."""
    merits = merits / merits.max(1, keepdims=True).clip(min=1e-20)
    links = sparse.csr_array(mesh.edges_sparse, dtype=np.float32)
    mean, around = sparse.diags_array(1 / links.sum(1).clip(min=1)) @ links, merits
    for _ in range(_SMOOTHINGS):
        around = mean @ around
    scores = (around + 1e-6) * (merits / 0.1).clip(max=1)
    of_faces = np.minimum.reduce([scores[corner] for corner in mesh.faces.T])
    return np.where(of_faces.max(1) > 0, of_faces.argmax(1), -1)


def _atlas(dataset: CaptureDataset, views: list[int], gains: Tensor) -> tuple[Image.Image, int, int]:
    """The photographs times their `gains` [V, 3], side by side, and its columns and rows."""
    width, height = (int(sides.median()) for sides in (dataset.cameras.width, dataset.cameras.height))
    columns = min(max(round(math.sqrt(len(views) * height / width)), 1), len(views))
    rows = math.ceil(len(views) / columns)
    size = min(width, _ATLAS_SIDE // columns), min(height, _ATLAS_SIDE // rows)
    atlas = Image.new("RGB", (columns * size[0], rows * size[1]))
    for tile, view in enumerate(counted(views, "Texturing", len(views))):
        data = dataset.get_data(view, "uint8")
        unmasked = data["image"].where(data["mask"], _GREY) if "mask" in data else data["image"]
        photograph = cv2.resize(unmasked.numpy(), size, interpolation=cv2.INTER_AREA)
        photograph = cv2.LUT(photograph, tone_curves(gains[tile]))
        atlas.paste(Image.fromarray(photograph), (tile % columns * size[0], tile // columns * size[1]))
    return atlas, columns, rows


def _only_used(atlas: Image.Image, triangles: np.ndarray) -> Image.Image:
    """Grey but for these triangles [F, 3, 2] and a margin, so a file holds only what its mesh shows."""
    is_used = np.zeros(atlas.size[::-1], np.uint8)
    for corners in (triangles * atlas.size).astype(np.int32):
        cv2.fillConvexPoly(is_used, corners, 1)
    is_kept = cv2.dilate(is_used, np.ones((_MARGIN, _MARGIN), np.uint8))[..., None]
    return Image.fromarray(np.where(is_kept, np.asarray(atlas), np.uint8(_GREY)))
