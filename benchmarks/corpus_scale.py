"""Start-up, memory, step time and the wait for data, as a corpus grows by links to its scenes."""

import json
import sys
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import tyro

from tests.support import commands


def scale(scenes: Path, /, counts: tuple[int, ...] = (100, 1000), steps: int = 150) -> None:
    """Prints a line of JSON for each count, from a process of its own.

    Args:
        scenes: A folder whose subfolders are captures.
        counts: The numbers of scenes.
        steps: The steps of nerf-pretrain-small to time.
    """
    for count in counts:
        with TemporaryDirectory() as folder:
            for number, scene in zip(range(count), cycle(sorted(scenes.resolve().iterdir()))):
                Path(folder, str(number)).symlink_to(scene)
            finished = commands.run([*commands.module("benchmarks.corpus_scale"), "--measure", folder, steps])
        print(json.dumps({"scenes": count, **finished.last_json(), "peak_gb": finished.peak_gb}))


def _measure(corpus: Path, steps: int) -> dict[str, float]:
    start = perf_counter()
    from gnt_pretrain_ns.methods import nerf_pretrain_small  # the import is part of starting
    from gnt_pretrain_ns.training.request import GntRequest

    config: Any = nerf_pretrain_small.config.pipeline
    config.datamanager.data = corpus
    pipeline = config.asking_for(GntRequest()).setup(device="cpu")
    pipeline.warm_up()
    fetch, waits, ready = pipeline.batches, [], perf_counter()

    def timed_fetch(*key: object) -> object:
        asked = perf_counter()
        batch = fetch(*key)
        waits.append(perf_counter() - asked)
        return batch

    pipeline.batches = timed_fetch
    for step in range(steps):
        pipeline.train_step(step, 0)
    seconds = perf_counter() - ready
    return {"start_up_s": ready - start, "step_s": seconds / steps, "waiting_share": sum(waits) / seconds}


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(_measure(Path(sys.argv[2]), int(sys.argv[3]))))
    else:
        tyro.cli(scale)
