"""Scores of z-depth, in the capture's unit. A view's are means over its known pixels, and views weigh the same."""

import numpy as np

TRAINED_ON_DEPTH = "trained_on_depth_maps"
"""Stands beside the scores of a field that learned from its training views' depth maps."""


def depth_tally(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """One view's mean relative error and root mean square error, from its known pixels [N]."""
    errors = predicted.astype(float) - truth
    return np.array([np.mean(np.abs(errors) / truth), np.sqrt(np.mean(errors**2))])


def depth_scores(tallies: list[np.ndarray]) -> dict[str, float]:
    return dict(zip(("abs_rel", "rmse"), np.mean(tallies, 0).tolist(), strict=True))
