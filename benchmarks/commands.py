"""Running the commands that users type, and reading what they leave."""

import json
import os
import subprocess
import sys
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp
from typing import Any

import numpy as np

Row = tuple[str, str, bool | None]
"""What was measured, the result, and whether it passed, if it is a check."""


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_gb: float

    def last_json(self) -> Any:
        return json.loads(next(line for line in reversed(self.output.splitlines()) if line.startswith("{")))


def run(command: Sequence[object], environment: Mapping[str, str] | None = None) -> Finished:
    """Runs a command to its end, and stops with its output if it fails."""
    start = time.perf_counter()
    with TemporaryFile("w+") as log:
        process = subprocess.Popen(
            list(map(str, command)), stdout=log, stderr=log, env={**os.environ, **(environment or {})}
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read()
    if process.returncode:
        sys.exit(f"{output}\nFailed: {' '.join(map(str, command))}")
    return Finished(output, time.perf_counter() - start, peak_gb(usage))


def peak_gb(usage: Any) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def module(name: str) -> list[object]:
    """The start of a command that runs a module in this environment, whatever is on the PATH."""
    return [sys.executable, "-m", name]


def train(capture: Path, folder: Path, name: str, *options: object, method: str = "rad-nerf") -> tuple[Path, Finished]:
    """`ns-train` into `folder`. Returns the run's config.yml too."""
    place = "--output-dir", folder, "--experiment-name", name, "--timestamp", "run"
    finished = run([*module("nerfstudio.scripts.train"), method, "--data", capture, *place, *options])
    return folder / name / method / "run" / "config.yml", finished


def evaluate(config: Path, environment: Mapping[str, str] | None = None) -> tuple[dict[str, float], Finished]:
    """`ns-eval`, which leaves its pictures beside the config. Returns the scores too."""
    folder = Path(mkdtemp(prefix="eval-", dir=config.parent))
    scores = folder / "scores.json"
    outputs = "--output-path", scores, "--render-output-path", folder
    finished = run([*module("nerfstudio.scripts.eval"), "--load-config", config, *outputs], environment)
    return json.loads(scores.read_text())["results"], finished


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
