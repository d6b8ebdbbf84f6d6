"""`radnerf synth`: procedural captures."""

from pathlib import Path
from typing import Any

from radnerf_ns.common.synth import write_scenes
from radnerf_ns.common.waiting import STDERR, counted


def synth(out: Path, scenes: int, **options: Any) -> None:
    """Prints each scene's folder once it is complete."""
    for folder in counted(write_scenes(out, scenes, **options), "Making scenes", scenes, STDERR):
        print(folder, flush=True)
