"""Splits, sizes, masks and batches, with our parser and with nerfstudio's."""

from pathlib import Path

import numpy as np
import pytest
import torch
import tyro
import yaml
from nerfstudio.data.dataparsers.blender_dataparser import BlenderDataParserConfig
from nerfstudio.data.dataparsers.nerfstudio_dataparser import NerfstudioDataParserConfig
from PIL import Image

from radnerf_ns.common.captures import images, masking
from radnerf_ns.common.datamanager import CaptureDataManagerConfig
from radnerf_ns.common.dataparser import CaptureParserConfig
from radnerf_ns.common.dataset import automatic_downscale
from radnerf_ns.common.errors import InputError
from tests.support.captures import (
    COUNT,
    HEIGHT,
    WIDTH,
    KnownScene,
    colour,
    edit_json,
    write_blender,
    write_colmap,
    write_transforms,
)

pytestmark = pytest.mark.filterwarnings("ignore:Using a non-tuple sequence")

LEFT_HALF = np.tile(np.arange(WIDTH) < WIDTH // 2, (HEIGHT, 1))


@pytest.fixture
def root(tmp_path):
    write_transforms(tmp_path, KnownScene())
    return tmp_path


def manager(root, test_mode="test", **options):
    return CaptureDataManagerConfig(data=root, **options).setup(test_mode=test_mode)


def indices(dataset):
    return [int(path.stem) for path in dataset.image_filenames]


@pytest.mark.parametrize(
    ("options", "train", "test"),
    [
        ({}, [1, 2, 3, 4, 5, 6, 7, 9, 10, 11], [0, 8]),
        ({"test_every": 2}, [1, 3, 5, 7, 9, 11], [0, 2, 4, 6, 8, 10]),
        ({"test_every": 0}, list(range(COUNT)), []),
        ({"test_views": ("0011.png", "images/0010")}, list(range(10)), [10, 11]),
        ({"train_views": ("0000", "0003.png")}, [0, 3], [8]),
        ({"train_views": ("1", "2"), "test_views": ("5",)}, [1, 2], [5]),
    ],
)
def test_splits_share_one_frame(root, options, train, test):
    data = manager(root, **options)
    assert (indices(data.train_dataset), indices(data.eval_dataset)) == (train, test)
    poses = manager(root, test_every=0).train_dataset.cameras.camera_to_worlds
    assert torch.equal(data.train_dataset.cameras.camera_to_worlds, poses[train])
    assert torch.equal(data.eval_dataset.cameras.camera_to_worlds, poses[test])
    assert data.train_dataparser_outputs.image_filenames == data.train_dataset.image_filenames


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test_every": 1}, "2 or more"),
        ({"test_every": 4, "test_views": ("0001",)}, "only one"),
        ({"test_views": ("0099.png",)}, r"no usable view is called 0099\.png"),
        ({"train_views": ("1", "2"), "test_views": ("2",)}, r"both name 0002\.png"),
        ({"train_views": ("1",)}, "leaves 1 to train on"),
        ({"downscale": 0.5}, "1 or more"),
        ({"test_every": 4, "dataparser": NerfstudioDataParserConfig()}, "do not apply to NerfstudioDataParserConfig"),
    ],
)
def test_options_that_cannot_apply(root, options, message):
    with pytest.raises(InputError, match=message):
        manager(root, **options)


def test_evaluating_without_test_views(root):
    data = manager(root, test_every=0)
    for use in (lambda: data.fixed_indices_eval_dataloader, lambda: data.next_eval(0), lambda: data.next_eval_image(0)):
        with pytest.raises(InputError, match="no test views"):
            use()


def test_evaluation_reads_the_test_images_alone(root, monkeypatch):
    data, read = manager(root), []
    monkeypatch.setattr(masking, "read_rgba", lambda path, size: read.append(path.name) or images.read_rgba(path, size))
    for index, (camera, batch) in zip([0, 8], data.fixed_indices_eval_dataloader, strict=True):
        assert camera.shape == (1,)
        torch.testing.assert_close(batch["image"], (torch.tensor(colour(index)) / 255).expand(HEIGHT, WIDTH, 3))
    assert read == ["0000.png", "0008.png"]


def test_rays_go_with_their_pixels_at_mixed_sizes(root):
    Image.new("RGBA", (24, 16), (*colour(1), 255)).save(root / "images/0001.png")
    data = manager(root, train_views=("1", "2", "3"))
    data.train_pixel_sampler.num_rays_per_batch = 60
    for (rays, batch), dataset, count in [
        (data.next_train(0), data.train_dataset, 60),
        (data.next_eval(0), data.eval_dataset, 1024),
    ]:
        assert rays.shape == (count,)
        views = rays.camera_indices[:, 0]
        torch.testing.assert_close(batch["image"], torch.tensor([colour(i) for i in indices(dataset)])[views] / 255)
        torch.testing.assert_close(rays.origins, dataset.cameras.camera_to_worlds[views, :, 3])


@pytest.mark.parametrize(
    "options",
    [
        {"downscale": 5},
        {"downscale": 2.5, "camera_res_scale_factor": 0.5},
        {"downscale": 2, "dataparser": CaptureParserConfig(downscale_factor=5)},
        {"downscale": 5, "dataparser": NerfstudioDataParserConfig()},
    ],
)
def test_downscale_keeps_the_field_of_view(root, options):
    data = manager(root, **options)
    for dataset in (data.train_dataset, data.eval_dataset):
        camera = dataset.cameras[0]
        assert dataset.read(0)[0].shape == (camera.height, camera.width, 4) == (6, 10, 4)
        assert [camera.fx, camera.fy, camera.cx, camera.cy] == pytest.approx([40 * 10 / 48, 40 * 6 / 32, 5, 3])


@pytest.mark.parametrize(("width", "height", "factor"), [(1920, 1080, 1), (3840, 2160, 2), (4032, 3024, 3)])
def test_automatic_downscale(width, height, factor):
    assert automatic_downscale(width * height) == factor


def test_large_photographs_are_reduced_unless_told(root):
    Image.new("RGB", (2400, 1600)).save(root / "images/0001.png")
    assert manager(root).train_dataset.read(0)[0].shape == (800, 1200, 4)
    assert manager(root, downscale=1).train_dataset.cameras.width[0] == 2400


def test_a_fisheye_has_a_ray_at_its_principal_point(tmp_path):
    write_transforms(tmp_path, KnownScene(), camera_model="OPENCV_FISHEYE", cx=23.5, cy=15.5)
    camera = manager(tmp_path).train_dataset.cameras[0]
    direction = camera.generate_rays(0).directions[15, 23]
    torch.testing.assert_close(direction, -camera.camera_to_worlds[:, 2], atol=1e-4, rtol=0)


@pytest.mark.parametrize("parser", [CaptureParserConfig, NerfstudioDataParserConfig])
def test_masks_by_path(root, parser):
    Image.fromarray(LEFT_HALF).save(root / "mask.png")
    edit_json(root / "transforms.json", lambda top: [frame.update(mask_path="mask.png") for frame in top["frames"]])
    data = manager(root, dataparser=parser(), downscale=2)
    np.testing.assert_array_equal(data.train_dataset.read(3)[1], LEFT_HALF[::2, ::2])
    np.testing.assert_array_equal(data.next_eval_image(0)[1]["mask"], LEFT_HALF[::2, ::2, None])
    assert data.next_train(0)[1]["indices"][:, 2].max() == WIDTH // 4 - 1


def test_views_that_are_masked_out_give_no_rays(tmp_path):
    write_colmap(tmp_path, KnownScene())
    (tmp_path / "masks").mkdir()
    for name in ("0001.png", "0008.png"):
        Image.new("1", (WIDTH, HEIGHT)).save(tmp_path / "masks" / name)
    data = manager(tmp_path, train_views=("0", "1"))
    assert data.next_train(0)[0].camera_indices.unique().tolist() == [0]
    with pytest.raises(InputError, match="all black"):
        data.next_eval(0)


def test_a_colmap_masks_folder_may_cover_some_views(tmp_path):
    write_colmap(tmp_path, KnownScene())
    (tmp_path / "masks").mkdir()
    Image.fromarray(LEFT_HALF).save(tmp_path / "masks/0001.png.png")
    Image.fromarray(~LEFT_HALF).save(tmp_path / "masks/0002.png")
    dataset = manager(tmp_path).train_dataset
    np.testing.assert_array_equal([dataset.read(0)[1], dataset.read(1)[1]], [LEFT_HALF, ~LEFT_HALF])
    assert dataset.read(2)[1] is None
    assert dataset[2]["mask"].all()


@pytest.mark.parametrize(
    ("parser", "expected"),
    [(CaptureParserConfig(), [1, 0.8, 0.8]), (BlenderDataParserConfig(alpha_color="black"), [0.2, 0, 0])],
)
def test_alpha_is_kept_in_pixels_and_composited_in_batches(tmp_path, parser, expected):
    write_blender(tmp_path, KnownScene())
    Image.new("RGBA", (WIDTH, HEIGHT), (255, 0, 0, 51)).save(tmp_path / "images/0000.png")
    dataset = manager(tmp_path, dataparser=parser, find_masks=False).eval_dataset
    assert dataset.read(0)[0][0, 0].tolist() == [255, 0, 0, 51]
    assert dataset[0]["image"][0, 0].tolist() == pytest.approx(expected)


def test_a_stored_config_opens_from_another_directory(root, monkeypatch):
    monkeypatch.chdir(root.parent)
    stored = yaml.dump(manager(Path(root.name), test_views=("3",)).config)
    monkeypatch.chdir(root / "images")
    data = yaml.load(stored, Loader=yaml.Loader).setup(test_mode="inference")
    assert (data.get_datapath(), indices(data.eval_dataset)) == (root, [3])


def test_the_command_line_keeps_our_parser_and_offers_the_others():
    def parse(*args):
        return tyro.cli(tyro.conf.SuppressFixed[CaptureDataManagerConfig], args=args)

    config = parse("--test-views", "a.png", "b c.png", "--downscale", "2")
    assert (type(config.dataparser), config.test_views, config.downscale) == (
        CaptureParserConfig,
        ("a.png", "b c.png"),
        2,
    )
    assert parse("nerfstudio-data", "--eval-interval", "3").dataparser.eval_interval == 3
