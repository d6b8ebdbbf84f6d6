"""Running the commands that users type, and reading what they leave."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp
from typing import Any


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
