"""The ways in which a capture's poses may have been meant, other than as its layout has them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from radnerf_ns.common.captures.poses import opengl_from_opencv

_AS_READ, _OPENCV = "+x+y+z", "+x-y-z"


def _transposed(c2w: np.ndarray) -> np.ndarray:
    return np.concatenate([c2w[..., :3].swapaxes(-1, -2), c2w[..., 3:]], -1)


def _inverse(c2w: np.ndarray) -> np.ndarray:
    rotations = c2w[..., :3].swapaxes(-1, -2)
    return np.concatenate([rotations, -rotations @ c2w[..., 3:]], -1)


# The readers of layouts with OpenCV's axes have flipped them, which must be undone before a matrix is turned round.
_FORMS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], str]] = {
    "given": (lambda c2w: c2w, ""),
    "inverse": (_inverse, "are inverted (world-to-camera for camera-to-world, or the other way)"),
    "inverse-opencv": (
        lambda c2w: opengl_from_opencv(_inverse(opengl_from_opencv(c2w))),
        "are inverted (world-to-camera for camera-to-world, or the other way)",
    ),
    "transposed": (_transposed, "have transposed rotations"),
    "transposed-opencv": (
        lambda c2w: opengl_from_opencv(_transposed(opengl_from_opencv(c2w))),
        "have transposed rotations",
    ),
}


@dataclass(frozen=True)
class PoseConvention:
    """Runs store these two names."""

    form: str = "given"
    axes: str = _AS_READ
    """Which of the matrix's columns are right, up and backward."""

    def applied(self, c2w: np.ndarray) -> np.ndarray:
        """The true poses [V, 3, 4], from those that were read."""
        columns = ["xyz".index(axis) for axis in self.axes[1::2]]
        signs = [-1 if sign == "-" else 1 for sign in self.axes[::2]]
        return _FORMS[self.form][0](c2w)[..., [*columns, 3]] * [*signs, 1]

    def __str__(self) -> str:
        """Completes "The poses ..."."""
        if self.axes == _OPENCV:
            axes = "have y and z reversed (OpenCV's axes for OpenGL's, or the other way)"
        else:
            axes = f"have their right, up and backward along {self.axes[:2]}, {self.axes[2:4]} and {self.axes[4:]}"
        return " and ".join(filter(None, (_FORMS[self.form][1], axes * (self.axes != _AS_READ))))


_ALL_AXES = [
    "".join(sign + axis for sign, axis in zip(signs, order, strict=True))
    for order in permutations("xyz")
    for signs in product("+-", repeat=3)
]
USUAL_CONVENTIONS = [PoseConvention(form, axes) for form in _FORMS for axes in (_AS_READ, _OPENCV)]
"""The first is the poses as they were read."""
CONVENTIONS = list(dict.fromkeys(USUAL_CONVENTIONS + [PoseConvention(*each) for each in product(_FORMS, _ALL_AXES)]))
