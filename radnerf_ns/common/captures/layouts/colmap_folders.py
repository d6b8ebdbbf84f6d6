"""Where COLMAP's models lie in a capture, and where the capture lies around a model."""

import re
from pathlib import Path

from radnerf_ns.common.captures.files import list_files, visible
from radnerf_ns.common.captures.locate import holds_photographs
from radnerf_ns.common.captures.names import natural_key

_MODEL_FILE = re.compile(r"(cameras|images|points3D)\.(bin|txt)")
_WAY_TO_A_MODEL = re.compile(r"colmap|(colmap/)?sparse(/[0-9]+)?")


def cameras_files(path: Path) -> list[Path]:
    """One for each model in this folder, or that this file belongs to, in the order of preference among equals."""
    if _MODEL_FILE.fullmatch(path.name) and path.is_file():
        return [file for file in [path.with_stem("cameras")] if file.is_file()]
    parents = [path / "sparse", path / "colmap/sparse", *([path] if path.name == "sparse" else [])]
    folders = dict.fromkeys([*(folder for parent in parents for folder in (*_numbered(parent), parent)), path])
    files = [folder / f"cameras{suffix}" for folder in folders for suffix in (".bin", ".txt")]
    return [file for file in files if file.is_file() and not _is_of_a_scene_inside(file, path)]


def capture_around(folder: Path) -> Path:
    """CAPTURE for `CAPTURE/sparse/1` or `CAPTURE/colmap/sparse`. Any other folder is its own capture."""
    around = [above for above in folder.parents[:3] if _WAY_TO_A_MODEL.fullmatch(folder.relative_to(above).as_posix())]
    if not around or not cameras_files(folder) or len(list_files(folder)) > 1:
        return folder
    return next(filter(_has_photographs, [folder, *around]), around[-1])


def _numbered(parent: Path) -> list[Path]:
    return sorted((path for path in visible(parent) if path.name.isdigit()), key=lambda path: natural_key(path.name))


def _is_of_a_scene_inside(model: Path, root: Path) -> bool:
    """Whether `sparse` or `colmap` is the name of a scene, with photographs of its own, in a folder of scenes."""
    if any(map(list_files, root.glob("[Ii]mages*"))):
        return False
    return any(_has_photographs(root / folder) for folder in model.relative_to(root).parents[:-1])


def _has_photographs(folder: Path) -> bool:
    return any(path.name == "images" or (holds_photographs(path.name) and list_files(path)) for path in visible(folder))
