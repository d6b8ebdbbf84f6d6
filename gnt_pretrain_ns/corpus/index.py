"""Finds the captures below a folder, and keeps what was read of each in the user's cache folder."""

import hashlib
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import joblib

from gnt_pretrain_ns.corpus.scene import Scene, scene_of
from radnerf_ns.common.captures.checking.corrected import ReadingOptions, read_checked
from radnerf_ns.common.captures.files import visible
from radnerf_ns.common.captures.labels.files import folders_to_search, label_files
from radnerf_ns.common.captures.layouts import capture_folder
from radnerf_ns.common.captures.read import NoCaptureError
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.sources import source_digest

Outcome = tuple[str, ...] | InputError
"""The notes on a usable capture, or why it is not usable."""


def find_captures(root: Path, options: ReadingOptions) -> Iterator[tuple[Path, Path, Outcome]]:
    """Each capture's path, the path that its links lead to, and its state. Several links to one are read once."""
    outcomes: dict[Path, Outcome | None] = {}
    level: list[tuple[Path, tuple[Path, ...]]] = [(root, ())]  # folders, with their ancestors to notice loops of links
    with ThreadPoolExecutor(min(joblib.cpu_count(), 8)) as pool:
        while level:
            reals = [path.resolve() for path, _ in level]
            unread = [real for real in dict.fromkeys(reals) if real not in outcomes]
            results = pool.map(partial(_inspect, options=options), unread)
            below = []
            for (path, ancestors), real in zip(level, reals, strict=True):
                if real not in outcomes:
                    outcomes[real] = next(results)
                if (outcome := outcomes[real]) is not None:
                    yield path, real, outcome
                elif real not in ancestors:
                    below += [(child, (*ancestors, real)) for child in visible(path) if child.is_dir()]
            level = below


def load_scene(path: Path, options: ReadingOptions, *, check_files: bool = False) -> Scene:
    """From the cache, or else from the capture. With `check_files`, a capture that has changed is read again."""
    entry = cache_folder("scenes") / hashlib.sha1(os.fsencode(f"{path} {options}")).hexdigest()
    own_code = source_digest(__name__)  # entries are valid for the code that wrote them
    with suppress(OSError, EOFError, pickle.UnpicklingError), entry.open("rb") as file:
        code, *elsewhere, digest = pickle.load(file)
        if code == own_code and (not check_files or digest == _files_digest(path, *elsewhere)):
            return pickle.load(file)
    checked = read_checked(path, options)
    scene, capture = scene_of(checked, find_masks=options.find_masks), checked.capture
    home = capture_folder(path)
    searched = folders_to_search((view.image for view in capture.views), home)
    elsewhere = [capture.source, [folder for folder in searched if not folder.is_relative_to(home)]]
    with suppress(OSError):  # a cache that cannot be written only costs time
        entry.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=entry.parent, delete=False) as partial_entry:
            pickle.dump((own_code, *elsewhere, _files_digest(path, *elsewhere)), partial_entry)
            pickle.dump(scene, partial_entry)
        Path(partial_entry.name).replace(entry)
    return scene


def _inspect(path: Path, options: ReadingOptions) -> Outcome | None:
    try:
        return load_scene(path, options, check_files=True).notes
    except NoCaptureError:
        return None
    except InputError as error:
        return error


def cache_folder(kind: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "radnerf-ns" / kind


def _files_digest(path: Path, poses: Path, label_folders: list[Path]) -> bytes:
    """Changes when any file is added, removed, renamed or written. Poses and labels may lie outside the capture."""
    digest, visited = hashlib.sha1(str(poses.stat().st_mtime_ns).encode()), set()
    digest.update(_stamps(label_files(label_folders)))
    for folder, folders, files in os.walk(capture_folder(path), followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders.sort()
        digest.update(os.fsencode(real) + _stamps(Path(folder, name) for name in sorted(files)))
    return digest.digest()


def _stamps(files: Iterable[Path]) -> bytes:
    statuses = ((str(file), file.stat()) for file in files if file.exists())
    return os.fsencode(str([(name, status.st_size, status.st_mtime_ns) for name, status in statuses]))
