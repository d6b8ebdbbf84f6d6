"""The output `sharp`."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from nerfstudio.cameras.cameras import Cameras, CameraType
from nerfstudio.data.scene_box import OrientedBox
from torchvision.transforms.functional import gaussian_blur

from radnerf_ns.common.captures.masking import Masking
from radnerf_ns.scene.cameras import pixel_centres
from radnerf_ns.scene.projection import Projection
from radnerf_ns.sharp.blend import blended
from radnerf_ns.sharp.sources import Sharpener, _chosen, _densities, _reduced

CPU = torch.device("cpu")


@pytest.mark.parametrize("kind", [CameraType.PERSPECTIVE, CameraType.FISHEYE, CameraType.EQUIRECTANGULAR])
def test_points_fall_on_the_pixels_whose_rays_they_are_on(kind):
    turn = torch.linalg.matrix_exp(torch.tensor([[0, -0.3, 0.8], [0.3, 0, -0.5], [-0.8, 0.5, 0]]))
    c2w, terms = torch.cat([turn, torch.tensor([[1.0], [2], [3]])], 1), torch.tensor([0.05, -0.02, 0, 0, 0.01, -0.01])
    lens = (20.0, 20.0, 20.0, 10.0) if kind == CameraType.EQUIRECTANGULAR else (35.0, 33.0, 21.0, 9.0)
    camera = Cameras(c2w[None], *lens, 40, 20, terms, kind)
    rays, project = camera.generate_rays(0).flatten(), Projection.of(camera, CPU)
    grid = project((rays.origins + 2 * rays.directions).T)[0].T
    assert torch.allclose(grid, 2 * pixel_centres(40, 20, CPU) - 1, atol=1e-3)
    behind = project((rays.origins - 2 * rays.directions).T)[0]
    assert (behind.abs().amax(0) > 1).all() or kind == CameraType.EQUIRECTANGULAR


def test_a_source_has_no_share_left_when_it_gives_way():
    views, shares = _chosen(torch.tensor([9, 8, 7, 6, 5.001, 5, 1]))
    assert views == [0, 1, 2, 3, 4] and shares[-1] < 1e-3 < shares[-2]
    assert _chosen(torch.zeros(3))[0] == []


def blend_of(rgb, photographs, usable=1.0):
    grids = (2 * pixel_centres(48, 48, CPU) - 1).T.view(1, 2, 48, 48).repeat(len(photographs), 1, 1, 1)
    photographs = [torch.cat([each, torch.full_like(each[:1], usable)]) for each in photographs]
    return blended(rgb, photographs, grids, torch.full_like(grids[:, :1], 100))


@pytest.fixture
def truth():
    return 0.3 + 0.2 * torch.rand(3, 48, 48, generator=torch.Generator().manual_seed(0))


def test_detail_comes_from_the_sources_and_exposure_from_the_field(truth):
    rgb = gaussian_blur(truth, [5, 5])
    sharp = blend_of(rgb, [0.6 * truth, truth, 1.5 * truth])
    assert (sharp - truth).std() < 0.3 * (rgb - truth).std() and abs(sharp.mean() - truth.mean()) < 0.01


def test_the_field_stays_where_sources_are_masked_or_at_odds(truth):
    rgb = gaussian_blur(truth, [5, 5])
    assert torch.equal(blend_of(rgb, [truth, truth], usable=0), rgb)
    at_odds = blend_of(rgb, [truth.flip(1), truth.flip(2), truth.mT])
    assert (at_odds - rgb).std() < 0.25 * (truth - rgb).std()  # their plain mean has 0.58


def test_a_source_that_sees_something_else_is_left_out(truth):
    hidden = truth.clone()
    hidden[:, 20:30, 20:30] = 1
    sharp = blend_of(gaussian_blur(truth, [5, 5]), [truth, hidden, truth])
    assert (sharp - truth)[:, 22:28, 22:28].abs().max() < 0.05


def test_it_scores_above_the_field(trained):
    scores = trained.pipeline.get_average_eval_image_metrics()
    assert scores["sharp/psnr"] > scores["psnr"] + 0.2 and scores["sharp/ssim"] > scores["ssim"]


def test_only_training_photographs_are_read_and_only_when_it_is(trained, monkeypatch):
    data, model, files, read = trained.pipeline.datamanager, trained.pipeline.model, [], Masking.read
    monkeypatch.setattr(Masking, "read", lambda self, file, *rest: files.append(file) or read(self, file, *rest))
    assert isinstance(model._sharpen, Sharpener)
    model._sharpen._photograph.cache_clear()
    with ThreadPoolExecutor() as viewer:
        outputs = viewer.submit(model.get_outputs_for_camera, data.eval_dataset.cameras[1:2]).result()
    assert "sharp" in outputs and not files
    assert not torch.equal(pickle.loads(pickle.dumps(outputs))["sharp"], outputs["rgb"])
    assert files and set(files) <= set(data.train_dataset.image_filenames) - set(data.eval_dataset.image_filenames)


def test_what_a_crop_takes_away_stays_away(trained):
    box = OrientedBox(torch.eye(3), torch.zeros(3), torch.full([3], 0.3))
    outputs = trained.pipeline.model.get_outputs_for_camera(trained.pipeline.datamanager.eval_dataset.cameras[:1], box)
    is_empty = outputs["accumulation"][..., 0] == 0
    assert is_empty.any() and torch.equal(outputs["sharp"][is_empty], outputs["rgb"][is_empty])


def test_a_small_picture_gets_no_detail_that_it_cannot_hold():
    stripes, grids = (torch.arange(200) % 2.0).expand(4, 200, 200), (2 * pixel_centres(37, 37, CPU) - 1).T
    density = float(_densities(grids.view(1, 2, 37, 37), torch.tensor([[200, 200]])))
    assert density == pytest.approx(200 / 37, rel=0.01) and _reduced(stripes, density).std() < 0.05
    assert _reduced(stripes, 1.1) is stripes
