"""Render scenes and store them as captures."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numba
import numpy as np
from PIL import Image

from radnerf_ns.common.errors import InputError
from radnerf_ns.common.synth import forward, objects, rooms, sides, skyline, studio, thicket, wide
from radnerf_ns.common.synth.labels import CLASSES, IGNORE_LABEL
from radnerf_ns.common.synth.render import render
from radnerf_ns.common.synth.scene import World

KINDS: dict[str, Callable[[np.random.Generator, int], World]] = {
    "objects": objects.build,
    "forward": forward.build,
    "rooms": rooms.build,
    "sides": sides.build,
    "studio": studio.build,
    "skyline": skyline.build,
    "thicket": thicket.build,
}
"""Each makes a scene with the given number of views."""
MIXED_KINDS = ("objects", "forward", "rooms")
"""What a set's scenes take in turn, unless a kind is named. Changing these changes every seed's set."""


def write_scenes(
    out: Path, scenes: int, *, seed: int, views: int, width: int, height: int, kind: str | None = None
) -> Iterator[Path]:
    """Write `out/scene_0000` and onwards, yielding each when it is complete. Nothing is written if one exists."""
    _require_at_least(1, scenes=scenes)
    folders = [out / f"scene_{index:04d}" for index in range(scenes)]
    for folder in folders:
        _require_vacant(folder)
    for index, folder in enumerate(folders):
        yield write_scene(folder, seed=seed, index=index, views=views, width=width, height=height, kind=kind)


def write_scene(
    folder: Path,
    *,
    seed: int = 0,
    index: int = 0,
    views: int = 30,
    width: int = 256,
    height: int = 192,
    kind: str | None = None,
) -> Path:
    """Write scene `index` of the set `seed` into `folder`, which must be new or empty, and return the folder.

    Without a `kind`, or with "wide", the index picks one.
    """
    _require_at_least(0, seed=seed, index=index)
    _require_at_least(1, views=views, width=width, height=height)
    _require_vacant(folder)
    scene = _build_world(kind, seed, index, views)
    focal = float(max(width, height) / 2 / np.tan(scene.field_of_view / 2))

    def write_frame(view: int) -> dict[str, object]:
        image, depth, labels = render(scene, view, width, height, focal)
        if scene.imperfections:
            image = scene.imperfections.apply(image, view)
        millimetres = np.where(depth < 65.535, (1000 * depth).round(), 0).astype(np.uint16)
        paths = {
            "file_path": f"images/{view:04d}.png",
            "depth_file_path": f"depth/{view:04d}.png",
            "label_file_path": f"labels/{view:04d}.png",
        }
        for path, pixels in zip(paths.values(), (image, millimetres, labels), strict=True):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / path, compress_level=1)
        return {**paths, "transform_matrix": scene.c2w[view].tolist()}

    lens = {"camera_model": "OPENCV", "fl_x": focal, "fl_y": focal, "cx": width / 2, "cy": height / 2}
    try:
        # A thread for each view, unlike a parallel kernel, also spreads the shading and the compression.
        with ThreadPoolExecutor(min(joblib.cpu_count(), numba.config.NUMBA_NUM_THREADS)) as pool:  # type: ignore[attr-defined]
            frames = list(pool.map(write_frame, range(views)))
        # Written last, so that an interrupted scene is never taken for a capture.
        (folder / "transforms.json").write_text(
            json.dumps(
                {**lens, "w": width, "h": height, "classes": CLASSES, "ignore_label": IGNORE_LABEL, "frames": frames},
                indent=1,
            )
        )
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}. Choose another folder.") from error
    return folder


def _build_world(kind: str | None, seed: int, index: int, views: int) -> World:
    if kind == "wide":
        return wide.build(seed, index, views)
    if kind is not None and kind not in KINDS:
        raise InputError(f"--kind must be one of {', '.join(KINDS)} or wide, not {kind!r}.")
    return KINDS[kind or MIXED_KINDS[index % len(MIXED_KINDS)]](np.random.default_rng([seed, index]), views)


def _require_at_least(least: int, **values: int) -> None:
    for name, value in values.items():
        if value < least:
            raise InputError(f"--{name} must be at least {least}, not {value}.")


def _require_vacant(folder: Path) -> None:
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"{folder} already exists, and would be overwritten. Remove it or choose another folder.")
