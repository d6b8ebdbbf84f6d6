"""The share of a step and of a frame that runs on one thread, and the speed-up that it predicts for more cores.

Threads sleep between parallel regions here, so what the main thread computes beyond its team's mean is serial.
"""

import json
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import tyro

_PREDICTED_CORES = (8, 16)


def measure(
    capture: Path, /, method: Literal["rad-nerf", "nerf-pretrain-small"] = "rad-nerf", steps: int = 100
) -> None:
    """Prints a line of JSON for a step, and one for a frame. Linux only.

    Args:
        capture: What to train on.
        method: With its defaults.
        steps: How many to time, after as many that are not timed.
    """
    os.environ["OMP_WAIT_POLICY"] = "passive"  # before torch loads
    from gnt_pretrain_ns.methods import nerf_pretrain_small
    from gnt_pretrain_ns.training.request import GntRequest
    from radnerf_ns.common.training.request import TrainingRequest
    from radnerf_ns.methods import rad_nerf

    is_field = method == "rad-nerf"
    config: Any = (rad_nerf if is_field else nerf_pretrain_small).config.pipeline
    config.datamanager.data = capture
    pipeline = config.asking_for(TrainingRequest() if is_field else GntRequest()).setup(device="cpu")
    pipeline.warm_up()
    print(json.dumps({"work": "step", **_shares(lambda step: pipeline.train_step(step, 0), steps)}))
    pipeline.eval()
    camera = pipeline.datamanager.eval_dataset.cameras[:1]
    frames = _shares(lambda _: pipeline.model.get_outputs_for_camera(camera)["rgb"], max(steps // 20, 1))
    print(json.dumps({"work": "frame", **frames}))


def _shares(work: Callable[[int], object], count: int) -> dict[str, float]:
    from radnerf_ns.common.cpu.threads import thread_count

    for number in range(count):
        work(number)
    before = _seconds_run()
    for number in range(count, 2 * count):
        work(number)
    spent = {thread: seconds - before.get(thread, 0) for thread, seconds in _seconds_run().items()}
    main, in_python = spent[threading.get_native_id()], {thread.native_id for thread in threading.enumerate()}
    team = sorted(seconds for thread, seconds in spent.items() if thread not in in_python)[1 - thread_count() :]
    assert thread_count() > 1, "this takes two cores or more"
    share = (main - sum(team) / len(team)) / (main + sum(team))
    predictions = {f"predicted_speed_up_{cores}": 1 / (share + (1 - share) / cores) for cores in _PREDICTED_CORES}
    return {"cpu_s": (main + sum(team)) / count, "serial_share": share, **predictions}


def _seconds_run() -> dict[int, float]:
    tasks = Path("/proc/self/task").iterdir()
    return {int(task.name): int((task / "schedstat").read_text().split()[0]) / 1e9 for task in tasks}


if __name__ == "__main__":
    tyro.cli(measure)
