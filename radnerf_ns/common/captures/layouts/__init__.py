"""One reader for each layout.

A reader takes the path that the user gave. It returns None unless its layout's files are there, and otherwise lists
what they say. To add a layout, write its reader and name it here.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from radnerf_ns.common.captures.layouts import (
    blender,
    colmap,
    llff,
    nerfpp,
    nsvf,
    realestate,
    scannet,
    seven_scenes,
    spaces,
    transforms,
)
from radnerf_ns.common.captures.layouts.colmap_folders import capture_around
from radnerf_ns.common.captures.records import Listing
from radnerf_ns.common.errors import InputError


def capture_folder(path: Path) -> Path:
    """The folder that holds the images of the capture that the user names by `path`."""
    return realestate.frames_folder(path) or capture_around(path if path.is_dir() else path.parent)


def is_capture(path: Path, *, needs_images: bool = True) -> bool:
    """Whether a layout's files are there with their images, or are there but damaged."""
    try:
        listings = filter(None, (read(path) for read in LAYOUTS.values()))
        return any(not needs_images or any(frame.image for frame in listing.frames) for listing in listings)
    except InputError:
        return True


# In order of preference: `ns-process-data` leaves a COLMAP model beside its JSON, and LLFF's poses drop distortion.
LAYOUTS: dict[str, Callable[[Path], Listing | None]] = {
    "transforms.json": transforms.read,
    "Blender": blender.read,
    "COLMAP": colmap.read,
    "LLFF": llff.read,
    "NSVF": nsvf.read,
    "NeRF++": partial(nerfpp.read, is_capture=is_capture),
    "ScanNet": scannet.read,
    "7-Scenes": seven_scenes.read,
    "Spaces": spaces.read,
    "RealEstate10K": realestate.read,
}
