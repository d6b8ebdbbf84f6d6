"""The scenes of a run: which train, how often, and which are held out."""

import hashlib
import math
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePosixPath

import numpy as np
from tyro.conf import Suppress

from gnt_pretrain_ns.corpus.index import find_captures, load_scene
from gnt_pretrain_ns.corpus.scene import Scene
from radnerf_ns.common.captures.checking.corrected import ReadingOptions
from radnerf_ns.common.captures.layouts import LAYOUTS
from radnerf_ns.common.captures.names import a_few, as_path, natural_key
from radnerf_ns.common.errors import InputError, note
from radnerf_ns.common.waiting import counted

_HELD_OUT_SHARE = 1 / 8
_NOTES_SHOWN = 5


@dataclass
class SceneOptions:
    """Scenes are named by their path below --data. A subfolder's name stands for all the scenes in it."""

    eval_scenes: int | None = None
    """Hold out this many whole scenes. By default about one in eight, by a hash of the name."""
    eval_data: Path | None = None
    """Score the captures in this folder, and hold out no others."""
    train_scenes: tuple[str, ...] = ()
    """Train on these scenes only."""
    test_scenes: tuple[str, ...] = ()
    """Hold out these scenes."""
    max_train_scenes: int | None = None
    """Train on at most this many scenes."""
    folder_weights: dict[str, float] = field(default_factory=dict)
    """Each subfolder's share of the batches, as in `llff 0.3 spaces 0.15`. Other scenes share what is left of 1."""
    held_out_below: Suppress[float | None] = None
    """Scenes whose hash is below this are held out. It is stored, so that adding or removing scenes moves none."""


@dataclass(frozen=True)
class Entry:
    """A usable capture."""

    name: str
    path: Path
    """With links followed."""
    hash: float
    """Of its name, in [0, 1). Links to one capture share it, and so are held out together."""


class Corpus:
    """Holds names and paths. Scenes come from the index when they are needed."""

    def __init__(
        self,
        root: Path,
        options: SceneOptions,
        reading: ReadingOptions,
        can_train: Callable[[Scene], object] | None = None,
    ) -> None:
        """With `can_train`, only the scenes that pass it train."""
        self.entries = _entries(root, reading)
        self.held_out_below = options.held_out_below
        """Resolved, unless `eval_data` is scored."""
        self._load = lru_cache(maxsize=512)(lambda path: load_scene(path, reading))
        held_out = _entries(options.eval_data, reading) if options.eval_data else self._held_out(options)
        held_out_paths = {entry.path for entry in held_out}
        allowed = _named(self.entries, options.train_scenes, "train-scenes") or self.entries
        self.train = [entry for entry in allowed if entry.path not in held_out_paths]
        if can_train:
            self.train = [entry for entry in self.train if can_train(self.scene(entry))]
        if options.max_train_scenes is not None:
            self.train = sorted(self.train, key=lambda entry: -entry.hash)[: options.max_train_scenes]
        self.is_zero_shot = bool(held_out)
        self.scored = _distinct(held_out or self.train or allowed)
        """Their test views give the scores. With no scene held out, these are the training scenes."""
        self._thresholds = np.cumsum(_shares(self.train, options.folder_weights))

    def draw(self, rng: np.random.Generator) -> Entry:
        """A training scene."""
        return self.train[np.searchsorted(self._thresholds, rng.random() * self._thresholds[-1], side="right")]

    def scene(self, entry: Entry) -> Scene:
        return self._load(entry.path)

    def named(self, name: str, option: str) -> Entry:
        return _named(self.scored + self.entries, [name], option)[0]

    def _held_out(self, options: SceneOptions) -> list[Entry]:
        if self.held_out_below is None:
            self.held_out_below = _threshold(self.entries, options)
        listed = _named(self.entries, options.test_scenes, "test-scenes")
        return listed + [entry for entry in self.entries if entry.hash < self.held_out_below]


def _threshold(entries: list[Entry], options: SceneOptions) -> float:
    hashes = sorted({entry.hash for entry in entries})
    if options.eval_scenes is None:
        is_listed = options.train_scenes or options.test_scenes
        return 0.0 if is_listed or hashes[-1] < _HELD_OUT_SHARE else _HELD_OUT_SHARE
    if options.eval_scenes >= len(hashes):
        raise InputError(
            f"eval-scenes is {options.eval_scenes}, which leaves none of the {len(hashes)} scenes to train on. "
            "Hold out fewer, or score another folder with eval-data."
        )
    return math.nextafter(hashes[options.eval_scenes - 1], 1) if options.eval_scenes else 0.0


def _entries(root: Path, reading: ReadingOptions) -> list[Entry]:
    """The usable captures in name order. The others are named."""
    paths, notes, broken = {}, {}, {}
    for path, real, verdict in counted(find_captures(root, reading), "Indexing captures"):
        name = root.name if path == root else path.relative_to(root).as_posix()
        if not isinstance(verdict, InputError):
            paths[name] = real
            notes[real] = [f"{name}: {line}" for line in verdict]
        elif path == root:
            raise verdict
        else:
            broken[real] = f"Skipped the scene {name}. {verdict}"
    lines = [line for group in notes.values() for line in group]
    if len(notes) > 1 and len(lines) > _NOTES_SHOWN:
        lines[_NOTES_SHOWN:] = [f"... and {len(lines) - _NOTES_SHOWN} more such notes."]
    for line in (*broken.values(), *lines):
        note(line)
    if not paths:
        raise InputError(
            f"{root}: found no usable capture in this folder or below it ({len(broken)} were skipped). A capture is a "
            f"folder of images with poses in one of these layouts: {', '.join(LAYOUTS)}. `radnerf pose` makes one "
            "from photographs or a video, and `radnerf synth` makes procedural ones."
        )
    hashes: dict[Path, float] = {}
    names = sorted(paths, key=lambda name: (natural_key(name), name))
    return [Entry(name, paths[name], hashes.setdefault(paths[name], _hash(name))) for name in names]


def _hash(name: str) -> float:
    return int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()[:6], "big") / 2**48


def _distinct(entries: list[Entry]) -> list[Entry]:
    firsts: dict[Path, Entry] = {}
    return [entry for entry in entries if firsts.setdefault(entry.path, entry) is entry]


def _folders(entry: Entry) -> list[PurePosixPath]:
    """Its own and those above it, deepest first."""
    own = PurePosixPath(entry.name)
    return [own, *own.parents]


def _named(entries: list[Entry], names: Sequence[str], option: str) -> list[Entry]:
    """The scenes with these names, or in subfolders with them. Each name must have one."""
    if not names:
        return []
    wanted, found, named = set(map(as_path, names)), set[PurePosixPath](), []
    for entry in entries:
        if matches := wanted.intersection(_folders(entry)):
            found |= matches
            named.append(entry)
    for name in names:
        if as_path(name) not in found:
            examples = a_few([entry.name for entry in entries])
            raise InputError(f"{option}: no scene or subfolder in use is called {name}. Give names such as {examples}")
    return named


def _shares(entries: list[Entry], weights: Mapping[str, float]) -> np.ndarray:
    """How often each scene is drawn. A scene belongs to the deepest weighted folder that holds it."""
    if not entries or not weights:
        return np.ones(len(entries)) / max(len(entries), 1)
    _named(entries, list(weights), "folder-weights")
    groups, weighted = defaultdict(list), {as_path(name): name for name in weights}
    for index, entry in enumerate(entries):
        groups[next((weighted[folder] for folder in _folders(entry) if folder in weighted), None)].append(index)
    left = 1 - sum(weights.values())
    if None in groups and left <= 1e-9:
        raise InputError(
            f"folder-weights add up to {1 - left:g}, which leaves nothing for "
            f"{a_few([entries[index].name for index in groups[None]])}. Weigh those too, or keep the sum below 1."
        )
    shares = np.zeros(len(entries))
    for folder, indices in groups.items():
        shares[indices] = (left if folder is None else weights[folder]) / len(indices)
    if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.any()):
        raise InputError("folder-weights must be finite, none negative, and not all 0.")
    return shares
