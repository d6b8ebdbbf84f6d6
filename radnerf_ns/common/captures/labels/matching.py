"""Which photograph a label file is named after."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath

from radnerf_ns.common.captures.names import IMAGE_SUFFIXES, as_path
from radnerf_ns.common.captures.records import View

_ENDING = re.compile(rf"(\.color|[._-](labels?|mask))?({'|'.join(map(re.escape, IMAGE_SUFFIXES))})?$")


class PhotographNames:
    def __init__(self, views: Sequence[View]) -> None:
        self._by_stem = defaultdict(list)
        for view in views:
            self._by_stem[_stem(view.image.name)].append(view)
        self._folders = {folder for view in views for folder in _folders(as_path(view.name))}

    def matches(self, name: PurePath) -> list[View]:
        """The views that a photograph's name may mean. Of its folders, only those that tell views apart count."""
        folders = _folders(name) & self._folders
        views = [view for view in self._by_stem[_stem(name.name)] if folders <= _folders(as_path(view.name))]
        views = [view for view in views if folders == _folders(as_path(view.name))] or views
        return [view for view in views if name.name in (view.image.name, view.image.stem)] or views


def shared_folders(a: PurePath, b: PurePath) -> int:
    return len(_folders(a) & _folders(b))


def _stem(name: str) -> str:
    """Zero padding counts after a word: CVAT's frame_000012 of a video is not ns-process-data's frame_00012."""
    stem = _ENDING.sub("", _folded(name))
    return stem.lstrip("0") if stem.isdigit() else stem


def _folders(path: PurePath) -> set[str]:
    return set(map(_folded, path.parent.parts))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
