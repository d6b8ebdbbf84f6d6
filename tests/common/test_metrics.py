import math
import os
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import save_file
from skimage.metrics import structural_similarity
from torchmetrics.functional.image import lpips as reference_lpips
from torchvision.models.vgg import cfgs, make_layers

from radnerf_ns.common.metrics import images, lpips


def image_pair(height=45, width=67):
    generator = torch.Generator().manual_seed(0)
    coarse = torch.rand(1, 3, 6, 8, generator=generator)
    target = torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear")[0].permute(1, 2, 0)
    return (target + 0.05 * torch.randn(target.shape, generator=generator)).clamp(0, 1), target


@pytest.fixture(scope="module")
def random_vgg(tmp_path_factory):
    """A file with VGG-16's convolutions, at random, so that these tests need no download."""
    torch.manual_seed(0)
    features = make_layers(cfgs["D"])
    for layer in features:
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    path = tmp_path_factory.mktemp("vgg") / "model.safetensors"
    save_file(features.state_dict(prefix="features."), path)
    return features, str(path)


@pytest.fixture(autouse=True)
def cached_random_vgg(random_vgg, monkeypatch):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *file: random_vgg[1])
    monkeypatch.setattr(lpips, "has_fast_bfloat16", lambda device: False)
    lpips.load_lpips.cache_clear()
    yield
    lpips.load_lpips.cache_clear()


def test_psnr_of_a_known_error():
    _, target = image_pair()
    assert images.image_scores(target + 0.01, target)["psnr"] == pytest.approx(40, abs=1e-3)


def test_equal_images_score_perfectly():
    _, target = image_pair()
    assert images.image_scores(target, target) == pytest.approx({"psnr": 100, "ssim": 1, "lpips": 0}, abs=1e-5)


def test_ssim_matches_scikit_image():
    prediction, target = image_pair()
    options = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 1, "channel_axis": -1}
    expected = structural_similarity(prediction.double().numpy(), target.double().numpy(), **options)
    assert images.image_scores(prediction, target)["ssim"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("size", [(16, 16), (273, 35)])
@pytest.mark.parametrize("strip_elements", [1, lpips.STRIP_ELEMENTS])
def test_lpips_matches_torchmetrics_however_it_is_cut_into_strips(random_vgg, monkeypatch, size, strip_elements):
    monkeypatch.setattr(lpips, "STRIP_ELEMENTS", strip_elements)
    monkeypatch.setattr(reference_lpips, "_get_tv_model_features", lambda *args, **kwargs: random_vgg[0])
    pair = image_pair(*size)
    batches = [image.permute(2, 0, 1)[None] for image in pair]
    expected = reference_lpips.learned_perceptual_image_patch_similarity(*batches, net_type="vgg", normalize=True)
    assert images.image_scores(*pair)["lpips"] == pytest.approx(float(expected), rel=1e-4)


def test_lpips_in_bfloat16_is_within_half_a_percent(monkeypatch):
    pair = image_pair(32, 32)
    exact = images.image_scores(*pair)["lpips"]
    monkeypatch.setattr(lpips, "has_fast_bfloat16", lambda device: True)
    lpips.load_lpips.cache_clear()
    assert 0 < abs(images.image_scores(*pair)["lpips"] - exact) < 0.005 * exact


def test_masked_out_pixels_do_not_count():
    prediction, target = image_pair(64, 160)
    mask = (torch.arange(160) < 64).expand(64, -1)
    scores = images.image_scores(prediction, target, mask)
    spoiled = prediction.where(mask[..., None], torch.nan), target.where(mask[..., None], 1)
    assert images.image_scores(*spoiled, mask) == scores
    # Nor do they dilute the average.
    assert scores == pytest.approx(images.image_scores(prediction[:, :64], target[:, :64]), rel=0.15)


def test_scores_with_nothing_to_average_are_nan():
    assert all(map(math.isnan, images.image_scores(*image_pair(), torch.zeros(45, 67, dtype=torch.bool)).values()))
    tiny = images.image_scores(*image_pair(8, 8))
    assert {name for name, score in tiny.items() if math.isnan(score)} == {"ssim", "lpips"}


@pytest.mark.slow
def test_with_no_network_lpips_is_left_out_and_one_line_says_why(tmp_path):
    script = """
import sys, torch
from radnerf_ns.common.metrics.images import image_scores
assert not {"huggingface_hub", "torchmetrics", "torchvision"} & set(sys.modules)
for _ in range(2):
    print(*image_scores(torch.rand(16, 16, 3), torch.rand(16, 16, 3)))
"""
    with socket.socket() as unreachable:  # bound but not listening, so it refuses connections
        unreachable.bind(("127.0.0.1", 0))
        hub = {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{unreachable.getsockname()[1]}"}
        env = {k: v for k, v in os.environ.items() if not k.startswith("HF_") and not k.lower().endswith("_proxy")}
        run = subprocess.run([sys.executable, "-c", script], env=env | hub, capture_output=True, text=True, check=True)
    assert run.stdout.splitlines() == ["psnr ssim"] * 2
    (line,) = run.stderr.splitlines()
    assert line.startswith("LPIPS is left out")
    assert "refused" in line
