"""Labels as an image, whose values or colours a list of classes explains."""

from dataclasses import dataclass
from pathlib import Path, PurePath

import cv2
import numpy as np
from scipy.spatial import KDTree

from radnerf_ns.common.captures.annotations import UNLABELLED, Legend, class_indices, image_values, resize_nearest
from radnerf_ns.common.captures.images import as_rgba, opened, stored_size_and_orientation
from radnerf_ns.common.captures.labels.class_lists import ClassList, palette
from radnerf_ns.common.captures.lens import Size
from radnerf_ns.common.errors import InputError

LABEL_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".pgm")
_BLACK, _WHITE = 0, 0xFFFFFF
_COLOUR_SLACK = 2
"""In 8-bit steps, by which an editor's colour profile or palette moves a colour."""


@dataclass(frozen=True)
class LabelImage:
    """A `Layer`."""

    path: Path
    photograph: PurePath
    class_list: ClassList

    @property
    def classes(self) -> tuple[str, ...]:
        return self.class_list.names

    @property
    def size(self) -> Size:
        return stored_size_and_orientation(self.path)[0]

    @property
    def is_upright(self) -> bool:
        return not self.class_list.is_of_predictions

    def read(self, size: Size) -> np.ndarray:
        """Colours go before values where they fit the list, since editors reorder a palette or save without it."""
        with opened(self.path) as image:
            has_palette = image.mode == "P"
            if image.mode.startswith("I"):  # as colours, small values of 16 bits would all be black
                return self._by_value(size, np.ones(size[::-1], bool))
            full = as_rgba(image)
        rgba = resize_nearest(full, size)
        opaque, colours = rgba[..., 3] > 127, _packed(rgba)
        labels = np.where(opaque, self._by_colour(colours), UNLABELLED)
        coloured = opaque & (colours != _BLACK)
        fits = (labels[coloured] != UNLABELLED).mean() > 0.5 if coloured.any() else bool(self.class_list.colours)
        if not fits and (has_palette or (rgba[opaque, :3] == rgba[opaque, :1]).all()):
            return self._by_value(size, opaque)
        if (strays := coloured & (labels == UNLABELLED) & (colours != _WHITE)).any():
            # A brush's soft edge blends colours, and those are unknown. A patch of one colour was meant.
            meant = strays & _is_flat(full, size) if (labels[coloured] != UNLABELLED).any() else strays
            if meant.any():
                raise self._unlisted_colour(*rgba[meant][0, :3])
        return labels

    def _by_value(self, size: Size, opaque: np.ndarray) -> np.ndarray:
        values = np.atleast_3d(resize_nearest(image_values(self.path, "labels"), size))[..., 0].astype(np.int64)
        remedy = (
            f"The first class in {self.class_list.path} has the value 0. "
            "Add what is missing, or start the list with `unlabelled` if 0 is what is not painted."
        )
        return class_indices(self.path, np.where(opaque, values, UNLABELLED), Legend(self.classes), remedy)

    def _by_colour(self, colours: np.ndarray) -> np.ndarray:
        stated = self.class_list.colours
        listed = np.array(list(stated)) if stated else palette(len(self.classes))
        values = np.array(list(stated.values()) or range(len(listed)))
        used, places = np.unique(colours, return_inverse=True)
        rgb = used[:, None] >> np.array([16, 8, 0]) & 255
        misses, nearest = KDTree(listed).query(rgb, p=np.inf)
        is_listed = misses <= _COLOUR_SLACK * (np.ptp(rgb, axis=1) > 0)  # a grey may be a value
        return np.where(is_listed, values[nearest], UNLABELLED)[places]

    def _unlisted_colour(self, red: int, green: int, blue: int) -> InputError:
        return InputError(
            f"{self.path}: has the colour {red},{green},{blue}, which no class in {self.class_list.path} has. "
            f"Give each class its colour in classes.txt, in lines such as `chair {red} {green} {blue}`."
        )


def _is_flat(rgba: np.ndarray, size: Size) -> np.ndarray:
    """bool [height, width]: whether a pixel's neighbours, at the size it was drawn, all have its colour."""
    changes = cv2.morphologyEx(rgba, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return resize_nearest(changes, size).max(-1) == 0


def _packed(pixels: np.ndarray) -> np.ndarray:
    """0xRRGGBB [...] of colours [..., 3 or 4]."""
    red, green, blue = (pixels[..., channel].astype(np.int32) for channel in range(3))
    return red << 16 | green << 8 | blue
