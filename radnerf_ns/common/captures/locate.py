"""Finds the images that a capture lists, after it has been copied, renamed or converted.

Each listed folder is matched to one real folder, and its files are looked for there alone. So an absent photograph is
never replaced by a mask, a depth map or another camera's image of the same name.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import takewhile
from pathlib import Path, PurePosixPath

from radnerf_ns.common.captures.files import list_files, visible
from radnerf_ns.common.captures.names import IMAGE_SUFFIXES, Key, a_few, as_path, image_key, natural_key
from radnerf_ns.common.errors import InputError

Ending = tuple[Key, ...]
"""A path's parts from the last to the first, spelling and reduction aside."""

_SEARCH_DEPTH = 3
_NOT_PHOTOGRAPHS = re.compile(
    r"mask|depth|normal|label|annotation|instance|semantic|segment|confidence|thumb", re.IGNORECASE
)


def locate_images(root: Path, listed: Sequence[str], *, renamed: bool = True) -> list[Path | None]:
    """The file for each listed path, or None. With `renamed`, their folder may have another name by now."""
    paths = [as_path(path) for path in listed]
    names = defaultdict(list)
    for path in paths:
        names[path.parent].append(path.name)
    # Both serve all the folders, since there may be one for each frame.
    telling, folders_by_ending = _telling_parts(names), cache(partial(_folders_by_ending, root))

    def search(folder: PurePosixPath) -> dict[str, Path]:
        required = max(telling[folder], 0 if renamed else 1)
        candidates = folders_by_ending(required).get(_ending(folder.parts)[:required], [])
        return _best_match(root, folder, names[folder], candidates)

    found = {folder: files_in(root / folder, wanted) or search(folder) for folder, wanted in names.items()}
    return [found[path.parent].get(path.name) for path in paths]


def split_reduction(folder_name: str) -> tuple[str, int]:
    """("images", 4) for `images_4`, the usual name for copies at a quarter of the size. ("images", 1) for `images`."""
    match = re.fullmatch(r"(images|masks)_([0-9]+)", folder_name, re.IGNORECASE)
    return (match[1], int(match[2])) if match else (folder_name, 1)


def holds_photographs(folder_name: str) -> bool:
    """False for the names of folders whose images share the photographs' names, such as `masks`."""
    return not _NOT_PHOTOGRAPHS.search(folder_name)


def files_in(folder: Path, wanted: list[str]) -> dict[str, Path]:
    """The wanted files that this folder holds, by their exact name or else by another spelling."""
    found = {name: folder / name for name in wanted if (folder / name).is_file()}
    if len(found) < len(wanted):
        others = sorted(  # the last wins a shared key, so PNG goes before JPEG
            (path for path in list_files(folder) if path.name not in found),
            key=lambda path: -IMAGE_SUFFIXES.index(path.suffix.lower()),
        )
        by_key = {key: path for path in others for key in (image_key(path.name), natural_key(path.name))}
        for name in set(wanted) - set(found):
            if path := by_key.get(natural_key(name)) or by_key.get(image_key(name)):
                found[name] = path
    return found


def _best_match(root: Path, listed: PurePosixPath, wanted: list[str], candidates: list[Path]) -> dict[str, Path]:
    """The wanted files from the candidate below `root` that is most like `listed`."""
    by_likeness = defaultdict(list)
    for folder in candidates:
        parts = folder.relative_to(root).parts
        alike = _shared_ending(parts, listed.parts)
        if not all(map(holds_photographs, parts[: len(parts) - alike])):
            continue
        if found := files_in(folder, wanted):
            reduction = max((split_reduction(part)[1] for part in parts), default=1)
            by_likeness[alike, -len(parts), -reduction, len(found)].append((folder, found))
    if not by_likeness:
        return {}
    best = by_likeness[max(by_likeness)]
    if len(best) > 1:
        raise InputError(
            f"{root}: the listed folder {listed} is absent, and several others hold its file names "
            f"({a_few([str(folder.relative_to(root)) for folder, _ in best])}). Rename the right one to {listed.name}."
        )
    return best[0][1]


def _telling_parts(listed: Iterable[PurePosixPath]) -> dict[PurePosixPath, int]:
    """How many last parts tell each folder from the others: 1 for `train` and `test`, 2 for `a/rgb` and `b/rgb`."""
    endings = {folder: _ending(folder.parts) for folder in listed}
    # For each ending, how many folders have a part before it.
    longer = Counter(ending[:n] for ending in endings.values() for n in range(len(ending)))
    return {folder: sum(longer[ending[:n]] > 1 for n in range(len(ending))) for folder, ending in endings.items()}


def _folders_by_ending(root: Path, count: int) -> dict[Ending, list[Path]]:
    """The folders to search, by their last `count` parts below `root`."""
    folders = defaultdict(list)
    for folder in _folders(root, _SEARCH_DEPTH + count):
        if len(ending := _ending(folder.relative_to(root).parts)) >= count:
            folders[ending[:count]].append(folder)
    return folders


def _ending(parts: Sequence[str]) -> Ending:
    return tuple(natural_key(split_reduction(part)[0]) for part in reversed(parts))


def _shared_ending(a: Sequence[str], b: Sequence[str]) -> int:
    """How many last parts two paths have in common."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(_ending(a), _ending(b), strict=False))))


def _folders(root: Path, depth: int) -> list[Path]:
    children = [path for path in visible(root) if path.is_dir()] if depth else []
    return [root, *(folder for child in children for folder in _folders(child, depth - 1))]
