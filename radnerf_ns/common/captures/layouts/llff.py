"""LLFF's `poses_bounds.npy`: a row for each image, in the order of their names."""

from pathlib import Path

import numpy as np

from radnerf_ns.common.captures.files import list_photographs, parsing, read_array, visible
from radnerf_ns.common.captures.lens import Lens
from radnerf_ns.common.captures.limits import check_view_count
from radnerf_ns.common.captures.locate import holds_photographs, split_reduction
from radnerf_ns.common.captures.names import natural_key
from radnerf_ns.common.captures.records import Frame, Listing
from radnerf_ns.common.errors import InputError


def read(path: Path) -> Listing | None:
    """Lists the rows with the largest images that are all there."""
    source = path if path.name == "poses_bounds.npy" else path / "poses_bounds.npy"
    if not source.is_file():
        return None
    with parsing(source, "an array with 17 columns"):
        table = read_array(source)
        if table.shape[1:] != (17,):
            raise ValueError(f"its shape is {table.shape}")
        check_view_count(source, len(table))
        table = np.array(table, np.float64)
        rows = table[:, :15].reshape(-1, 3, 5)  # columns: down, right, backward, position, (height, width, focal)
        images, notes = _in_row_order(_images(source, len(rows)), rows[:, :, 3])
        frames = [_frame(row, image) for row, image in zip(rows, images, strict=True)]
        bounds = float(table[:, 15].min()), float(table[:, 16].max())
        return Listing(source, frames, notes, bounds if 0 < bounds[0] < bounds[1] < np.inf else None)


def _frame(row: np.ndarray, image: Path) -> Frame:
    c2w = row[:, [1, 0, 2, 3]] * [1, -1, 1, 1]
    if not np.isfinite(row).all():  # skipped later, so any lens will do
        return Frame(image.name, image, c2w * np.nan, Lens((1, 1), 1, 1, 0, 0))
    height, width, focal = row[:, 4].tolist()
    return Frame(image.name, image, c2w, Lens((round(width), round(height)), focal, focal, width / 2, height / 2))


def _images(source: Path, count: int) -> list[Path]:
    """The files of `images` or `images_N`, or failing those of the one other folder with an image for each row."""
    folders = sorted(visible(source.parent), key=lambda folder: split_reduction(folder.name)[1])
    usual = [folder for folder in folders if split_reduction(folder.name)[0].lower() == "images"]
    contents = {folder: images for folder in usual or folders if (images := list_photographs(folder))}
    complete = [
        images for folder, images in contents.items() if len(images) == count and holds_photographs(folder.name)
    ]
    if complete and (usual or len(complete) == 1):
        return complete[0]
    found = ", ".join(f"{len(images)} in {folder.name}" for folder, images in contents.items()) or "none"
    raise InputError(
        f"{source}: has {count} poses, but the images found are {found}. Poses go with images by their order, so put "
        "exactly the calibrated photographs in a folder called images."
    )


def _in_row_order(images: list[Path], positions: np.ndarray) -> tuple[list[Path], tuple[str, ...]]:
    """LLFF sorts 10.jpg before 2.jpg, and other tools after. The right order makes the camera's path short."""
    order = sorted(range(len(images)), key=lambda i: natural_key(images[i].name))
    natural = [images[i] for i in order]
    if natural == images:
        return images, ()
    if _path_length(positions) < 0.9 * _path_length(positions[order]):
        return natural, ("The poses follow the images by number (2 before 10), to judge by the camera's path.",)
    return images, ("The poses are taken to follow the images alphabetically (10 before 2), as LLFF writes them.",)


def _path_length(positions: np.ndarray) -> float:
    finite = positions[np.isfinite(positions).all(axis=1)]
    return float(np.linalg.norm(np.diff(finite, axis=0), axis=1).sum())
