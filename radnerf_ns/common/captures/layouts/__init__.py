"""One reader for each layout.

A reader takes the path that the user gave. It returns None unless its layout's files are there, and otherwise lists
what they say. To add a layout, write its reader and name it here.
"""

from collections.abc import Callable
from pathlib import Path

from radnerf_ns.common.captures.layouts import blender, colmap, llff, scannet, transforms
from radnerf_ns.common.captures.records import Listing

# In order of preference: `ns-process-data` leaves a COLMAP model beside its JSON, and LLFF's poses drop distortion.
LAYOUTS: dict[str, Callable[[Path], Listing | None]] = {
    "transforms.json": transforms.read,
    "Blender": blender.read,
    "COLMAP": colmap.read,
    "LLFF": llff.read,
    "ScanNet": scannet.read,
}
