"""How many steps a run makes alone, beside a busy process, and beside a second run."""

import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro


def measure(capture: Path, /, method: str = "rad-nerf", seconds: float = 10, train: str = "ns-train") -> None:
    """Prints a line of JSON. Meant for two cores: on more, run it under `taskset -c 0,1`.

    Args:
        capture: What to train on.
        method: With its defaults.
        seconds: Of training, in each run.
        train: The command, which may be another release's.
    """

    def steps(_: object = None) -> int:
        with TemporaryDirectory() as folder:
            options = "--data", capture, "--output-dir", folder, "--max-seconds", seconds, "--vis", "tensorboard"
            output = subprocess.check_output([*shlex.split(train), method, *map(str, options)], text=True)
        return int(re.findall(r"Trained ([\d,]+) steps", output)[0].replace(",", ""))

    alone = steps()
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            beside_busy = steps()
        finally:
            busy.kill()
    with ThreadPoolExecutor(2) as pool:
        print(json.dumps({"alone": alone, "beside_busy": beside_busy, "two_runs": list(pool.map(steps, range(2)))}))


if __name__ == "__main__":
    tyro.cli(measure)
