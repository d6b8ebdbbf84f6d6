"""What the files of any format say of one photograph, and how that is laid over its view."""

from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Protocol

import numpy as np

from radnerf_ns.common.captures.annotations import UNLABELLED, check_same_field
from radnerf_ns.common.captures.images import QUARTER_TURNS, stored_size_and_orientation, turned
from radnerf_ns.common.captures.lens import Size, same_shape
from radnerf_ns.common.captures.locate import files_in, split_reduction

_FLIPS = {2: (1, -1), 3: (-1, -1), 4: (-1, 1)}
"""The EXIF orientations that keep width and height, with the direction of rows and of columns."""


class Layer(Protocol):
    """One file's labels for one photograph."""

    @property
    def path(self) -> Path:
        """The file. Where that has several photographs, `#` and this one's id follow."""

    @property
    def photograph(self) -> PurePath:
        """The name that the file gives it, perhaps without an extension."""

    @property
    def classes(self) -> Sequence[str]:
        """An empty name is unknown."""

    @property
    def size(self) -> Size:
        """As it was drawn."""

    @property
    def is_upright(self) -> bool:
        """Whether it was drawn on the photograph as EXIF turns it. This counts only where its shape cannot tell."""

    def read(self, size: Size) -> np.ndarray:
        """Indices [height, width] into `classes`, or UNLABELLED where nothing is painted."""


def read_layers(layers: Sequence[Layer], photograph: Path, classes: Sequence[str], size: Size) -> np.ndarray:
    """Indices [height, width] into `classes`, or UNLABELLED. Later layers lie on top."""
    indices = {name: index for index, name in enumerate(classes)}
    labels = np.full(size[::-1], UNLABELLED)
    for layer in layers:
        own = _as_the_camera_sees(layer, photograph, size)
        painted = own != UNLABELLED
        labels[painted] = np.array([indices.get(name, UNLABELLED) for name in layer.classes])[own[painted]]
    return labels


def _as_the_camera_sees(layer: Layer, photograph: Path, size: Size) -> np.ndarray:
    """Annotation programs apply EXIF orientation. A calibration does so for a quarter turn at most."""
    drawn = layer.size
    stored, orientation = stored_size_and_orientation(photograph)
    if same_shape(drawn, size):
        if layer.is_upright and orientation in _FLIPS:
            rows, columns = _FLIPS[orientation]
            return layer.read(size)[::rows, ::columns]
        if not (layer.is_upright and same_shape(drawn[::-1], size)):  # a square does not tell if it was turned
            return layer.read(size)
    elif orientation not in QUARTER_TURNS:
        stored, orientation = stored_size_and_orientation(_full_size(photograph))  # reducing may have dropped the tag
    if (turn := QUARTER_TURNS.get(orientation)) and same_shape(drawn[::-1], size):
        return turned(layer.read(size[::-1]), turn[::-1] if same_shape(stored, size) else turn)
    check_same_field(layer.path, drawn, size)
    return layer.read(size)


def _full_size(photograph: Path) -> Path:
    """`images/a.jpg` for `images_4/a.png`, if it is there."""
    folder = Path(*(split_reduction(part)[0] for part in photograph.parent.parts))
    return files_in(folder, [photograph.name]).get(photograph.name, photograph)
