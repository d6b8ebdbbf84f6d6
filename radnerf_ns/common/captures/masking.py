"""Which pixels of a capture's photographs show its scene, beyond what its masks' files say.

Alpha and masks each have two uses. They cut out a subject, and then say that all around it is empty. Or they hide a
passer-by, and say nothing of what is behind. Nor does a letterbox, or a photograph that is all black.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from radnerf_ns.common.captures.features import IMAGE_SIDE, evenly_spaced
from radnerf_ns.common.captures.images import read_mask, read_rgba
from radnerf_ns.common.captures.lens import Size, reduced_sides, same_shape
from radnerf_ns.common.captures.letterbox import find_letterbox, is_picture_shaped
from radnerf_ns.common.captures.triangulation import triangulate

_SAMPLED_VIEWS = 12
_LEAST_BORDER = {"alpha": 0.15, "masks": 0.5}
"""The share of a typical photograph's border that a cut-out leaves out. A cleared sky counts, and a masked one not."""
_PLAIN_BORDER, _SMALL_SUBJECT = 0.9, 0.5
_BLACK = 8
_LEAST_POINTS = 100
_MOST_HIDDEN = 0.2
"""Surfaces that are seen elsewhere never fall outside a cut-out. This share, of what chance would put there, may."""
_SIDE = 48
_GRID = (np.stack(np.meshgrid(np.arange(_SIDE), np.arange(_SIDE)), -1).reshape(-1, 2) + 0.5) / _SIDE


@dataclass(frozen=True)
class Photographs:
    """V training views, from any parser."""

    images: Sequence[Path]
    masks: Sequence[Path | None]
    sizes: np.ndarray
    """[V, 2], width and height."""
    positions: np.ndarray
    axes: np.ndarray
    """[V, 3] each: where the cameras are, and where they look."""
    directions: Callable[[int, np.ndarray], np.ndarray]
    """A view's unit directions [N, 3] in the world, for points [N, 2] that run from 0 to 1 across its image."""


@dataclass(frozen=True)
class Masking:
    """The default takes the files as they are."""

    alpha_hides: bool = False
    """Whether transparent pixels are left out, and not empty."""
    masks_cut_out: bool = False
    """Whether what the masks leave out is empty."""
    black_hides: bool = False
    """Whether a photograph with nothing in it but black, as at the start of a fade, is left out."""
    inside_letterbox: np.ndarray | None = None
    """bool [h, w], for the photographs of that shape."""

    def read(self, image: Path, mask: Path | None, size: Size) -> tuple[np.ndarray, np.ndarray | None]:
        """uint8 RGBA [height, width, 4], and True for the pixels to use, or None for all."""
        rgba, usable = read_rgba(image, size), [read_mask(mask, size)] if mask else []
        if self.alpha_hides and (alpha := rgba[..., 3]).min() < 255:
            is_opaque = alpha >= 0.9 * max(alpha.max(), 128)  # some exporters leave all of it a little transparent
            usable += [] if is_opaque.all() else [is_opaque]
            rgba[..., 3] = 255
        if self.black_hides and _is_black(rgba):
            usable.append(np.zeros(rgba.shape[:2], bool))
        if self.inside_letterbox is not None and same_shape(
            (self.inside_letterbox.shape[1], len(self.inside_letterbox)), size
        ):
            usable.append(
                cv2.resize(self.inside_letterbox.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0
            )
        return rgba, np.logical_and.reduce(usable) if usable else None

    @property
    def notes(self) -> list[str]:
        lines = ["The masks keep only a subject, and so show where space is empty."] * self.masks_cut_out
        if self.inside_letterbox is not None:
            lines.append(f"Left out a frame around the photographs, {1 - self.inside_letterbox.mean():.0%} of each.")
        return lines


def _is_black(rgba: np.ndarray) -> bool:
    return bool(rgba[::4, ::4, :3].max() <= _BLACK)


def find_masking(photographs: Photographs) -> Masking:
    """By what a few photographs have in common, so that no one of them decides."""
    small = _Reduced(photographs)
    sample = evenly_spaced(np.arange(len(photographs.images)), _SAMPLED_VIEWS).tolist()
    read = {view: small.read(view) for view in sample}
    alpha_cuts_out = _cuts_out(small, {view: rgba[..., 3] > 127 for view, (rgba, _) in read.items()}, "alpha")
    masks = {view: mask for view, (_, mask) in read.items() if mask is not None}
    masks_cut_out = 2 * len(masks) > len(sample) and _cuts_out(small, masks, "masks")
    is_scene = not alpha_cuts_out and not masks_cut_out
    letterbox = find_letterbox([rgba[..., :3] for rgba, _ in read.values()]) if is_scene else None
    return Masking(
        alpha_hides=not alpha_cuts_out,
        masks_cut_out=masks_cut_out,
        black_hides=is_scene and 2 * sum(_is_black(rgba) for rgba, _ in read.values()) < len(sample),
        inside_letterbox=letterbox,
    )


class _Reduced(dict[int, np.ndarray]):
    """Each view's small RGBA copy, read when it is asked for, and transparent where its mask leaves pixels out."""

    def __init__(self, photographs: Photographs) -> None:
        self.photographs = photographs
        self.sizes = reduced_sides(photographs.sizes, (photographs.sizes.max(1, keepdims=True) / IMAGE_SIDE).clip(1))

    def read(self, view: int) -> tuple[np.ndarray, np.ndarray | None]:
        width, height = self.sizes[view].tolist()
        return Masking().read(self.photographs.images[view], self.photographs.masks[view], (width, height))

    def __missing__(self, view: int) -> np.ndarray:
        rgba, mask = self.read(view)
        return self.setdefault(view, rgba if mask is None else rgba * mask[..., None])


def _cuts_out(small: _Reduced, kept: dict[int, np.ndarray], by: str) -> bool:
    """Whether some views' masks [h, w] keep a subject."""
    edges = [np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]) for mask in kept.values()]
    border = float(np.median([1 - edge.mean() for edge in edges]))
    if border < _LEAST_BORDER[by]:
        return False
    coarse = np.array([_at(mask, _GRID) for mask in kept.values()])
    union = coarse.any(0)
    if is_picture_shaped(union.reshape(_SIDE, _SIDE)) and np.median(coarse.sum(1)) > 0.7 * union.sum():
        return False  # a vignette, which stays where it is
    if border > _PLAIN_BORDER and coarse.mean() < _SMALL_SUBJECT:
        return True
    hidden = _hidden_share(small, list(kept), coarse)
    return border > 0.5 if hidden is None else hidden < _MOST_HIDDEN


def _hidden_share(small: _Reduced, views: list[int], kept: np.ndarray) -> float | None:
    """How many matched surface points fall where these views' masks on the grid leave out, against chance."""
    photographs = small.photographs
    points, _ = triangulate(
        small,
        photographs.positions,
        lambda view, xy: photographs.directions(view, xy / small.sizes[view]),
        axes=photographs.axes,
    )
    if len(points) < _LEAST_POINTS:
        return None
    hidden = chance = 0.0
    for view, is_kept in zip(views, kept, strict=True):
        grid, sights = photographs.directions(view, _GRID), points - photographs.positions[view]
        cosines = sights / np.linalg.norm(sights, axis=1, keepdims=True) @ grid.T
        is_inside = cosines.max(1) > np.median((grid[1:] * grid[:-1]).sum(1))
        is_clear = ~cv2.dilate(
            is_kept.reshape(_SIDE, _SIDE).astype(np.uint8), np.ones((3, 3), np.uint8)
        ).ravel().astype(bool)
        hidden += is_clear[cosines.argmax(1)[is_inside]].sum()
        chance += is_inside.sum() * is_clear.mean()
    return hidden / chance if chance > 20 else None


def _at(mask: np.ndarray, xy: np.ndarray) -> np.ndarray:
    columns, rows = (xy * mask.shape[::-1]).astype(int).T
    return mask[rows, columns]
