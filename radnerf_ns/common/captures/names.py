"""File names as people and other systems spell them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".ppm", ".pgm")
DYNAMIC_MASK_PREFIX = "dynamic_mask_"
"""instant-ngp's masks lie among the photographs, and are white where pixels are to be left out."""

Key = tuple[str | int, ...]


def natural_key(name: str) -> Key:
    """Sorts 2 before 10. Names that differ only in case, zero padding or the coding of accents have one key."""
    pieces = re.split(r"([0-9]+)", unicodedata.normalize("NFC", name).casefold())
    return tuple(int(piece) if i % 2 else piece for i, piece in enumerate(pieces))


def image_key(name: str) -> Key:
    """The natural key of a name without its image extension."""
    return natural_key(name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name)


def is_dynamic_mask(path: Path) -> bool:
    return path.name.lower().startswith(DYNAMIC_MASK_PREFIX)


def as_path(listed: str) -> PurePosixPath:
    """A path written on any system."""
    return PurePosixPath(listed.strip().replace("\\", "/"))


def match_names(wanted: Iterable[str], paths: Sequence[str]) -> dict[str, list[int]]:
    """For each wanted name, the indices of the paths that end in it, extension and spelling aside."""

    def keys(path: str) -> tuple[Key, ...]:
        return tuple(map(image_key, as_path(path).parts))

    by_ending = defaultdict(list)
    for index, parts in enumerate(map(keys, paths)):
        for start in range(len(parts)):
            by_ending[parts[start:]].append(index)
    return {name: by_ending[keys(name)] for name in wanted}


def a_few(names: Sequence[str]) -> str:
    """The first names of a list, for a message."""
    return ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")


def image_names(images: Sequence[Path | str]) -> list[str]:
    """The paths of two or more images below the folder that holds them all."""
    folder = os.path.commonpath(images)
    return [Path(image).relative_to(folder).as_posix() for image in images]
