"""The GPU checklist: kernels against the reference, a run's whole life, and speed beside the baselines."""

import os
import sys
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro

from benchmarks.checklist import Part, run_checklist
from benchmarks.gpu_setting import CARD, REHEARSAL, Setting


def checklist(
    parts: tyro.conf.Positional[tuple[str, ...]] = ("*",),
    rehearse: bool = False,
    captures: tuple[Path, ...] = (),
    seconds: float = 3,
    gnt_baseline: str | None = None,
    output: Path = Path("outputs/gpu-checklist.tsv"),
    limit_seconds: float = 240,
    jobs: int = 1,
) -> None:
    """Runs the checklist, and ends with a verdict. The exit status is 1 if a check failed.

    Args:
        parts: Names or shell patterns. An unknown one lists them all.
        rehearse: Runs on the CPU at tiny sizes, which checks the checklist and says nothing of a card.
        captures: Captures to score after `seconds` of training. The first is also timed. By default a procedural one.
        seconds: Their training budget.
        gnt_baseline: A command that times the authors' GNT, as `benchmarks.gnt_speed` takes it.
        output: Each row is appended to this file as it comes.
        limit_seconds: A part that takes longer is stopped, and fails.
        jobs: Checks that run at once. They mostly compile, on one core each. Timed parts always run alone.
    """
    os.environ.setdefault("HF_HUB_OFFLINE", "1")  # no check needs LPIPS, so none waits for its download
    with TemporaryDirectory() as scratch:
        setting = Setting(scale=REHEARSAL if rehearse else CARD, scratch=Path(scratch))
        known = all_parts(setting, captures, seconds, gnt_baseline)
        if unknown := [pattern for pattern in parts if not any(fnmatch(name, pattern) for name in known)]:
            sys.exit(f"No part is called {', '.join(unknown)}. There are: {', '.join(known)}")
        chosen = [(name, part) for name, part in known.items() if any(fnmatch(name, pattern) for pattern in parts)]
        subject = f"{len(chosen)} of {len(known)} parts, {'rehearsed on the CPU' if rehearse else 'for a card'}"
        has_passed = run_checklist(
            chosen, output, limit_seconds=limit_seconds, subject=subject, jobs=jobs, is_timed=_is_timed
        )
        sys.exit(0 if has_passed else 1)


def _is_timed(part: str) -> bool:
    return any(word in part for word in ("speed", "baseline", "quality"))


def all_parts(
    setting: Setting, captures: tuple[Path, ...], seconds: float, gnt_baseline: str | None
) -> dict[str, Part]:
    """In the order in which they run: the default back ends' checks, the other's, and then the speeds."""

    def part(function: str, *arguments: object) -> Part:
        return f"benchmarks.{function}", (setting, *arguments)

    scale, scored = setting.scale, captures or (None,)
    return {
        "machine": part("gpu_kernels:machine"),
        "kernels": part("gpu_kernels:against_reference", scale.backend),
        "gnt-kernels": part("gnt_gpu:against_reference"),
        "sanitizer": part("gpu_kernels:sanitized", "tests.support.agreement"),
        "gnt-sanitizer": part("gpu_kernels:sanitized", "benchmarks.gnt_agreement"),
        "run": part("gpu_runs:life_of_a_run", "rad-nerf"),
        "gnt-run": part("gpu_runs:life_of_a_run", "nerf-pretrain-small"),
        "variants": part("gpu_runs:variants"),
        **{f"gnt-gradient-{name}": part("gnt_gpu:gradient", name) for name in ("small", "standard")},
        "tcnn-kernels": part("gpu_kernels:against_reference", "tcnn"),
        "speed": part("gpu_speed:speed", scored[0]),
        **{f"gnt-speed-{name}": part("gnt_gpu:speed", name) for name in ("small", "standard", "published", "big")},
        "gnt-baseline": part("gnt_gpu:beside_baseline", gnt_baseline),
        **{f"quality-{n}": part("gpu_runs:quality", capture, seconds) for n, capture in enumerate(scored, 1)},
    }


if __name__ == "__main__":
    tyro.cli(checklist)
