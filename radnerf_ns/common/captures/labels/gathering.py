"""The layers in a capture's files, of every format. A file that cannot be used gives a note, and stops nothing."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePath

import numpy as np

from radnerf_ns.common.captures.files import parsing, read_json
from radnerf_ns.common.captures.labels.class_lists import CLASS_LISTS, ClassList, read_class_list
from radnerf_ns.common.captures.labels.coco import is_coco, read_coco
from radnerf_ns.common.captures.labels.label_images import LABEL_SUFFIXES, LabelImage
from radnerf_ns.common.captures.labels.labelme import is_labelme, read_labelme
from radnerf_ns.common.captures.labels.layers import Layer
from radnerf_ns.common.captures.labels.matching import PhotographNames
from radnerf_ns.common.captures.labels.shapes import Drawing
from radnerf_ns.common.captures.locate import split_reduction
from radnerf_ns.common.captures.names import a_few, as_path
from radnerf_ns.common.errors import InputError

_NAMED_AS_LABELS = re.compile(r"annotation|coco|instances|label", re.IGNORECASE)
_BLANK_CHECK_SIDE = 1024
"""Every method waits for the check, and any stroke of a brush shows at this size."""


class Gathered:
    def __init__(self, files: Mapping[Path, Path | None], home: Path, photographs: PhotographNames) -> None:
        """`files` are as `label_files` gives them, and `home` is the capture's folder."""
        self._files = files
        self._home = home
        self._photographs = photographs
        self.notes: list[str] = []
        self.layers: list[Layer] = [*self._label_images(), *self._drawings()]
        """From the bottom up: label images, COCO's, LabelMe's."""
        if not self.layers and not self.notes and (others := [path for path, folder in files.items() if folder]):
            self.notes.append(
                f"Found no labels in {files[others[0]]} ({a_few([path.name for path in others])}). They must be PNGs "
                "with a list of classes, LabelMe's JSON or COCO's JSON, and have something painted. "
                "The value 255, a list's `background` and pixels under half opacity count as not painted."
            )

    def _label_images(self) -> list[LabelImage]:
        lists = [path for name in reversed(CLASS_LISTS) for path in self._files if path.name.lower() == name]
        list_in = {path.parent: path for path in lists}
        by_list = defaultdict(list)
        for path, folder in self._files.items():
            if folder and path.suffix.lower() in LABEL_SUFFIXES and not _is_exported_photograph(path, folder):
                by_list[next((list_in[above] for above in path.parents if above in list_in), None)].append(path)
        images = []
        for list_path, paths in by_list.items():
            try:
                class_list = _class_list(list_path, paths[0].parent)
                self._check_unrivalled(class_list, lists)
            except InputError as error:
                self.notes.append(f"Left out {len(paths)} label images. {error}")
            else:
                images += _without_blanks([LabelImage(path, self._named_after(path), class_list) for path in paths])
        return images

    def _check_unrivalled(self, used: ClassList, lists: list[Path]) -> None:
        """Predictions that were copied in among painted images bring a list, which would rename what is painted."""
        folder = used.path.parent
        above = folder.parent / "classes.txt" if self._files[used.path] == folder else None
        for other in lists if used.is_of_predictions else ():
            if (other.parent == folder or other == above) and read_class_list(other).names != used.names:
                raise InputError(
                    f"{used.path} and {other} give the values different classes. Move {used.path.name} and the images "
                    "that it describes into a subfolder, such as labels/predicted."
                )

    def _drawings(self) -> list[Drawing]:
        coco, labelme, faults = [], [], []
        for path in self._files:
            if path.suffix.lower() != ".json" or path.name.lower() in CLASS_LISTS:
                continue
            try:
                top = self._json_object(path)
                if is_coco(top):
                    drawings, notes = read_coco(path, top)
                    coco += drawings
                    self.notes += notes
                elif is_labelme(top):
                    labelme.append(read_labelme(path, self._named_after(path, top.get("imagePath")), top))
            except InputError as error:
                faults.append((path.name, error))
        if faults:
            self.notes.append(f"Left out {len(faults)} label files ({a_few([n for n, _ in faults])}). {faults[0][1]}")
        return [drawing for drawing in coco + labelme if drawing.shapes]

    def _json_object(self, path: Path) -> dict[str, object]:
        """Empty for a file that is something else. Damage counts only where its name or place tells of labels."""
        try:
            with parsing(path, "JSON"):
                top = read_json(path)
        except InputError:
            if (
                self._files[path]
                or _NAMED_AS_LABELS.search(path.name)
                or self._photographs.matches(path.with_suffix(""))
            ):
                raise
            return {}
        return top if isinstance(top, dict) else {}

    def _named_after(self, path: Path, stated: object = None) -> PurePath:
        """A file's own name, or else the one `stated` in it, which renaming the files leaves out of date."""
        own = (path.relative_to(self._home) if path.is_relative_to(self._home) else path).with_suffix("")
        if stated and len(self._photographs.matches(own)) != 1:
            other = as_path(str(stated))
            return other if self._photographs.matches(other) else own
        return own


def _is_exported_photograph(path: Path, labels: Path) -> bool:
    """COCO's exports have the photographs in `images`, beside `annotations`."""
    return any(
        split_reduction(folder.name)[0] == "images" and (folder.parent / "annotations").is_dir()
        for folder in path.parents
        if folder.is_relative_to(labels)
    )


def _class_list(path: Path | None, folder: Path) -> ClassList:
    if path is None:
        raise InputError(f"{folder}: has no list of classes. Write classes.txt there, with a line for each from 0 on.")
    return read_class_list(path)


def _without_blanks(images: list[LabelImage]) -> list[LabelImage]:
    """CVAT writes an image for every frame, painted or not. Blank ones are the smallest files, so few are decoded."""
    blanks: dict[bytes, list[Path]] = {}
    with suppress(OSError, InputError):  # whoever uses the labels is told
        for image in sorted(images, key=lambda image: image.path.stat().st_size):
            if (content := image.path.read_bytes()) not in blanks and _is_painted(image):
                break
            blanks.setdefault(content, []).append(image.path)
    left_out = {path for paths in blanks.values() for path in paths}
    return [image for image in images if image.path not in left_out]


def _is_painted(image: LabelImage) -> bool:
    is_class = np.array([*map(bool, image.classes), False])  # the last is for UNLABELLED
    width, height = image.size
    step = 1 + max(width, height) // _BLANK_CHECK_SIDE
    return bool(is_class[image.read((math.ceil(width / step), math.ceil(height / step)))].any())
