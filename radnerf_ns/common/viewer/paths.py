"""The scene that a camera path was drawn in, which nerfstudio's file of it does not say."""

import json
from contextlib import suppress
from pathlib import Path

_KEY = "radnerf_scene"


def scene_of_path(file: Path) -> str | None:
    """nerfstudio reports a file that is no camera path."""
    with suppress(OSError, ValueError, AttributeError):
        return scene if isinstance(scene := json.loads(file.read_bytes()).get(_KEY), str) else None
    return None


class PathNamer:
    """Adds the scene to the paths that the viewer's Render tab saves from now on."""

    def __init__(self, datapath: Path) -> None:
        self._folder = datapath / "camera_paths"
        self._seen = self._versions()

    def name_new_paths(self, scene: str) -> None:
        with suppress(OSError, ValueError, TypeError):  # one that is half written is tried again
            for file, _ in self._versions() - self._seen:
                file.write_text(json.dumps({_KEY: scene} | json.loads(file.read_bytes())))
            self._seen = self._versions()

    def _versions(self) -> set[tuple[Path, int]]:
        return {(file, file.stat().st_mtime_ns) for file in self._folder.glob("*.json") if file.is_file()}
