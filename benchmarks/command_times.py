"""Every command as users type it, from start to exit, on a capture and on one with ten times the pixels."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import tyro
from rich.console import Console
from rich.table import Table
from websockets.sync.client import connect

from tests.support import commands

_SIZES = {"small": (32, 320, 240), "large": (80, 640, 480)}
"""Views, width and height."""
_SCRIPTS = {
    "ns-train": "nerfstudio.scripts.train",
    "ns-eval": "nerfstudio.scripts.eval",
    "ns-render": "nerfstudio.scripts.render",
    "ns-export": "nerfstudio.scripts.exporter",
    "ns-viewer": "nerfstudio.scripts.viewer.run_viewer",
    "radnerf": "radnerf_ns.cli",
}
_PATIENCE = 300
_CAMERA = {"wxyz": [0.7, -0.7, 0, 0], "position": [0, -10, 0], "look_at": [0, 0, 0], "up_direction": [0, 0, 1]}


def command_times(only: tuple[str, ...] = (), seed: int = 11) -> None:
    """Prints each command's seconds and peak memory, beside the seconds that importing its script takes.

    Args:
        only: Beginnings of the rows' names. By default all rows.
        seed: Of the procedural scene.
    """
    rows: dict[str, list[commands.Finished]] = {}
    for size in _SIZES.values():
        with TemporaryDirectory() as folder:
            for name, arguments, is_needed in _commands(Path(folder), seed, *size):
                if is_needed or name.startswith(only or ""):
                    script, *words = name.split(",")[0].split()
                    command = [Path(sys.executable).with_name(script), *words, *arguments]
                    finished = _first_picture(command) if script == "ns-viewer" else commands.run(command)
                    rows.setdefault(name, []).append(finished)
                    print(f"{name}: {finished.seconds:.1f} s, {finished.peak_gb:.2f} GB", flush=True)
    imports = {name: commands.run([sys.executable, "-c", f"import {path}"]).seconds for name, path in _SCRIPTS.items()}
    table = Table("command", "import, s", *(f"{size}, {unit}" for unit in ("s", "GB") for size in _SIZES))
    for name, runs in rows.items():
        times = imports[name.split()[0].rstrip(",")], *(run.seconds for run in runs)
        table.add_row(name, *(f"{seconds:.1f}" for seconds in times), *(f"{run.peak_gb:.2f}" for run in runs))
    Console(width=120).print(table)


def _commands(folder: Path, seed: int, views: int, width: int, height: int) -> Iterator[tuple[str, list[object], bool]]:
    """Each one's name, which up to a comma is how it starts; its other arguments; and whether later ones need it."""
    capture = folder / "scene_0000"

    def training(name: str, *options: object) -> list[object]:
        return ["--data", capture, "--output-dir", folder, "--experiment-name", name, "--timestamp", "run", *options]

    yield "radnerf synth", [folder, "--seed", seed, "--views", views, "--width", width, "--height", height], True
    yield "radnerf pose", [capture / "images", folder / "posed"], False
    yield "radnerf inspect", [capture], False
    yield "ns-train rad-nerf, 1 step", training("start", "--max-num-iterations", 1), False
    yield "ns-train rad-nerf, 10 s", training("runs", "--max-seconds", 10), True
    yield "ns-train nerf-finetune, 1 step", training("runs", "--max-num-iterations", 1), True
    for method in "rad-nerf", "nerf-finetune":
        run, out = folder / "runs" / method / "run", folder / method
        config = "--load-config", run / "config.yml"
        yield f"ns-eval, {method}", [*config, "--output-path", out / "scores.json"], False
        yield f"ns-viewer, {method}", [*config], False
        yield f"radnerf export, {method}", [run, folder / f"{method}.glb"], False
        if method == "rad-nerf":
            yield "radnerf video", [run, folder / "video.mp4"], False
            yield "radnerf predict", [run, folder / "depth"], False
            yield "radnerf report", [run, "--output", folder / "report.html"], False
            yield "ns-render dataset", [*config, "--output-path", out, "--rendered-output-names", "rgb"], False
            yield "ns-render interpolate", [*config, "--output-path", out / "film.mp4"], False
            yield "ns-export pointcloud", [*config, "--output-dir", out], False
            yield "ns-export tsdf", [*config, "--output-dir", out, "--unwrap-method", "custom"], False


def _first_picture(command: list[object]) -> commands.Finished:
    """Until the viewer has sent a picture to a client that stands in for the page."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address, start = ("--viewer.websocket-port", port), time.perf_counter()
    viewer = subprocess.Popen(list(map(str, (*command, *address))), stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT)
    try:
        while not _gets_picture(port):
            if viewer.poll() is not None or time.perf_counter() > start + _PATIENCE:
                sys.exit(f"Failed: {' '.join(map(str, command))}")
            time.sleep(0.1)
        seconds = time.perf_counter() - start
    finally:
        viewer.kill()
    return commands.Finished("", seconds, commands.peak_gb(os.wait4(viewer.pid, 0)[2]))


def _gets_picture(port: int) -> bool:
    try:
        with connect(f"ws://127.0.0.1:{port}", max_size=None, proxy=None, close_timeout=0) as page:
            for _ in range(50):  # the viewer ignores a camera until it is ready
                page.send(msgspec.msgpack.encode({"type": "ViewerCameraMessage", "fov": 1.0, "aspect": 1.5, **_CAMERA}))
                try:
                    while b"BackgroundImageMessage" not in page.recv(0.5):  # type: ignore[operator]
                        pass
                    return True
                except TimeoutError:
                    continue
    except ConnectionRefusedError:
        pass
    return False


if __name__ == "__main__":
    tyro.cli(command_times)
