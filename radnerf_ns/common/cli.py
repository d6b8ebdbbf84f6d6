"""The `radnerf` command. Subcommands import what they need when they run, so that `--help` is instant."""

from pathlib import Path

import tyro


def synth(
    out: Path,
    /,
    scenes: int = 1,
    seed: int = 0,
    views: int = 30,
    width: int = 256,
    height: int = 192,
    kind: str | None = None,
) -> None:
    """Write procedural captures with exact depth and class labels, in nerfstudio's layout.

    Args:
        out: Folder that receives scene_0000 and onwards. Existing scenes are never overwritten.
        scenes: Number of scenes.
        seed: The same seed gives the same scenes, whatever the views and the image size.
        views: Photographs of each scene.
        width: Image width in pixels.
        height: Image height in pixels.
        kind: objects, forward or rooms. By default the scenes take the three in turn.
    """
    from radnerf_ns.common.synth import write_scenes

    for folder in write_scenes(out, scenes, seed=seed, views=views, width=width, height=height, kind=kind):
        print(folder, flush=True)


def main() -> None:
    tyro.extras.subcommand_cli_from_dict({"synth": synth}, prog="radnerf")
