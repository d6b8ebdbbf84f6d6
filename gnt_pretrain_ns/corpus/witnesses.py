"""The whole views that a task's head consults: the sources, for a backbone's features, and the lenders of labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from gnt_pretrain_ns.corpus.decoded import DecodedImages
from gnt_pretrain_ns.corpus.neighbours import candidates
from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.geometry.cameras import PerspectiveCameras
from radnerf_ns.common.captures.annotations import resize_nearest

_LENDERS = 4
FEATURED_SOURCES = 4
"""Only so many of the nearest sources give features, which take a CPU most of a second for each photograph."""


@dataclass(frozen=True, kw_only=True)
class WitnessViews:
    scene: Scene
    cameras: PerspectiveCameras
    """Of all the scene's views, in the reference frame."""
    sources: np.ndarray
    lenders: np.ndarray
    """The numbers of V and of L views. L may be 0."""
    lent_pixels: list[np.ndarray]
    """L of [H, W, 4], as `Scene.read` gives them."""
    lent_labels: list[np.ndarray]
    """L of [H, W], NaN where unknown."""
    is_mirrored: bool = False
    """Whether the images are to be flipped. The cameras already are."""


def lenders_for(
    scene: Scene, labelled: Sequence[int], position: np.ndarray, rotation: np.ndarray, window: np.ndarray
) -> np.ndarray:
    """The nearest of the `labelled` training views that see what a camera does. The rest is as for `candidates`."""
    if not scene.lends or not labelled:
        return np.zeros(0, int)
    return candidates(replace(scene, train=np.array(labelled)), position, rotation, window)[:_LENDERS]


def witness_views(
    scene: Scene,
    cameras: PerspectiveCameras,
    sources: np.ndarray,
    lenders: np.ndarray,
    decoded: DecodedImages,
    read_labels: Callable[[Scene, int], np.ndarray],
) -> WitnessViews:
    """The lenders' images all get the size of the first."""
    sizes = [(view, scene.cameras.size(lenders[0])) for view in lenders]
    pixels = [cv2.resize(decoded(Scene.read, scene, view), size, interpolation=cv2.INTER_AREA) for view, size in sizes]
    labels = [resize_nearest(decoded(read_labels, scene, view), size) for view, size in sizes]
    return WitnessViews(
        scene=scene,
        cameras=cameras,
        sources=sources[:FEATURED_SOURCES],
        lenders=lenders,
        lent_pixels=pixels,
        lent_labels=labels,
    )
