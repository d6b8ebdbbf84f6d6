"""Reads a folder of posed photographs, whatever its layout. To add a layout, see `layouts/__init__.py`."""

from radnerf_ns.common.captures.lens import Lens
from radnerf_ns.common.captures.read import read_capture
from radnerf_ns.common.captures.records import Capture, Skipped, View

__all__ = ["Capture", "Lens", "Skipped", "View", "read_capture"]
