"""`radnerf synth`: procedural captures."""

from pathlib import Path
from typing import Any

from radnerf_ns.common.synth import write_scenes


def synth(out: Path, scenes: int, **options: Any) -> None:
    """Prints each scene's folder once it is complete."""
    for folder in write_scenes(out, scenes, **options):
        print(folder, flush=True)
