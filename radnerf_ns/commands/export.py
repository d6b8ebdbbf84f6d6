"""`radnerf export`: a run's surfaces as a mesh, as points or as a page."""

from functools import partial
from pathlib import Path

import numpy as np
import torch

from radnerf_ns.api import Run
from radnerf_ns.commands.outputs import check_new_file, opened_run
from radnerf_ns.common.captures.labels.class_lists import palette
from radnerf_ns.common.captures.poses import central_view
from radnerf_ns.common.dataparser import CaptureParser
from radnerf_ns.common.errors import InputError, note
from radnerf_ns.common.whole_files import write_whole
from radnerf_ns.export import files
from radnerf_ns.export.depth_maps import DepthMaps, render_depth_maps
from radnerf_ns.export.fusion import cells_of, fused_mesh
from radnerf_ns.export.texture import textured
from radnerf_ns.export.zenith import zenith

_LEAST_FACES, _MOST_FACES = 1000, 2_000_000
_POINTS_A_SIDE = 1000


def export(run: Path, out: Path, faces: int, scene: str | None) -> None:
    if not _LEAST_FACES <= faces <= _MOST_FACES:
        raise InputError(f"--faces is {faces}. Give from {_LEAST_FACES} to {_MOST_FACES}.")
    check_new_file(out, (".glb", ".obj", ".ply", ".html"))
    for companion in files.obj_companions(out) if out.suffix.lower() == ".obj" else ():
        check_new_file(companion, (companion.suffix,))
    opened = opened_run(run, scene)
    if not isinstance(opened.pipeline.datamanager.dataparser, CaptureParser):
        note("A stock data parser read this run's capture, so the frame is that parser's, and may not be the files'.")
    up = _up(opened)
    maps = render_depth_maps(opened.pipeline.model, opened.pipeline.datamanager.train_dataset, up)
    is_points = out.suffix.lower() == ".ply"
    contents, summary = _points(opened, maps, out) if is_points else _mesh(opened, maps, up, out, faces)
    for file, data in contents.items():
        write_whole(file.resolve(), partial(Path.write_bytes, data=data))
    print(f"Wrote {out}: {summary}, {sum(map(len, contents.values())) / 1e6:.1f} MB")


def _up(run: Run) -> np.ndarray:
    """In the run's frame."""
    c2w, turn = run.train_cameras.camera_to_worlds.double(), _turn_to_capture(run)
    return zenith(np.dstack([turn @ c2w[..., :3].numpy(), run.to_capture(c2w[..., 3]).numpy()])) @ turn


def _turn_to_capture(run: Run) -> np.ndarray:
    """[3, 3]"""
    origin, *ends = run.to_capture(torch.from_numpy(np.eye(4, 3, -1))).numpy()
    return np.transpose(ends - origin) / np.linalg.norm(ends[0] - origin)


def _points(run: Run, maps: DepthMaps, out: Path) -> tuple[dict[Path, bytes], str]:
    """One for each small cube, since many views see the same surface."""
    is_known = maps.distances.isfinite()
    points = maps.points[is_known]
    cells = cells_of(points, float((points.amax(0) - points.amin(0)).max()) / _POINTS_A_SIDE)
    kept = torch.from_numpy(np.unique(cells, return_index=True)[1])
    colours, labels, classes = (255 * maps.colours[is_known][kept]).round().numpy(), None, ()
    if maps.labels is not None:
        classes = run.pipeline.model.task.classes
        shown, numbers = (255 * maps.labels[is_known][kept]).round().unique(dim=0, return_inverse=True)
        labels = torch.cdist(shown, torch.from_numpy(palette(len(classes))).float()).argmin(1)[numbers].numpy()
    data = files.ply(run.to_capture(points[kept]).numpy(), colours, labels, classes)
    return {out: data}, f"{len(kept):,} points"


def _mesh(run: Run, maps: DepthMaps, up: np.ndarray, out: Path, faces: int) -> tuple[dict[Path, bytes], str]:
    mesh = textured(fused_mesh(maps, faces), maps, run.pipeline.datamanager.train_dataset)
    mesh.vertices = run.to_capture(torch.from_numpy(np.array(mesh.vertices))).numpy()
    c2w = run.train_cameras.camera_to_worlds.double()
    up, summary = _turn_to_capture(run) @ up, f"{len(mesh.faces):,} faces"
    match out.suffix.lower():
        case ".glb":
            return {out: files.glb(mesh, up)}, summary
        case ".obj":
            return files.obj(mesh, out), summary
    pose, distances = c2w[central_view(c2w.numpy())], maps.distances
    sight = torch.stack([pose[:, 3], pose[:, 3] - distances[distances.isfinite()].median() * pose[:, 2]])
    return {out: files.page(mesh, up, *run.to_capture(sight).numpy())}, summary
