"""Rays from a camera table against nerfstudio's own, and pixels against their photographs."""

import numpy as np
import pytest
import torch
from nerfstudio.cameras.cameras import Cameras, CameraType

from radnerf_ns.kernels import reference
from radnerf_ns.scene.cameras import CameraTable
from radnerf_ns.training.pixels import PixelPool

LENSES = {
    "pinhole": (CameraType.PERSPECTIVE, 1500.0, None),
    "distorted": (CameraType.PERSPECTIVE, 1500.0, [-0.15, 0.05, 0, 0, 0.002, -0.001]),
    "fisheye": (CameraType.FISHEYE, 650.0, [0.03, -0.005, 0, 0, 0, 0]),
    "panorama": (CameraType.EQUIRECTANGULAR, 1000.0, None),
}


@pytest.mark.parametrize("lens", LENSES)
def test_rays_are_within_a_tenth_of_a_pixel_of_nerfstudios(lens):
    torch.manual_seed(0)
    kind, focal, distortion = LENSES[lens]
    c2w = torch.cat([torch.linalg.qr(torch.randn(3, 3, 3)).Q, torch.randn(3, 3, 1)], -1)
    fx = focal * torch.tensor([1.0, 1.1, 1.0])
    cameras = Cameras(c2w, fx, focal, 1000.0, 500.0, 2000, 1000, distortion and torch.tensor(distortion), kind)
    views, xy = torch.randint(3, [5000]), torch.rand(5000, 2)
    expected = cameras.generate_rays(views[:, None], coords=xy.flip(1) * torch.tensor([1000, 2000]))
    table = CameraTable(cameras)
    rays = table.cast(reference.BACKEND, views, xy)
    origins, directions = rays.origins, rays.directions
    assert len(table.lattices) == 2 and torch.equal(origins, expected.origins)
    assert ((directions - expected.directions).norm(dim=-1) / expected.pixel_area[:, 0].sqrt()).quantile(0.99) < 0.1


def test_the_pool_serves_each_unmasked_pixel_with_its_place():
    pool = PixelPool(torch.tensor([[3, 2], [2, 4]]))
    for view, image in enumerate(pool.images()):
        image[..., 1], image[..., 0] = np.indices(image.shape[:2])
        image[..., 2] = view
    pool.hide([None, np.arange(8).reshape(4, 2) % 3 == 0])
    views, xy, rgba = pool(torch.arange(len(pool)))
    found = (rgba[:, :3] * 255).round()
    assert torch.allclose(found, torch.cat([xy * pool.sizes[views] - 0.5, views[:, None]], -1), atol=1e-6)
    assert found[views == 1, :2].tolist() == [[0, 0], [1, 1], [0, 3]] and len(found) == 9
