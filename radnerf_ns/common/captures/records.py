"""What a layout's files list (`Listing`, `Frame`), and what of it can be used (`Capture`, `View`).

A `c2w` is a float64 camera-to-world matrix in the capture's own frame and unit, with OpenGL axes: x right, y up,
z backward.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from radnerf_ns.common.captures.annotations import Legend
from radnerf_ns.common.captures.lens import Lens, Size
from radnerf_ns.common.captures.points import Points

Role = Literal["train", "test", "unused"]


@dataclass(frozen=True, eq=False)
class Frame:
    """One entry of a layout's files, unchecked."""

    listed: str
    """What the files call it."""
    image: Path | None
    """None if the image is absent."""
    c2w: np.ndarray
    """[3, 4], perhaps not finite."""
    lens: Lens | Callable[[Size], Lens]
    """The calibration. Where the files do not state its size, a function of the image's size."""
    mask: Path | None = None
    """An image that tells `images.read_mask` which pixels to leave out."""
    role: Role = "train"
    """Its part in the data set's own split. Without a test frame there is no such split."""
    depth: Path | None = None
    """A depth map."""
    labels: Path | None = None
    """A label image."""


@dataclass(frozen=True)
class Listing:
    """What a layout's reader returns."""

    source: Path
    """The file or folder that holds the poses."""
    frames: list[Frame]
    """In any order."""
    notes: tuple[str, ...] = ()
    """What the reader had to assume, a line each."""
    depth_bounds: tuple[float, float] | None = None
    """The least and greatest z-depth in any view, where the files state them."""
    legend: Legend = field(default_factory=Legend)
    points: Points | None = None
    """Reads the capture's own sparse points, where the layout has them."""
    faulty: tuple[str, ...] = ()
    """Which of "depth" and "labels" the files list, but describe wrongly."""


@dataclass(frozen=True, eq=False)
class View:
    """A photograph that exists, with its camera."""

    name: str
    """The image's path below the folder that holds all the images."""
    image: Path
    """An absolute path."""
    c2w: np.ndarray
    """[3, 4], with axes of unit length."""
    lens: Lens
    """At the size of the image."""
    mask: Path | None
    """An image that tells `images.read_mask` which pixels to leave out."""
    role: Role
    """Its part in the default split."""
    depth: Path | None = None
    """A depth map."""
    labels: Path | None = None
    """What `annotations.read_labels` takes: a file, or for one photograph of a COCO file `FILE#ID`."""


@dataclass(frozen=True)
class Skipped:
    """A frame that is listed but cannot be used."""

    name: str
    """What the files call it."""
    reason: str
    """Completes "frames with ..."."""


def names_by_reason(skipped: Iterable[Skipped]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for frame in skipped:
        names[frame.reason].append(frame.name)
    return names


@dataclass(frozen=True)
class Capture:
    """The posed photographs of one scene."""

    layout: str
    """The layout's name."""
    source: Path
    """The file or folder that holds the poses."""
    views: tuple[View, ...]
    """In natural name order."""
    skipped: tuple[Skipped, ...]
    """In the order listed."""
    notes: tuple[str, ...]
    """Lines for the user: what was skipped and what was assumed."""
    depth_bounds: tuple[float, float] | None = None
    """The least and greatest z-depth in any view, where the files state them."""
    legend: Legend = field(default_factory=Legend)
    points: Points | None = None
    """Reads the capture's own sparse points, where the layout has them."""
