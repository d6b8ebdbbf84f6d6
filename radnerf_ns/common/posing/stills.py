"""The upright pictures to pose, each beside the small copy that is matched."""

import hashlib
import math
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import ExifTags, Image

from radnerf_ns.common.captures.files import list_files
from radnerf_ns.common.captures.images import as_rgba, opened
from radnerf_ns.common.captures.lens import Size
from radnerf_ns.common.captures.names import IMAGE_SUFFIXES, is_dynamic_mask, natural_key
from radnerf_ns.common.errors import InputError, note

_HEIF_SUFFIXES = ".heic", ".heif"
_TURNS = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))
"""By EXIF orientation. Pillow's own function also rewrites the tags, and fails on odd ones."""
_MATCHED_SIDE = 1024
_FILM_DIAGONAL = math.hypot(36, 24)


@dataclass(frozen=True)
class Still:
    name: str
    """Of its file among the capture's images."""
    origin: str
    """What the user knows it as."""
    size: Size
    matched_size: Size
    camera: str = ""
    """With the size, it tells which stills share a lens."""
    focal: float | None = None
    """As a share of the diagonal, if the file says."""

    @property
    def matched_name(self) -> str:
        """COLMAP's lists cannot hold every name."""
        return f"{hashlib.sha1(os.fsencode(self.name)).hexdigest()}.png"


@dataclass(frozen=True)
class Folders:
    images: Path
    matched: Path

    def add(self, picture: Image.Image, name: str, origin: str, camera: str = "", focal: float | None = None) -> Still:
        """Writes the small copy of an upright picture, and the picture unless it is there."""
        picture = Image.fromarray(as_rgba(picture)) if picture.mode != "RGB" else picture
        if not (file := self.images / name).exists():
            (picture if file.suffix.lower() == ".png" else picture.convert("RGB")).save(file, quality=95, subsampling=0)
        shrink = min(1.0, _MATCHED_SIDE / max(picture.size))
        width, height = (max(1, round(shrink * side)) for side in picture.size)
        still = Still(name, origin, picture.size, (width, height), camera, focal)
        small = picture.resize(still.matched_size, Image.Resampling.BICUBIC, reducing_gap=2).convert("RGB")
        small.save(self.matched / still.matched_name, compress_level=0)
        return still


def photographs_in(folder: Path) -> list[Path]:
    """In natural name order: those of its `images` folder, or else its own."""
    each = (list_files(place, IMAGE_SUFFIXES + _HEIF_SUFFIXES) for place in (folder / "images", folder))
    files = [file for file in next(filter(None, each), []) if not is_dynamic_mask(file)]
    return sorted(files, key=lambda file: (natural_key(file.name), file.name))


def photograph_stills(files: list[Path], folders: Folders) -> Iterator[Still]:
    """A file that cannot be read is named, and left out."""
    import pillow_heif

    pillow_heif.register_heif_opener()  # also for those that were only renamed .jpg
    taken = {file.name.casefold() for file in files}
    for file in files:
        try:
            picture, is_ready, camera, focal = _read(file)
        except InputError as error:
            note(f"Left out {error}")
            continue
        name = file.name
        if is_ready:
            shutil.copyfile(file, folders.images / name)
        elif file.suffix.lower() not in (".jpg", ".jpeg", ".png"):
            suffix = ".png" if picture.has_transparency_data else ".jpg"
            name = file.stem + suffix if (file.stem + suffix).casefold() not in taken else file.name + suffix
            taken.add(name.casefold())
        yield folders.add(picture, name, file.name, camera, focal)


def _read(file: Path) -> tuple[Image.Image, bool, str, float | None]:
    """The upright picture, whether the file can serve as it is, its camera and its focal length."""
    with opened(file) as image:
        image.load()  # which turns a TIFF or a HEIC, and drops its orientation
        tags = image.getexif()
        lens = tags.get_ifd(ExifTags.IFD.Exif)
        turn = _TURNS.get(tags.get(ExifTags.Base.Orientation, 1))
        is_ready = image.format in ("JPEG", "MPO", "PNG") and turn is None
        film = lens.get(ExifTags.Base.FocalLengthIn35mmFilm)
        camera = repr((tags.get(ExifTags.Base.Model), lens.get(ExifTags.Base.FocalLength), film))
        focal = film / _FILM_DIAGONAL if isinstance(film, int) and film > 0 else None
        return image.copy() if turn is None else image.transpose(turn), is_ready, camera, focal
