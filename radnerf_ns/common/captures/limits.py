"""The most that a capture may hold. Each limit is checked before the work that it bounds."""

from pathlib import Path

from radnerf_ns.common.errors import InputError

MAX_IMAGE_PIXELS = 250_000_000
"""The largest phone sensors have 200 million."""
MAX_VIEWS = 100_000
"""ScanNet's longest scans have under 20,000."""
MAX_FILE_BYTES = 256 * 10**6
"""For files of cameras that are read whole. A frame of a `transforms.json` takes about 1,000."""
MAX_STREAMED_BYTES = 16 * 10**9
"""For COLMAP's list of images, which is mostly 2D points that are passed over."""
MAX_POINT_BYTES = 2 * 10**9
"""For a file of sparse points. A million of COLMAP's take about 100 MB."""


def check_pixels(path: Path, pixels: float) -> None:
    """Refuses an image or array by the size in its header."""
    if pixels > MAX_IMAGE_PIXELS:
        raise InputError(f"{path}: has more than the limit of {MAX_IMAGE_PIXELS // 10**6} megapixels. Reduce it.")


def check_view_count(source: Path, count: int) -> None:
    """Refuses a list of frames by its length."""
    if count > MAX_VIEWS:
        raise InputError(
            f"{source}: lists {count:,} views, and the limit is {MAX_VIEWS:,}. Keep fewer frames, or split the capture."
        )


def check_file_size(path: Path, most: int = MAX_FILE_BYTES) -> None:
    """Refuses a file without opening it."""
    if (size := path.stat().st_size) > most:
        raise InputError(
            f"{path}: has {size / 10**6:,.0f} MB, and the limit for such a file is {most // 10**6:,} MB. "
            "Check that it is the right file, or split the capture."
        )
