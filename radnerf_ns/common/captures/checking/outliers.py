"""Single views whose cameras are plainly wrong, in a capture whose cameras mostly fit."""

from collections.abc import Sequence

import numpy as np

from radnerf_ns.common.captures.checking.epipolar import Evidence
from radnerf_ns.common.captures.checking.pairs import Pair, PairFinder
from radnerf_ns.common.captures.features import evenly_spaced
from radnerf_ns.common.captures.lens import Lens

MOST_CHECKED = 300
_PLAINLY_OFF, _TIMES_USUAL = 4.5, 10.0
"""A pair contradicts its cameras if its error is above the first, about a degree, and so many times the usual."""
_STRAY = 10
"""A camera strays if it is this many times further from all others than is usual. The far background fits any position,
so a pair of its is also wrong if the picture moves this many times too little for the way that it went."""


def views_to_check(c2w: np.ndarray, views: Sequence[int]) -> list[int]:
    """All, or of very many those that lie furthest off the path between their neighbours in name order."""
    poses = c2w[list(views)]
    poses[..., 3] /= np.linalg.norm(poses[..., 3].std(0)) + 1e-30
    padded = np.pad(poses, ((1, 1), (0, 0), (0, 0)), "reflect")
    kinks = np.linalg.norm(np.diff(padded, 2, axis=0), axis=(1, 2))
    return sorted(np.array(views)[np.argsort(-kinks, kind="stable")[:MOST_CHECKED]].tolist())


def wrong_views(
    finder: PairFinder, c2w: np.ndarray, lenses: Sequence[Lens], views: Sequence[int], *, usual_error: float
) -> list[int]:
    """Those of `views` that at least two sound ones contradict, and fewer bear out."""
    tolerance = max(_PLAINLY_OFF, _TIMES_USUAL * usual_error)
    strays = _strays(c2w[:, :, 3], views)
    finder.read([other for view in views for other in (view, *finder.beside(view))])
    chain = [pair for view in views for other in finder.beside(view) if (pair := finder.pair(view, other))]

    def stride(pair: Pair) -> float:
        """How far the camera went for each pixel that the picture moved."""
        return float(np.linalg.norm(np.subtract(*c2w[pair.views, :, 3]))) / pair.motion

    usual_strides = [stride(pair) for pair in chain if strays and not strays.intersection(pair.views)]
    longest_stride = _STRAY * np.quantile(usual_strides, 0.9) if usual_strides else np.inf

    def judged(pairs: list[Pair]) -> dict[tuple[int, int], bool]:
        """Whether each pair fits. One that is too weak to count against its cameras can only count for them."""
        distinct = list({pair.views: pair for pair in pairs}.values())
        verdicts = {}
        for pair, error in zip(distinct, Evidence(distinct, lenses).errors(c2w) if distinct else (), strict=True):
            is_off = error > tolerance or (strays.intersection(pair.views) and stride(pair) > longest_stride)
            if pair.is_strong if is_off else error < tolerance / 2:
                verdicts[pair.views] = not is_off
        return verdicts

    verdicts = judged(chain)
    borne_out, doubted = ({view for pair in verdicts if verdicts[pair] == fits for view in pair} for fits in (1, 0))
    suspects = [view for view in views if view in doubted or view in strays or view not in borne_out]
    verdicts |= judged([pair for view in suspects for pair in finder.pairs_of(view, c2w)])
    return _outvoted(suspects, verdicts, set(views))


def _strays(positions: np.ndarray, views: Sequence[int]) -> set[int]:
    def gap(view: int) -> float:
        """To the nearest camera elsewhere. A rig's share one place."""
        distances = np.linalg.norm(positions - positions[view], axis=1)
        return float(distances.min(where=distances > 0, initial=np.inf))

    usual = np.quantile(list(map(gap, evenly_spaced(np.arange(len(positions)), 64))), 0.75, method="lower")
    return {view for view in views if gap(view) > _STRAY * usual}


def _outvoted(suspects: list[int], verdicts: dict[tuple[int, int], bool], checked: set[int]) -> list[int]:
    """The worst goes first, and then no longer speaks against the others. Nor does one that nothing bears out."""
    unsound = checked - {view for pair, fits in verdicts.items() if fits for view in pair}
    votes: dict[int, dict[int, bool]] = {view: {} for view in suspects}
    for pair, fits in verdicts.items():
        for view, other in (pair, pair[::-1]):
            if view in votes and other not in unsound:
                votes[view][other] = fits

    def against(view: int) -> tuple[float, int]:
        """The share and the number of its pairs that contradict it."""
        count = sum(not fits for fits in votes[view].values())
        return (count / len(votes[view]) if count >= 2 else 0.0), count

    wrong = []
    while votes and against(worst := max(votes, key=against))[0] > 0.5:
        wrong.append(worst)
        for other in votes.pop(worst):
            votes.get(other, {}).pop(worst, None)
    return sorted(wrong)
