"""Benchmarks' runs and their scores, kept so that an interrupted benchmark goes on."""

import json
import sys
import zlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tests.support.commands import evaluate, train

Row = tuple[str, str, bool | None]
"""What was measured, the result, and whether it passed, if it is a check."""


def scored_run(
    data: Path, folder: Path, name: str, *options: object, method: str = "rad-nerf"
) -> tuple[Path, dict[str, float]]:
    """`ns-train` and `ns-eval`, or as much of them as an earlier call left undone. Returns the run and its scores."""
    run, asked = folder / name / method / "run", list(map(str, (_code_digest(), data, *options)))
    request, record = run / "asked.json", run / "scores.json"
    if request.exists() and json.loads(request.read_text()) != asked:
        sys.exit(f"{run} was trained with other options or other code. Choose another --output.")
    if not record.exists():
        run.mkdir(parents=True, exist_ok=True)
        request.write_text(json.dumps(asked))
        resume = ["--load-dir", run] if any(run.glob("*/*.ckpt")) else []
        config, _ = train(data, folder, name, *options, *resume, method=method)
        record.write_text(json.dumps(evaluate(config)[0]))
    return run, json.loads(record.read_text())


@cache
def _code_digest() -> int:
    files = sorted(Path(__file__).parents[1].glob("*_ns/**/*.py"))
    return zlib.crc32(b"".join(file.read_bytes() for file in files))


def checkpoint_of(run: Path) -> dict[str, Any]:
    import torch  # which would count towards the peak memory of every command started later

    (checkpoint,) = run.glob("*/*.ckpt")
    return torch.load(checkpoint, map_location="cpu", mmap=True)


def mean_text(values: Sequence[float], digits: int = 3) -> str:
    """With the deviation, if there are several."""
    return f"{np.mean(values):.{digits}f}" + (f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else "")
