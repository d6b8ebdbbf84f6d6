"""Finds the masks that a capture holds without listing them, whatever its layout."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from radnerf_ns.common.captures.files import list_files
from radnerf_ns.common.captures.locate import files_in, split_reduction
from radnerf_ns.common.captures.names import DYNAMIC_MASK_PREFIX, a_few

MASK_FOLDER = re.compile(r"masks?|masks_[0-9]+", re.IGNORECASE)
_FILE_NAMES = ("{name}.png", "{stem}.png", "{stem}_mask.png", "{stem}.mask.png", "mask_{stem}.png")
"""COLMAP's comes first, then nerfstudio's. Any image format will do."""


def unlisted_masks(images: Sequence[Path], home: Path, poses: Path) -> tuple[dict[Path, Path], list[str]]:
    """The mask of each image that has one, and notes. `home` is the capture's folder."""
    by_folder = defaultdict(list)
    for image in images:
        by_folder[image.parent].append(image)
    mask_folders = cache(_mask_folders)
    in_folders, dynamic, searched = {}, {}, set()
    for folder, group in by_folder.items():
        places = [place for place in _places(folder, home, poses, mask_folders) if place.is_dir()]
        searched.update(places)
        for place in reversed(places):
            in_folders.update(_named_after(group, place, _FILE_NAMES))
        dynamic.update(_named_after(group, folder, (DYNAMIC_MASK_PREFIX + "{stem}.png",)))
    claims = Counter(in_folders.values())
    own = {image: mask for image, mask in in_folders.items() if claims[mask] == 1}
    notes = []
    if own:
        folders = a_few(sorted({os.path.relpath(mask.parent, home) + os.sep for mask in own.values()}))
        notes.append(f"{len(own)} views have masks in {folders}. Their black pixels are left out.")
    if shared := [mask.name for mask, count in claims.items() if count > 1]:
        notes.append(
            f"Left out {len(shared)} masks that each have the name of several photographs ({a_few(shared)}). "
            "Put them in subfolders named as the photographs' folders."
        )
    if not in_folders and (unmatched := next(filter(list_files, sorted(searched)), None)):
        notes.append(f"No mask in {unmatched} has a photograph's name, so none is used. That of a.jpg is a.png.")
    if count := len(dynamic.keys() - own.keys()):
        notes.append(f"{count} views have a {DYNAMIC_MASK_PREFIX}NAME.png. Its white pixels are left out.")
    if count := len(dynamic.keys() & own.keys()):
        notes.append(f"{count} views have a {DYNAMIC_MASK_PREFIX}NAME.png too, which is not used. Merge the two masks.")
    return dynamic | own, notes


def _mask_folders(parent: Path) -> list[Path]:
    """The largest first."""
    folders = [path for path in parent.glob("[Mm][Aa][Ss][Kk]*") if MASK_FOLDER.fullmatch(path.name)]
    return sorted(folders, key=lambda path: (split_reduction(path.name)[1], -len(path.name)))


def _places(images: Path, home: Path, poses: Path, mask_folders: Callable[[Path], list[Path]]) -> Iterator[Path]:
    """Where the masks of `images/left` may be, likeliest first: `masks/images/left`, `masks/left`, `masks`."""
    images = Path(os.path.normpath(images))
    inside = [folder for folder in (images, *images.parents) if folder.is_relative_to(home)]
    for parent in dict.fromkeys([*(inside or [images, images.parent]), Path(os.path.commonpath([home, poses]))]):
        parts = images.relative_to(parent).parts if images.is_relative_to(parent) else ()
        for masks in mask_folders(parent):
            yield from (masks.joinpath(*parts[start:]) for start in range(len(parts) + 1))
            yield masks / masks.name  # as unzipping leaves it


def _named_after(images: list[Path], folder: Path, patterns: tuple[str, ...]) -> dict[Path, Path]:
    """By the first pattern that fits. A photograph is never its own mask."""
    found: dict[Path, Path] = {}
    for pattern in patterns:
        wanted = {image: pattern.format(name=image.name, stem=image.stem) for image in images if image not in found}
        files = files_in(folder, list(wanted.values()))
        found |= {image: files[name] for image, name in wanted.items() if files.get(name, image) != image}
    return found
