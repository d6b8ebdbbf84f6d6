"""Poses photographs or a video into a new capture, in nerfstudio's layout."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from filelock import FileLock

from radnerf_ns.common.captures.files import visible
from radnerf_ns.common.captures.layouts import is_capture
from radnerf_ns.common.captures.names import a_few
from radnerf_ns.common.captures.poses import opengl_from_opencv
from radnerf_ns.common.errors import InputError, check_writable, note, writing
from radnerf_ns.common.posing.annotations import copy_annotations
from radnerf_ns.common.posing.stills import Folders, Still, photograph_stills, photographs_in
from radnerf_ns.common.waiting import counted, waiting

MOST_PHOTOGRAPHS = 2000
_VIDEO_SUFFIXES = ".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".3gp", ".mpg", ".mpeg", ".wmv"
_LEAST_POSED, _LEAST_SHARE, _GOOD_SHARE = 3, 0.25, 0.8
_ADVICE = (
    "Walk around the subject rather than turn on the spot, let each picture share two thirds of its view with the "
    "next, move slowly in good light, and keep things with texture in view."
)
_FINGERPRINT_BYTES = 2**16


def needs_poses(data: Path) -> bool:
    """Whether it is a video, or a folder of photographs that neither is a capture nor holds any."""
    if not data.is_dir():
        return _is_video(data)
    if len(photographs_in(data)) < _LEAST_POSED:
        return False
    return not is_capture(data, needs_images=False) and not any(map(is_capture, _two_deep(data)))


def check_posed(data: Path) -> None:
    if needs_poses(data):
        raise InputError(f"{data} has no poses. Give the capture that was made of it, in the output folder's `posed`.")


def posed_once(source: Path, below: Path) -> Path:
    """The capture for these files in a folder of `below`, which is made unless an earlier call has made it."""
    digest = hashlib.sha1()
    for file in photographs_in(source) if source.is_dir() else [source]:
        with suppress(OSError), file.open("rb") as stream:  # posing names what cannot be read
            digest.update(os.fsencode(f"{file.name} {file.stat().st_size}") + stream.read(_FINGERPRINT_BYTES))
    out = below / f"{source.stem}-{digest.hexdigest()[:10]}"
    with writing(below, "Choose another --output-dir."):
        below.mkdir(parents=True, exist_ok=True)
        lock = FileLock(below / f".{out.name}.lock")
    with waiting("Posing"), lock:  # several ranks ask at once
        if out.exists():
            note(f"Using the poses in {out}")
            if files := photographs_in(source):  # masks and labels may have been drawn since
                with writing(out):
                    copy_annotations(source, files[0].parent, out)
        else:
            note(f"{source} has no poses, so they are found first.")
            if is_capture(source.parent):
                note(f"To use those in {source.parent} instead, give that folder to --data.")
            if earlier := [each.name for each in below.iterdir() if each.name.rpartition("-")[0] == source.stem]:
                note(f"The files have changed. Masks or labels drawn in {below / a_few(earlier)} stay there.")
            pose(source, out)
    return out


def pose(source: Path, out: Path) -> None:
    """`out` appears only once it is whole."""
    files = _checked_files(source)
    if out.is_file() or any(out.glob("*")):
        raise InputError(f"{out} already holds files, which could be overwritten. Choose a new folder.")
    check_writable(out := out.resolve())
    with writing(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=out if out.exists() else out.parent, prefix=".posing-") as name:
            scratch = Path(name)
            folders = Folders(scratch / "capture/images", scratch / "matched")
            for folder in (folders.images, folders.matched):
                folder.mkdir(parents=True)
            summary = _pose_into(folders, source, files, scratch)
            if out.exists():  # it may be a mount point, or the working directory
                for made in sorted(folders.images.parent.iterdir()):
                    made.replace(out / made.name)
            else:
                folders.images.parent.replace(out)
    note(f"{summary} The capture is in {out}")


def _two_deep(folder: Path) -> list[Path]:
    return [*folder.glob("[!.]*/"), *folder.glob("[!.]*/[!.]*/")]


def _is_video(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in _VIDEO_SUFFIXES


def _checked_files(source: Path) -> list[Path]:
    """A folder's photographs, or none for a video."""
    if _is_video(source):
        return []
    if not source.is_dir():
        raise InputError(f"{source}: is no folder of photographs, and no video ({', '.join(_VIDEO_SUFFIXES)}).")
    if not _LEAST_POSED <= len(files := photographs_in(source)) <= MOST_PHOTOGRAPHS:
        raise InputError(
            f"{source}: holds {len(files):,} photographs, and posing takes from {_LEAST_POSED} to "
            f"{MOST_PHOTOGRAPHS:,}. {_instead(source) if len(files) < _LEAST_POSED else 'Choose fewer.'}"
        )
    return files


def _instead(folder: Path) -> str:
    """What to do about a folder that holds something else than photographs."""
    files = [path for path in visible(folder) if path.is_file()]
    if videos := list(filter(_is_video, files)):
        return f"For a video, name its file: {videos[0]}"
    if fuller := next((each for each in _two_deep(folder) if len(photographs_in(each)) >= _LEAST_POSED), None):
        return f"Name the folder that they are in, such as {fuller}"
    suffixes = sorted({file.suffix.lower() for file in set(files) - set(photographs_in(folder))} - {""})
    return f"Its other files ({a_few(suffixes)}) are not read. Save raw ones as JPEG." if suffixes else "Take more."


def _pose_into(folders: Folders, source: Path, files: list[Path], scratch: Path) -> str:
    from radnerf_ns.common.posing.mapping import reconstruct
    from radnerf_ns.common.posing.video import video_stills

    each = photograph_stills(files, folders) if files else video_stills(source, folders)
    stills = list(counted(each, "Reading the pictures", len(files)))
    model = reconstruct(stills, folders.matched, scratch) if len(stills) >= _LEAST_POSED else None
    posed = {} if model is None else {image.name: image for image in model.images.values() if image.has_pose}
    summary = f"Posed {len(posed)} of {len(stills)} {'photographs' if files else 'chosen frames'}."
    if model is None or len(posed) < max(_LEAST_POSED, _LEAST_SHARE * len(stills)):
        raise InputError(f"{source}: too few pictures could be joined. {summary} {_ADVICE}")
    if lost := [still for still in stills if still.matched_name not in posed]:
        advice = f" {_ADVICE}" * (len(posed) < _GOOD_SHARE * len(stills))
        note(f"No pose was found for {', '.join(still.origin for still in lost)}.{advice}")
    for still in lost:
        (folders.images / still.name).unlink()
    frames = [_frame(still, posed[still.matched_name]) for still in stills if still.matched_name in posed]
    capture = folders.images.parent
    model.export_PLY(str(capture / "points.ply"))
    described = {"camera_model": "OPENCV", "ply_file_path": "points.ply", "frames": frames}
    (capture / "transforms.json").write_text(json.dumps(described, indent=1))
    if files:
        copy_annotations(source, files[0].parent, capture)
    return summary


def _frame(still: Still, image: Any) -> dict[str, Any]:
    focal, cx, cy, *radial = image.camera.params.tolist()
    (width, height), (across, down) = still.size, np.divide(still.size, still.matched_size).tolist()
    c2w = opengl_from_opencv(image.cam_from_world().inverse().matrix())
    return {
        "file_path": f"images/{still.name}",
        "transform_matrix": [*c2w.tolist(), [0, 0, 0, 1]],
        **{"w": width, "h": height, "fl_x": across * focal, "fl_y": down * focal},
        **{"cx": across * cx, "cy": down * cy},
        **dict(zip(("k1", "k2"), radial, strict=False)),
    }
