import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from radnerf_ns.common.captures.triangulation import triangulate

WALL = 5.0
TEXTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (120, 120, 3), np.uint8), (1200, 1200))


def fisheye(width):
    """An equidistant lens that looks along +z, the same for every view."""

    def directions(view, xy):
        offset = (xy - [width / 2, width * 3 / 8]) / width
        angle = np.linalg.norm(offset, axis=-1, keepdims=True)
        return np.concatenate([offset * np.sinc(angle / np.pi), np.cos(angle)], -1)

    return directions


def photograph_wall(views=5, width=240):
    origins = np.random.default_rng(1).uniform(-0.6, 0.6, (views, 3))
    rays = fisheye(width)(0, np.stack(np.meshgrid(np.arange(width), np.arange(width * 3 // 4)), -1) + 0.5)
    hits = [origin[:2] + (WALL - origin[2]) * rays[..., :2] / rays[..., 2:] for origin in origins]
    images = [cv2.remap(TEXTURE, (600 + 100 * hit).astype(np.float32), None, cv2.INTER_LINEAR) for hit in hits]
    return images, origins, fisheye(width)


@pytest.mark.parametrize(("views", "width"), [(2, 240), (5, 240), (3, 1500)])
def test_points_lie_on_the_wall_at_their_distance_from_a_camera(views, width):
    images, origins, directions = photograph_wall(views, width)
    points, distances = triangulate(images, origins, directions)
    assert len(points) > 100
    assert np.median(points[:, 2]) == pytest.approx(WALL, rel=0.02)
    assert np.percentile(points[:, 2], [2, 98]) == pytest.approx(WALL, rel=0.15)
    to_cameras = np.linalg.norm(points[:, None] - origins, axis=-1)
    assert np.isclose(to_cameras, distances[:, None]).any(1).all()


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_points_follow_a_moved_turned_and_scaled_capture(scale):
    images, origins, directions = photograph_wall()
    turn = Rotation.from_rotvec([0.3, -2.0, 1.0]).apply
    points, distances = triangulate(images, origins, directions)
    moved = triangulate(images, scale * (turn(origins) + 70), lambda view, xy: turn(directions(view, xy)))
    np.testing.assert_allclose(moved[0], scale * (turn(points) + 70), rtol=1e-6)
    np.testing.assert_allclose(moved[1], scale * distances, rtol=1e-6)


def test_transparent_pixels_give_no_points():
    images, origins, directions = photograph_wall()
    alpha = np.zeros_like(images[0][..., 0])
    alpha[:, 180:] = 255
    points, _ = triangulate([np.dstack([image, alpha]) for image in images], origins, directions)
    assert len(points) > 20
    assert points[:, 0].min() > 0.5


def test_a_long_capture_reads_a_bounded_number_of_views():
    images, origins, directions = photograph_wall()
    asked = set()
    triangulate(images * 2000, np.tile(origins, (2000, 1)), lambda view, xy: asked.add(view) or directions(view, xy))
    assert len(asked) < 500
    assert max(asked) > 9000


@pytest.mark.parametrize("flaw", ["blank", "tiny", "one view", "tripod", "no parallax", "behind the cameras"])
def test_nothing_is_found_in_a_capture_without_usable_matches(flaw):
    images, origins, directions = photograph_wall()
    images, origins = {
        "blank": ([np.zeros_like(image) for image in images], origins),
        "tiny": ([image[:4, :4] for image in images], origins),
        "one view": (images[:1], origins[:1]),
        "tripod": (images, np.ones_like(origins)),
        "no parallax": (images[:1] * len(images), origins),
        "behind the cameras": (images, -origins),
    }[flaw]
    points, distances = triangulate(images, origins, directions)
    assert (points.shape, distances.shape) == ((0, 3), (0,))
