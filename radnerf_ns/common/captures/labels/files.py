"""Where label files may lie: in a folder of labels, or as JSON beside the photographs."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from radnerf_ns.common.captures.locate import split_reduction

LABEL_FOLDER = re.compile(r"labels|annotations|SegmentationClass", re.IGNORECASE)
_OTHER_EXPORTS = re.compile(r"\..*|__MACOSX|ImageSets|JPEGImages|SegmentationObject.*|.*Visualization", re.IGNORECASE)
"""Folders that CVAT and LabelMe write beside the labels, with files of the same names."""


def folders_to_search(photographs: Iterable[Path], home: Path) -> list[Path]:
    """The capture's folder, `home`, and those on the way to its photographs."""
    found = {home}
    for folder in {Path(os.path.normpath(photograph.parent)) for photograph in photographs}:
        inside = [above for above in (folder, *folder.parents) if above.is_relative_to(home)]
        found.update(inside or [folder, folder.parent])
    return sorted(found)


def label_files(folders: Iterable[Path]) -> dict[Path, Path | None]:
    """Each file that may hold labels or their classes, with the folder of labels that it is in, if any."""
    found: dict[Path, Path | None] = {}
    for folder in folders:
        _, children, names = next(os.walk(folder), ("", [], []))
        found |= {folder / name: None for name in names if name[0] != "." and name.lower().endswith((".json", ".txt"))}
        for child in children:
            if LABEL_FOLDER.fullmatch(child):
                found |= dict.fromkeys(_files_below(folder / child), folder / child)
            elif split_reduction(child)[0].lower() == "images":  # drawn at one size, and used at another
                found |= {path: None for path in _files_below(folder / child, ".json") if path not in found}
    return dict(sorted(found.items()))


def _files_below(top: Path, suffix: str = "") -> Iterator[Path]:
    for folder, children, names in os.walk(top):
        children[:] = [child for child in children if not _OTHER_EXPORTS.fullmatch(child)]
        yield from (Path(folder, name) for name in names if name[0] != "." and name.lower().endswith(suffix))
