"""A capture's own sparse points."""

import numpy as np
import pytest
import trimesh
from nerfstudio.data.utils import colmap_parsing_utils as colmap

from radnerf_ns.common.captures import read_capture
from tests.support.captures import KnownScene, write_colmap, write_llff, write_transforms

POINTS = np.array([[0.5, -1, 2], [3, 4.25, -5], [np.nan, 0, 0], [6, 7, 8]])


def write_colmap_points(root, suffix):
    write_colmap(root, KnownScene(), suffix)
    points = {
        i: colmap.Point3D(i, xyz, np.uint8([1, 2, 3]), 0.5, np.arange(i), np.arange(i)) for i, xyz in enumerate(POINTS)
    }
    write = colmap.write_points3D_text if suffix == ".txt" else colmap.write_points3D_binary
    write(points, path := root / f"sparse/0/points3D{suffix}")
    return path


def write_ply(root, encoding):
    turn = [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0]]
    write_transforms(root, KnownScene(), ply_file_path=r"D:\scans\sparse_pc.ply", applied_transform=turn)
    trimesh.PointCloud(POINTS).export(path := root / "sparse_pc.ply", encoding=encoding)
    return path


every_format = pytest.mark.parametrize(
    ("write", "form"),
    [(write_colmap_points, ".bin"), (write_colmap_points, ".txt"), (write_ply, "binary"), (write_ply, "ascii")],
)


@every_format
def test_the_finite_points_are_read(tmp_path, write, form):
    write(tmp_path, form)
    points = read_capture(tmp_path).points()
    assert points.dtype == np.float64
    np.testing.assert_array_equal(points, POINTS[[0, 1, 3]])


@every_format
def test_damaged_or_absent_points_are_none(tmp_path, write, form):
    path = write(tmp_path, form)
    whole, capture = path.read_bytes(), read_capture(tmp_path)
    for content in (b"", whole[:40], bytes(8), b"\xff" * 200):
        path.write_bytes(content)
        assert capture.points().shape == (0, 3)
    path.unlink()
    assert capture.points().shape == (0, 3)


@pytest.mark.parametrize("write", [write_llff, write_transforms])
def test_a_capture_that_lists_no_points(tmp_path, write):
    write(tmp_path, KnownScene())
    assert read_capture(tmp_path).points is None
