"""rad-nerf on a few evenly spaced views, beside both methods of another release."""

import json
import shlex
from pathlib import Path

import numpy as np
import tyro

from radnerf_ns.common.captures import read_capture
from radnerf_ns.common.captures.features import evenly_spaced
from tests.support import commands

_TEST_EVERY, _MOST_TESTS = 8, 6


def few_views(
    capture: tyro.conf.Positional[Path],
    views: tyro.conf.Positional[int],
    baseline: str = "",
    ours: bool = True,
    seconds: float = 60,
    output: Path = Path("outputs/few_views"),
) -> None:
    """Prints the scores of each on up to six of every eighth view.

    Args:
        capture: The capture's folder.
        views: How many of the others to train on.
        baseline: What to put before `ns-train` and `ns-eval` to run the other release's.
        ours: Whether this release runs.
        seconds: Each rad-nerf's budget. The GNT is not trained.
        output: Where the runs and their pictures go.
    """
    train, tests = spread_split(capture, views, _MOST_TESTS)
    split = "--pipeline.datamanager.train-views", *train, "--pipeline.datamanager.test-views", *tests
    rows = [("baseline", baseline, method) for method in ("rad-nerf", "nerf-finetune") if baseline]
    rows += [("ours", "", "rad-nerf")] * ours
    for who, prefix, method in rows:
        budget = ("--max-seconds", seconds) if method == "rad-nerf" else ("--max-num-iterations", 0)
        name = f"{capture.name}_{views}_{who}"
        place, run = (
            ("--output-dir", output, "--experiment-name", name, "--timestamp", "run"),
            output / name / method / "run",
        )
        commands.run([*shlex.split(prefix), "ns-train", method, "--data", capture, *place, *budget, *split])
        files = "--output-path", run / "scores.json", "--render-output-path", run / "pictures"
        commands.run([*shlex.split(prefix), "ns-eval", "--load-config", run / "config.yml", *files])
        scores = json.loads((run / "scores.json").read_text())["results"]
        shown = (f"{score} {scores[score]:.3f}" for score in ("psnr", "ssim", "lpips", "sharp/psnr") if score in scores)
        print(f"{capture.name}, {views} views, {who}, {method}:", ", ".join(shown), flush=True)


def spread_split(capture: Path, views: int | None, most_tests: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of evenly spaced training views, or of all, and of test views from among every eighth."""
    names = np.array(sorted(view.image.name for view in read_capture(capture).views))
    tests, others = names[::_TEST_EVERY], np.delete(names, np.s_[::_TEST_EVERY])
    train, tests = evenly_spaced(others, views or len(others)), evenly_spaced(tests, most_tests)
    return tuple(map(str, train)), tuple(map(str, tests))


if __name__ == "__main__":
    tyro.cli(few_views)
