"""A COLMAP sparse model, binary or text."""

from pathlib import Path

import numpy as np
from nerfstudio.data.utils.colmap_parsing_utils import qvec2rotmat

from radnerf_ns.common.captures.files import first_existing, list_files, parsing, visible
from radnerf_ns.common.captures.layouts.colmap_files import ImageRecord, read_cameras, read_images
from radnerf_ns.common.captures.lens import Lens, Size, distortion_of_model, unsupported_model
from radnerf_ns.common.captures.locate import holds_photographs, locate_images
from radnerf_ns.common.captures.names import as_path
from radnerf_ns.common.captures.points import colmap_points
from radnerf_ns.common.captures.poses import opengl_from_opencv_w2c
from radnerf_ns.common.captures.records import Frame, Listing
from radnerf_ns.common.errors import InputError

_MODEL_FOLDERS = ("sparse/0", "sparse", "colmap/sparse/0", "colmap/sparse", ".")
_PARAMETERS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "FOV": "fx fy cx cy omega",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k1",
    "RADIAL_FISHEYE": "f cx cy k1 k2",
    "OPENCV_FISHEYE": "fx fy cx cy k1 k2 k3 k4",
    "THIN_PRISM_FISHEYE": "fx fy cx cy k1 k2 p1 p2 k3 k4 sx1 sy1",
}


def read(path: Path) -> Listing | None:
    """Lists the registered images of the first model."""
    models = [f"{folder}/cameras{suffix}" for folder in _MODEL_FOLDERS for suffix in (".bin", ".txt")]
    if (cameras_file := first_existing(path, *models)) is None or _is_of_a_scene_inside(cameras_file, path):
        return None
    images_file = cameras_file.with_stem("images")
    with parsing(images_file, "COLMAP's list of images"):
        records = read_images(images_file)
    with parsing(cameras_file, "COLMAP's list of cameras"):
        cameras, used = read_cameras(cameras_file), {record.camera_id for record in records}
        if unknown := used - set(cameras):
            raise InputError(
                f"{images_file}: uses camera {min(unknown)}, which {cameras_file.name} does not list. "
                "Export the model again."
            )
        lenses = {camera_id: _lens(*cameras[camera_id]) for camera_id in used}
    names = [record.name for record in records]
    images = locate_images(path, [f"images/{name}" for name in names])
    frames = [
        Frame(record.name, image, _c2w(record), lenses[record.camera_id], mask)
        for record, image, mask in zip(records, images, _masks(path, names), strict=True)
    ]
    return Listing(images_file, frames, points=colmap_points(cameras_file.with_stem("points3D")))


def _is_of_a_scene_inside(model: Path, root: Path) -> bool:
    """Whether `sparse` or `colmap` is the name of a scene, with photographs of its own, in a folder of scenes."""
    if any(map(list_files, root.glob("[Ii]mages*"))):
        return False
    inside = [entry for folder in model.relative_to(root).parents[:-1] for entry in visible(root / folder)]
    return any(entry.name == "images" or (holds_photographs(entry.name) and list_files(entry)) for entry in inside)


def _lens(model: str, size: Size, values: list[float]) -> Lens:
    if model not in _PARAMETERS:
        raise unsupported_model(model)
    names = _PARAMETERS[model].split()
    if len(values) != len(names):
        raise ValueError(f"{model} has {len(names)} parameters, not {len(values)}")
    terms = dict(zip(names, values, strict=True))
    fx, fy = [terms.pop("f")] * 2 if "f" in terms else [terms.pop("fx"), terms.pop("fy")]
    cx, cy = terms.pop("cx"), terms.pop("cy")
    return Lens(size, fx, fy, cx, cy, *distortion_of_model(model, terms))


def _c2w(record: ImageRecord) -> np.ndarray:
    wxyz, translation = np.array(record.w2c[:4]), np.array(record.w2c[4:])
    with np.errstate(invalid="ignore"):  # a pose that is not finite is skipped later
        return opengl_from_opencv_w2c(qvec2rotmat(wxyz / np.linalg.norm(wxyz)), translation)


def _masks(root: Path, names: list[str]) -> list[Path | None]:
    """COLMAP calls the mask of a.jpg `masks/a.jpg.png`, and nerfstudio calls it `masks/a.png`."""
    if not any(root.glob("[Mm]asks*")):
        return [None] * len(names)
    paths = [as_path(name) for name in names]
    colmap = locate_images(root, [f"masks/{path}.png" for path in paths], renamed=False)
    nerfstudio = locate_images(root, [f"masks/{path.with_suffix('.png')}" for path in paths], renamed=False)
    return [first or second for first, second in zip(colmap, nerfstudio, strict=True)]
