"""NeRF Synthetic: a `transforms.json` for each split."""

from dataclasses import replace
from pathlib import Path

from radnerf_ns.common.captures.files import first_existing
from radnerf_ns.common.captures.layouts.transforms import BLENDER_FILES, listed_points, read_frames
from radnerf_ns.common.captures.records import Listing


def read(path: Path) -> Listing | None:
    """Lists the training file and the test file. The validation file serves only if there is no test file."""
    root = path.parent if path.name in BLENDER_FILES else path
    train_file, test_file = first_existing(root, BLENDER_FILES[0]), first_existing(root, *BLENDER_FILES[1:])
    if train_file is None:
        return None
    entries, (train, *test) = read_frames([train_file, test_file] if test_file else [train_file])
    frames = train + [replace(frame, role="test") for group in test for frame in group]
    return Listing(train_file, frames, points=listed_points(train_file, entries[0]))
