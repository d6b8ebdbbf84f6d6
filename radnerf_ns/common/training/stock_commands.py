"""What was typed to a stock command that opens a run. nerfstudio does not tell the config, so this reads `sys.argv`."""

import shlex
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import torch
from nerfstudio.configs.base_config import ViewerConfig

from radnerf_ns.common.errors import InputError, check_writable, note
from radnerf_ns.common.viewer.paths import scene_of_path

LOOPBACK = "127.0.0.1"
_OUTPUTS: dict[tuple[str, str], dict[str, str | None]] = {
    ("ns-eval", "nerfstudio/scripts/eval.py"): {"--output-path": "output.json", "--render-output-path": None},
    ("ns-render", "nerfstudio/scripts/render.py"): {"--output-path": "renders"},
    ("ns-export", "nerfstudio/scripts/exporter.py"): {"--output-dir": None},
    ("ns-viewer", "nerfstudio/scripts/viewer/run_viewer.py"): {},
}
"""By a command's names: its options that say where it writes, and their defaults."""


def private_unless_asked(viewer: ViewerConfig) -> ViewerConfig:
    """`ns-viewer`'s default host is every interface. That stands only if it was typed."""
    is_default = viewer.websocket_host == ViewerConfig.websocket_host and _typed("--viewer.websocket-host") is None
    return replace(viewer, websocket_host=LOOPBACK) if is_default else viewer


def given_folder() -> Path | None:
    """That of the config which a stock command was given. The run may have been copied or moved there."""
    is_stock = any(is_running(name) for name, _ in _OUTPUTS)
    config = _typed("--load-config") if is_stock else None
    return Path(config).resolve().parent if config else None


def check_outputs() -> None:
    """Stock commands find out only after their work, and by a traceback."""
    for names, options in _OUTPUTS.items():
        for option, default in options.items() if is_running(names[0]) else ():
            if path := _typed(option) or default:
                check_writable(Path(path), f"Choose another {option}.")


def check_export(run: Path, *, has_density: bool) -> None:
    """Says at once what to run in place of a stock command that cannot serve, or would take an hour."""
    folder = shlex.quote(str(run))
    if is_running("ns-render") and sys.argv[1:2] == ["spiral"]:
        note(f"nerfstudio's spiral can turn the picture over. For an upright path: radnerf video {folder} video.mp4")
    kind, ours = sys.argv[1] if is_running("ns-export") else "", f"radnerf export {folder}"
    if kind in ("gaussian-splat", "marching-cubes") or (kind in ("poisson", "pointcloud") and not has_density):
        raise InputError(f"ns-export {kind} is for other methods. For a mesh: {ours} mesh.glb. For points: points.ply")
    is_unwrapped = kind in ("tsdf", "poisson") and _typed("--texture-method") in (None, "nerf")
    if is_unwrapped and _typed("--unwrap-method") != "custom" and not torch.cuda.is_available():
        note(f"On a CPU this takes about an hour. A cleaner mesh takes a minute or two: {ours} mesh.glb")


def path_scene() -> str | None:
    """The scene that the camera path given to `ns-render` was drawn in, if it says."""
    file = _typed("--camera-path-filename") if is_running("ns-render") else None
    return scene_of_path(Path(file)) if file else None


def is_running(command: str) -> bool:
    return any(Path(sys.argv[0]).match(name) for names in _OUTPUTS if command in names for name in names)


def _typed(option: str) -> str | None:
    """Its last value. tyro takes `--a-b VALUE` and `--a-b=VALUE`, and `_` for `-`."""
    value = None
    for word, following in pairwise([*sys.argv[1:], None]):
        name, equals, attached = str(word).partition("=")
        if name.replace("_", "-") == option:
            value = attached if equals else following
    return value
