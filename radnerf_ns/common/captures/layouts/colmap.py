"""A COLMAP sparse model, binary or text.

COLMAP writes a model for each group of photographs that it could join, in the order that it made them. Each has its
own frame, so only one can be used.
"""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from nerfstudio.data.utils.colmap_parsing_utils import qvec2rotmat

from radnerf_ns.common.captures.files import DamagedFileError, parsing, passed_over
from radnerf_ns.common.captures.layouts.colmap_files import CameraRecord, ImageRecord, read_cameras, read_images
from radnerf_ns.common.captures.layouts.colmap_folders import cameras_files, capture_around
from radnerf_ns.common.captures.lens import PROJECTIONS, Lens, distortion_of_model, panorama
from radnerf_ns.common.captures.locate import locate_images
from radnerf_ns.common.captures.names import a_few
from radnerf_ns.common.captures.points import colmap_points
from radnerf_ns.common.captures.poses import opengl_from_opencv_w2c
from radnerf_ns.common.captures.records import Frame, Listing
from radnerf_ns.common.errors import InputError


class _Model(NamedTuple):
    cameras_file: Path
    records: list[ImageRecord]
    images: list[Path | None]

    @property
    def view_count(self) -> int:
        return sum(image is not None for image in self.images)


def read(path: Path) -> Listing | None:
    """Lists the registered images of the whole model that has most."""
    if not (files := cameras_files(path)):
        return None
    root = capture_around(path if path.is_dir() else path.parent)
    models, damage = [], []
    for file in files:
        try:
            models.append(_model(file, root))
        except DamagedFileError as error:
            damage.append(error)
    for model in sorted(models, key=lambda model: -model.view_count):
        if damage and not model.view_count:
            break
        try:
            listing = _listing(model)
        except DamagedFileError as error:
            damage.append(error)
        else:
            notes = (*_choice(model, models, root), *(passed_over("a COLMAP model", error) for error in damage))
            return replace(listing, notes=notes)
    # No other layout may stand in for these: LLFF's poses would make pinholes of them.
    raise InputError(str(damage[0])) if any(map(_has_wide_lenses, files)) else damage[0]


def _model(cameras_file: Path, root: Path) -> _Model:
    with parsing(images_file := cameras_file.with_stem("images"), "COLMAP's list of images"):
        records = read_images(images_file)
    return _Model(cameras_file, records, locate_images(root, [f"images/{record.name}" for record in records]))


def _listing(model: _Model) -> Listing:
    cameras_file, images_file = model.cameras_file, model.cameras_file.with_stem("images")
    with parsing(cameras_file, "COLMAP's list of cameras"):
        cameras, used = read_cameras(cameras_file), {record.camera_id for record in model.records}
        if unknown := used - set(cameras):
            fault = f"{images_file}: uses camera {min(unknown)}, which {cameras_file.name} does not list."
            raise DamagedFileError(fault, "Export the model again.")
        lenses = {camera_id: _lens(cameras[camera_id]) for camera_id in used}
    frames = [
        Frame(record.name, image, _c2w(record), lenses[record.camera_id])
        for record, image in zip(model.records, model.images, strict=True)
    ]
    return Listing(images_file, frames, points=colmap_points(cameras_file.with_stem("points3D")))


def _choice(chosen: _Model, models: list[_Model], root: Path) -> list[str]:
    counts = {os.path.relpath(model.cameras_file.parent, root): model.view_count for model in models}
    del counts[name := os.path.relpath(chosen.cameras_file.parent, root)]
    if not counts:
        return []
    others = a_few([f"{other} has {count}" for other, count in counts.items()])
    return [f"Of COLMAP's models, {name} is used, with {chosen.view_count} images ({others}). --data can name another."]


def _has_wide_lenses(cameras_file: Path) -> bool:
    with suppress(DamagedFileError), parsing(cameras_file, "COLMAP's list of cameras"):
        return any(PROJECTIONS.get(camera.model) != "perspective" for camera in read_cameras(cameras_file).values())
    return False


def _lens(camera: CameraRecord) -> Lens:
    if camera.model == "EQUIRECTANGULAR":
        return panorama(camera.size)
    terms = dict(camera.parameters)
    focals = [terms.pop(name) for name in ("f", "fx", "fy") if name in terms]
    centre = [terms.pop(name) for name in ("cx", "cy") if name in terms]
    distortion, projection = distortion_of_model(camera.model, terms)
    return Lens(camera.size, focals[0], focals[-1], centre[0], centre[1], distortion, projection)


def _c2w(record: ImageRecord) -> np.ndarray:
    wxyz, translation = np.array(record.w2c[:4]), np.array(record.w2c[4:])
    with np.errstate(invalid="ignore"):  # a pose that is not finite is skipped later
        return opengl_from_opencv_w2c(qvec2rotmat(wxyz / np.linalg.norm(wxyz)), translation)
