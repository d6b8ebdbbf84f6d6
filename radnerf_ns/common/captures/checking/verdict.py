"""What the photographs say of a capture's cameras: that they fit, fit in another convention, or do not.

Only training photographs decide. A test view is compared with them just to know whether it can be scored. Where too
little matches, the cameras stand as they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from radnerf_ns.common.captures.checking.conventions import CONVENTIONS, USUAL_CONVENTIONS, PoseConvention
from radnerf_ns.common.captures.checking.epipolar import Evidence
from radnerf_ns.common.captures.checking.outliers import views_to_check, wrong_views
from radnerf_ns.common.captures.checking.pairs import PairFinder
from radnerf_ns.common.captures.features import IMAGE_SIDE, evenly_spaced, robust_features, spread_features
from radnerf_ns.common.captures.lens import Lens
from radnerf_ns.common.captures.names import a_few
from radnerf_ns.common.captures.records import Capture
from radnerf_ns.common.errors import InputError

_ANCHORS = 32
_LEAST_PAIRS = 3
# Errors, as `epipolar` measures them.
_EXACT, _FITS, _LOOSE, _CONTRADICTS = 0.7, 2.0, 3.0, 5.0
_CLEARLY = 3
"""Other cameras are believed only if the error is this many times smaller with them."""
_MOST_SHEAR = 0.05
"""The cosine between two axes of a rotation. Rounding to two decimals leaves a third of it."""
_WIDEST_PERSPECTIVE = np.radians(150)
_PLAUSIBLE_FOCALS = 2 ** np.arange(-1.75, 3, 0.125)
"""As multiples of the longer side: from 120 degrees across to 8."""
_OVERRULE = "To train on them as they are, add --pipeline.datamanager.check-cameras False."


@dataclass(frozen=True)
class Verdict:
    convention: PoseConvention = CONVENTIONS[0]
    left_out: tuple[str, ...] = ()
    """The views whose cameras are wrong, by name."""
    notes: tuple[str, ...] = ()
    error: float | None = None
    """The usual one, in the photographs' own pixels. None if too little matches."""


class CameraError(InputError):
    """The cameras contradict the photographs, or cannot be cameras."""


def judge_cameras(capture: Capture, train: Sequence[int], test: Sequence[int]) -> Verdict:
    """Raises a `CameraError` with the evidence and the remedy where no reading of them fits."""
    _refuse_impossible_lenses(capture)
    trial = _Trial(capture, train)
    trial.choose_convention()
    if trial.has_evidence:
        trial.leave_out_wrong_views(test)
    return trial.verdict()


class _Trial:
    """A capture's cameras, as the evidence corrects them."""

    def __init__(self, capture: Capture, train: Sequence[int]) -> None:
        self._capture = capture
        self._lenses = [view.lens for view in capture.views]
        self._pixels = float(np.median([max(lens.size) for lens in self._lenses])) / IMAGE_SIDE
        """The photographs' own, in one of an error's."""
        self._c2w = np.array([view.c2w for view in capture.views])
        self._wrong = _sheared(capture, self._c2w)
        self._train = [view for view in train if view not in self._wrong]
        anchors = evenly_spaced(np.array(self._train, int), _ANCHORS).tolist()
        for detect in spread_features, robust_features:
            self._finder = PairFinder(capture.views, self._train, detect)
            self._finder.read(anchors)
            found = {pair.views: pair for view in anchors if (pair := self._finder.telling_pair(view, self._c2w))}
            strong = [pair for pair in found.values() if pair.is_strong]
            if len(strong) >= max(_LEAST_PAIRS, len(anchors) / 2):
                break
        self.has_evidence = len(strong) >= _LEAST_PAIRS
        """Against cameras. Weaker pairs can only speak for them."""
        self._pairs = strong if self.has_evidence else list(found.values())
        self._convention = CONVENTIONS[0]
        self._error: float | None = None
        self._notes: list[str] = []

    def choose_convention(self) -> None:
        """Most pairs must fit it. Of several that do about equally, the most usual."""
        if len(self._pairs) < 2 and not any(pair.is_strong for pair in self._pairs):
            return
        evidence = Evidence(self._pairs, self._lenses)
        if (as_read := float(np.median(evidence.errors(self._c2w)))) < _EXACT:
            self._error = as_read
            return
        tried = CONVENTIONS if self.has_evidence else USUAL_CONVENTIONS
        errors = np.array([np.quantile(evidence.errors(it.applied(self._c2w)), 0.6, method="higher") for it in tried])
        best = tried[np.argmax(errors <= 1.1 * errors.min())]
        is_likely = self.has_evidence and best in USUAL_CONVENTIONS
        if errors.min() < min(_LOOSE if is_likely else _FITS / 2, as_read / _CLEARLY):
            self._convention = best
            self._c2w = self._convention.applied(self._c2w)
            self._error = float(np.median(evidence.errors(self._c2w)))
            self._notes.append(
                f"Corrected the poses, which {self._convention}: matched features were {as_read * self._pixels:.1f} "
                f"pixels from where the cameras put them, and are now {self._error * self._pixels:.1f}."
            )

    def leave_out_wrong_views(self, test: Sequence[int]) -> None:
        """Or refuses the capture, if they are too many to be the exception."""
        errors = Evidence(self._pairs, self._lenses).errors(self._c2w)
        better = float(np.quantile(errors, 0.25))
        checked = views_to_check(self._c2w, self._train)
        wrong = wrong_views(self._finder, self._c2w, self._lenses, checked, usual_error=min(better, _FITS))
        others = [error for pair, error in zip(self._pairs, errors, strict=True) if set(pair.views).isdisjoint(wrong)]
        is_exception = others and np.median(others) < _FITS and 3 * len(wrong) <= len(checked)
        self._error = error = float(np.median(others if is_exception else errors))
        self._refuse_contradiction(error)
        if error > _LOOSE:
            self._notes.append(
                f"Matched features are {error * self._pixels:.1f} pixels from where the cameras put them, which will "
                "blur the result. Make the poses again, or refine them with rad-nerf's camera optimiser."
            )
        self._wrong.update(wrong)
        if test := [view for view in test if view not in self._wrong]:
            trusted = self._finder.with_partners([view for view in self._train if view not in self._wrong])
            checked = views_to_check(self._c2w, test)
            self._wrong.update(wrong_views(trusted, self._c2w, self._lenses, checked, usual_error=min(error, _FITS)))

    def _refuse_contradiction(self, error: float) -> None:
        """If the error is gross, or if a quite different focal length would clearly mend it."""
        if error < _EXACT:
            return
        lens = self._lenses[0]
        focals = max(lens.size) * _PLAUSIBLE_FOCALS
        least, focal = min((self._error_with(focal / lens.fx), focal) for focal in focals)
        is_focal_wrong = least < min(_FITS / 2, error / _CLEARLY)
        if is_focal_wrong and not 0.75 < focal / lens.fx < 1.33:
            remedy = (
                f"A focal length of about {focal:.0f} pixels would fit, where the files give {lens.fx:.4g} for images "
                f"of {lens.size[0]}x{lens.size[1]}. Give it in pixels."
            )
        elif error > _CONTRADICTS:
            remedy = (
                "No other convention of axes and no other focal length fits. Check that each pose belongs to its "
                "image, or make the poses again with `radnerf pose`."
            )
        else:
            if is_focal_wrong:
                self._notes.append(
                    f"A focal length of {focal:.0f} pixels fits the photographs better than {lens.fx:.0f}."
                )
            return
        raise CameraError(
            f"{self._capture.source}: the cameras contradict the photographs. In {len(self._pairs)} pairs of them, "
            f"matched features are typically {error * self._pixels:.1f} pixels from where the cameras put them. "
            f"{remedy} {_OVERRULE}"
        )

    def _error_with(self, factor: float) -> float:
        """With every focal length multiplied by this."""
        used = {self._lenses[view] for pair in self._pairs for view in pair.views}
        scaled = {lens: replace(lens, fx=factor * lens.fx, fy=factor * lens.fy) for lens in used}
        lenses = [scaled.get(lens, lens) for lens in self._lenses]
        return float(np.median(Evidence(self._pairs, lenses).errors(self._c2w)))

    def verdict(self) -> Verdict:
        views, notes = self._capture.views, list(self._notes)
        if names := tuple(views[view].name for view in sorted(self._wrong)):
            notes.append(f"Left out {len(names)} of the views, whose cameras are plainly wrong: {', '.join(names)}")
        is_mirrored = np.linalg.det(self._c2w[:, :, :3]) < 0
        if mirrored := [views[view].name for view in np.flatnonzero(is_mirrored) if view not in self._wrong]:
            state = "too little matches to check them" if self._error is None else "the scene is a mirror image too"
            notes.append(f"The rotations of {len(mirrored)} views are mirrored ({a_few(mirrored)}), and {state}.")
        return Verdict(self._convention, names, tuple(notes), self._error and self._error * self._pixels)


def _refuse_impossible_lenses(capture: Capture) -> None:
    for lens in {view.lens for view in capture.views}:
        if lens.projection == "perspective" and (angle := _field_of_view(lens)) > _WIDEST_PERSPECTIVE:
            raise CameraError(
                f"{capture.source}: the cameras contradict the photographs. A focal length of {lens.fx:.4g} pixels "
                f"would span {np.degrees(angle):.0f} degrees on images of {lens.size[0]}x{lens.size[1]}. If it is in "
                f"millimetres, multiply it by the image's width in pixels over the sensor's in millimetres. {_OVERRULE}"
            )


def _field_of_view(lens: Lens) -> float:
    return 2 * float(np.arctan(max(lens.size[0] / lens.fx, lens.size[1] / lens.fy) / 2))


def _sheared(capture: Capture, c2w: np.ndarray) -> set[int]:
    """The views whose axes are not at right angles. A few can be left out."""
    cosines = np.abs(c2w[:, :, :3].swapaxes(1, 2) @ c2w[:, :, :3] - np.eye(3)).max((1, 2))
    sheared = np.flatnonzero(cosines > _MOST_SHEAR).tolist()
    if 4 * len(sheared) > len(c2w):
        raise CameraError(
            f"{capture.source}: {len(sheared)} of the {len(c2w)} rotations are sheared, their axes up to "
            f"{np.degrees(np.arcsin(min(cosines.max(), 1))):.0f} degrees off a right angle "
            f"({a_few([capture.views[view].name for view in sheared])}). Write each pose row by row and not "
            f"transposed, without the camera matrix or an uneven scale in it. {_OVERRULE}"
        )
    return set(sheared)
