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
        kind: objects, forward, rooms, sides, studio, skyline or thicket. By default the scenes take the first three in
            turn. wide is the mix for pretraining: all but sides, with wider baselines and camera imperfections.
    """
    from radnerf_ns.commands.synth import synth

    synth(out, scenes, seed=seed, views=views, width=width, height=height, kind=kind)


def pose(source: Path, out: Path, /) -> None:
    """Find the poses of photographs or of a video's frames, and write a capture. ns-train does this by itself.

    Args:
        source: A folder of photographs, or a video.
        out: A new folder.
    """
    from radnerf_ns.common.posing.capture import pose

    pose(source, out)


def inspect(path: Path, /, json: bool = False) -> None:
    """Show what is found in a capture or a folder of captures, what is skipped and why.

    Args:
        path: What --data would name.
        json: Print JSON, with every list in full. Its "views" is the number of usable views.
    """
    from radnerf_ns.commands.inspect import print_report

    print_report(path, as_json=json)


def video(
    run: Path,
    out: Path,
    /,
    show: str | None = None,
    seconds: float | None = None,
    height: int | None = None,
    every_frame: bool = False,
    scene: str | None = None,
) -> None:
    """Render a smooth, upright fly-through that stays where the photographs were taken.

    Args:
        run: The run's folder, or its config.yml.
        out: A new file, named *.mp4.
        show: Any of the run's outputs, such as depth or labels. By default sharp, or for a GNT rgb.
        seconds: By default 6 to 30, by the path's length.
        height: In pixels. By default the photographs', up to 640x360's pixels on a CPU and 1920x1080's on a GPU.
        every_frame: Render each frame, as a GPU does. A CPU renders some, and moves them to the others by their depth.
        scene: Another of a GNT's scenes than its own.
    """
    from radnerf_ns.commands.video import video

    video(run, out, show, seconds, height, scene, every_frame=every_frame)


def export(run: Path, out: Path, /, faces: int = 300_000, scene: str | None = None) -> None:
    """Write a run's surfaces, in its capture's frame and units.

    Args:
        run: The run's folder, or its config.yml.
        out: A new file: a textured mesh as *.glb or *.obj, coloured points as *.ply, or a page as *.html.
        faces: About the most that a mesh has.
        scene: Another of a GNT's scenes than its own.
    """
    from radnerf_ns.commands.export import export

    export(run, out, faces, scene)


def predict(run: Path, out: Path, /) -> None:
    """Write a label PNG or a depth file for every photograph of a run's captures. rad-nerf gives depth.

    Args:
        run: The run's folder, or its config.yml.
        out: A new folder.
    """
    from radnerf_ns.commands.predict import predict

    predict(run, out)


def relocate(run: Path, /, data: Path | None = None, eval_data: Path | None = None) -> None:
    """Mend a run after it or its captures have moved.

    Args:
        run: The run's folder, where it is now.
        data: Where its capture, or its folder of captures, is now.
        eval_data: Where the captures that it scores are now, if it has its own.
    """
    from radnerf_ns.commands.relocate import relocate

    relocate(run, data, eval_data)


def report(runs: list[Path], /, output: Path = Path("report.html")) -> None:
    """Score runs, and show them side by side: a table here, and a page with curves and pictures.

    Args:
        runs: Each run's folder, or its config.yml.
        output: The page.
    """
    from radnerf_ns.commands.report.command import report

    report(runs, output)


def weights(run: Path, file: Path, /) -> None:
    """Write a GNT run's weights as one safetensors file, which --pretrained takes.

    Args:
        run: The run's folder, or its config.yml.
        file: A new file, named *.safetensors.
    """
    from radnerf_ns.commands.weights import write_weights

    write_weights(run, file)


def main() -> None:
    tyro.extras.subcommand_cli_from_dict(
        {
            command.__name__: command
            for command in (pose, video, export, synth, inspect, predict, relocate, report, weights)
        },
        prog="radnerf",
    )
