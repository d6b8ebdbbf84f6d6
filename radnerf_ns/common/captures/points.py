"""A capture's own sparse points. They only help, so a file that cannot be read has none."""

import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from radnerf_ns.common.captures.limits import MAX_POINT_BYTES

Points = Callable[[], np.ndarray]
"""Reads float64 [n, 3], all finite, in the frame of the capture's poses. n may be 0."""

# A record of points3D.bin: an id, x y z, a colour, an error, the length of the track, and then the track.
_POSITION_AT = 8
_TRACK_LENGTH_AT = 43
_RECORD_BYTES = 51
_OBSERVATION_BYTES = 8


def colmap_points(file: Path) -> Points:
    """Of `points3D.bin` or `points3D.txt`."""
    return partial(_finite_points, _from_colmap_text if file.suffix == ".txt" else _from_colmap_binary, file)


def ply_points(file: Path) -> Points:
    """The vertices of a PLY file."""
    return partial(_finite_points, _from_ply, file)


def _finite_points(read: Callable[[Path], np.ndarray], file: Path) -> np.ndarray:
    try:
        points = np.asarray(read(file) if file.stat().st_size <= MAX_POINT_BYTES else (), np.float64).reshape(-1, 3)
    except Exception:  # trimesh raises all kinds
        return np.empty((0, 3))
    return points[np.isfinite(points).all(axis=1)]


def _from_colmap_binary(file: Path) -> np.ndarray:
    """nerfstudio's reader unpacks every track, which takes ten times as long."""
    data, count_at = file.read_bytes(), struct.Struct("<Q").unpack_from
    starts, end = [], 8
    for _ in range(count_at(data)[0]):
        starts.append(end)
        end += _RECORD_BYTES + _OBSERVATION_BYTES * count_at(data, end + _TRACK_LENGTH_AT)[0]
    if end != len(data):
        raise ValueError("the records do not fill the file")
    windows = np.lib.stride_tricks.sliding_window_view(np.frombuffer(data, np.uint8)[_POSITION_AT:], 3 * 8)
    return windows[starts].view("<f8")


def _from_colmap_text(file: Path) -> np.ndarray:
    with file.open(encoding="utf-8-sig") as lines:
        rows = [line for line in lines if line.lstrip()[:1] not in ("", "#")]
    return np.loadtxt(rows, usecols=(1, 2, 3)) if rows else np.empty(0)


def _from_ply(file: Path) -> np.ndarray:
    from trimesh.exchange.ply import load_ply  # takes a second

    with file.open("rb") as stream:
        return load_ply(stream, fix_texture=False, skip_materials=True)["vertices"]
