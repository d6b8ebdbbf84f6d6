"""ScanNet as its exporter writes it, and as Rad-NeRF's authors renamed it: a text file for each pose."""

from functools import cache, partial
from pathlib import Path

from radnerf_ns.common.captures.annotations import ANNOTATION_SUFFIXES, SCANNET_CLASSES, Legend
from radnerf_ns.common.captures.files import first_existing
from radnerf_ns.common.captures.layouts.matrix_files import companions, pose_files, read_c2w, read_lens
from radnerf_ns.common.captures.locate import locate_images
from radnerf_ns.common.captures.records import Frame, Listing

_SENSOR_SIZES = ((1296, 968), (640, 480))
_INTRINSICS = "intrinsic/intrinsic_color.txt"


def read(path: Path) -> Listing | None:
    """Lists a frame for each pose file."""
    poses, photographs = first_existing(path, "pose", "poses"), first_existing(path, "color", "images")
    # Other layouts have a pose folder too, with other conventions.
    if poses is None or not (photographs or (path / _INTRINSICS).exists()) or not (files := pose_files(poses)):
        return None
    intrinsics = first_existing(path, _INTRINSICS, "intrinsics.txt") or path / _INTRINSICS
    lens = cache(partial(read_lens, intrinsics, usual=_SENSOR_SIZES))
    images = locate_images(path, [f"{photographs.name if photographs else 'color'}/{file.stem}" for file in files])
    depths, labels = (companions(path / folder, ANNOTATION_SUFFIXES, files) for folder in ("depth", "label-filt"))
    frames = [
        Frame(file.name, image, read_c2w(file), lens, depth=depth, labels=label)
        for file, image, depth, label in zip(files, images, depths, labels, strict=True)
    ]
    return Listing(poses, frames, legend=Legend(tuple(SCANNET_CLASSES.values()), scannet_scene=path))
