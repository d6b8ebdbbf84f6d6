"""The data manager for one capture. It starts no workers, and reads an image only when that image is asked for."""

import math
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from nerfstudio.configs.dataparser_configs import AnnotatedDataParserUnion
from nerfstudio.data.datamanagers.base_datamanager import (
    VanillaDataManager,
    VanillaDataManagerConfig,
    variable_res_collate,
)
from nerfstudio.data.pixel_samplers import PixelSampler
from nerfstudio.data.utils.dataloaders import FixedIndicesEvalDataloader, RandIndicesEvalDataloader
from nerfstudio.model_components.ray_generators import RayGenerator
from nerfstudio.utils.rich_utils import CONSOLE
from torch import Tensor
from tyro.conf import Suppress

from radnerf_ns.common.captures.checking.corrected import ReadingOptions, check_training_views
from radnerf_ns.common.captures.masking import Masking, find_masking
from radnerf_ns.common.captures.split import SplitOptions
from radnerf_ns.common.cpu.threads import thread_count
from radnerf_ns.common.dataparser import CaptureParser, CaptureParserConfig
from radnerf_ns.common.dataset import CaptureDataset, automatic_downscale
from radnerf_ns.common.errors import InputError, note
from radnerf_ns.common.training.request import TrainingRequest
from radnerf_ns.common.waiting import waiting

_IMAGES_PER_BATCH = 8


@dataclass
class CaptureDataManagerConfig(VanillaDataManagerConfig):
    """Which views of a capture train and test, and at what size."""

    _target: type = field(default_factory=lambda: CaptureDataManager)
    dataparser: AnnotatedDataParserUnion = field(default_factory=CaptureParserConfig)
    """Reads the capture. The default recognises its layout."""
    test_every: int | None = None
    """Test on every Nth view in name order; 0 trains on all. By default the data set's own split, else every 8th."""
    train_views: tuple[str, ...] = ()
    """Train on these images only, by file name."""
    test_views: tuple[str, ...] = ()
    """Test on these images, by file name."""
    downscale: float | None = None
    """Divide width and height by this. By default, enough for 2.5 megapixels an image and 1,000 in all."""
    check_cameras: bool = True
    """Check the cameras against features matched between the photographs, and correct, leave out or refuse them."""
    find_masks: bool = True
    """Use unlisted masks, leave out a letterbox and holes in alpha, and tell masks of a subject from others."""
    correction: Suppress[dict[str, Any] | None] = None
    """What that check decided, once it has."""

    def split_options(self) -> SplitOptions:
        return SplitOptions(self.test_every, tuple(self.train_views), tuple(self.test_views))

    has_told_notes: ClassVar[bool] = False
    """Whether something else has printed the notes on the capture."""

    def reading_options(self) -> ReadingOptions:
        correction = {} if self.correction is None and not self.check_cameras else self.correction
        return ReadingOptions(self.split_options(), correction, self.find_masks)

    def reading(self) -> dict[str, Any]:
        """What a checkpoint keeps, so that a resumed run reads its captures as it did at first."""
        return {"check_cameras": self.check_cameras, "find_masks": self.find_masks, "correction": self.correction}

    def as_resumed(self, request: TrainingRequest | None) -> Any:
        """A copy with the `reading` of the run that is resumed, but for what the user has now turned off."""
        if request is None or request.resumed is None:
            return self
        stored = request.resumed.extra_state["reading"]
        return replace(
            self,
            check_cameras=self.check_cameras and stored["check_cameras"],
            find_masks=self.find_masks and stored["find_masks"],
            correction=stored["correction"] if self.check_cameras or not stored["check_cameras"] else None,
        )


class CaptureDataManager(VanillaDataManager):
    """Serves `CaptureDataset`s from our parser or from any of nerfstudio's."""

    config: CaptureDataManagerConfig
    train_dataset: CaptureDataset
    eval_dataset: CaptureDataset
    train_pixel_sampler: PixelSampler

    def __init__(self, config: CaptureDataManagerConfig, *args: Any, **kwargs: Any) -> None:
        # Absolute, so that the run opens from any working directory.
        data = Path(config.data or config.dataparser.data).expanduser().resolve()
        # Copies, since nerfstudio writes into them.
        config = replace(
            config, data=data, dataparser=replace(config.dataparser), pixel_sampler=replace(config.pixel_sampler)
        )
        self.split = config.split_options()
        if self.split != SplitOptions() and not isinstance(config.dataparser, CaptureParserConfig):
            raise InputError(
                f"test-every, train-views and test-views do not apply to {type(config.dataparser).__name__}, which "
                "makes its own split. Use that parser's options, or name no parser."
            )
        thread_count()  # which holds torch to it, on any device
        parser = config.dataparser
        if isinstance(parser, CaptureParserConfig):
            target: Any = partial(CaptureParser, options=config.reading_options(), is_quiet=config.has_told_notes)
            parser = replace(parser, _target=target)
        super().__init__(replace(config, dataparser=parser), *args, **kwargs)
        config.dataparser.data = data
        if isinstance(self.dataparser, CaptureParser):
            config.correction = self.dataparser.checked.correction
        self.config = config

    def create_train_dataset(self) -> CaptureDataset:
        """The training views."""
        check_training_views(len(self.train_dataparser_outputs.image_filenames), self.config.data)
        dataset = CaptureDataset(self.train_dataparser_outputs, self._downscale)
        dataset.masking = self._masking(dataset)
        return dataset

    def _masking(self, train: CaptureDataset) -> Masking:
        with waiting("Looking for masks and frames"):
            masking = find_masking(train.photographs()) if self.config.find_masks else Masking()
        for line in masking.notes:
            note(line)
        return masking

    def create_eval_dataset(self) -> CaptureDataset:
        """The test views, perhaps none."""
        outputs = self.dataparser.get_dataparser_outputs(self.test_split)
        return CaptureDataset(outputs, self._downscale, self.train_dataset.masking)

    def setup_train(self) -> None:
        """Prepares `next_train`."""
        self.train_pixel_sampler = _PixelSampler(
            self.config.pixel_sampler, num_rays_per_batch=self.config.train_num_rays_per_batch
        )
        self.train_ray_generator = RayGenerator(self.train_dataset.cameras.to(self.device))
        self.iter_train_image_dataloader = _image_batches(self.train_dataset)

    def setup_eval(self) -> None:
        """Prepares `next_eval`."""
        self.eval_pixel_sampler = _PixelSampler(
            self.config.pixel_sampler, num_rays_per_batch=self.config.eval_num_rays_per_batch
        )
        self.eval_ray_generator = RayGenerator(self.eval_dataset.cameras.to(self.device))

    @cached_property
    def iter_eval_image_dataloader(self) -> Iterator[dict[str, Any]]:
        """What `next_eval` draws pixels from."""
        return _image_batches(self._test_views())

    @cached_property
    def fixed_indices_eval_dataloader(self) -> FixedIndicesEvalDataloader:
        """Each test view in turn, but for those that are wholly masked and so have no score."""
        views = self._test_views()
        return _ListedViews(views, image_indices=tuple(views.unmasked_views()), device=self.device)  # type: ignore[arg-type]

    @cached_property
    def eval_dataloader(self) -> RandIndicesEvalDataloader:
        """Test views at random."""
        return RandIndicesEvalDataloader(self._test_views(), device=self.device)

    def own_points(self) -> np.ndarray:
        """The capture's sparse points [N, 3] in the cameras' frame, as far as its parser has loaded them."""
        if isinstance(self.dataparser, CaptureParser):
            return self.dataparser.points()
        return self.train_dataparser_outputs.metadata.get("points3D_xyz", torch.empty(0, 3)).double().numpy()

    def use_batch_size(self, rays: int) -> None:
        """For a batch size that could only be chosen once the capture was known."""
        self.config = replace(self.config, train_num_rays_per_batch=rays)
        self.train_pixel_sampler.set_num_rays_per_batch(rays)

    def move_cameras(self, train_c2w: Tensor, eval_c2w: Tensor) -> None:
        """Gives both splits new poses, for every command that reads them from here."""
        self.train_dataset.move_cameras(train_c2w)
        self.eval_dataset.move_cameras(eval_c2w)
        for loader in "fixed_indices_eval_dataloader", "eval_dataloader":
            vars(self).pop(loader, None)
        self.setup_train()
        self.setup_eval()

    def _test_views(self) -> CaptureDataset:
        if not len(self.eval_dataset):
            raise InputError(
                f"{self.config.data}: this run has no test views, since it trains on all that it can use. "
                "To hold some out, train with --pipeline.datamanager.test-every 8."
            )
        return self.eval_dataset

    @cached_property
    def _downscale(self) -> float:
        downscale = self.config.downscale
        if isinstance(self.dataparser, CaptureParser) and self.dataparser.config.downscale_factor is not None:
            downscale = self.dataparser.config.downscale_factor
        if downscale is None:
            cameras = self.train_dataparser_outputs.cameras
            pixels = cameras.width * cameras.height
            downscale = automatic_downscale(int(pixels.max()), int(pixels.sum()))
            if downscale > 1:
                CONSOLE.print(f"Reducing the images by {downscale}; --pipeline.datamanager.downscale 1 keeps them.")
        if not 1 <= downscale < math.inf:
            raise InputError(f"downscale is {downscale:g}, but it divides the size. Give 1 or more: 2 halves it.")
        return downscale / self.config.camera_res_scale_factor


class _ListedViews(FixedIndicesEvalDataloader):
    def __len__(self) -> int:
        return len(self.image_indices)


class _PixelSampler(PixelSampler):
    def rejection_sample_mask(self, mask: Tensor, num_samples: int, *args: Any, **kwargs: Any) -> Tensor:
        """[num_samples, 3] indices into a mask [images, height, width, 1]. The stock method fails on one image."""
        usable = mask[..., 0].nonzero()
        return usable[torch.randint(len(usable), (num_samples,))]


def _image_batches(dataset: CaptureDataset) -> Iterator[dict[str, Any]]:
    """A few images at random, without end, as nerfstudio's pixel samplers take them."""
    views = dataset.unmasked_views()
    while True:
        with ThreadPoolExecutor(thread_count()) as pool:
            chosen = list(pool.map(dataset.get_data, random.sample(views, min(len(views), _IMAGES_PER_BATCH))))
        chosen = [data for data in chosen if "mask" not in data or data["mask"].any()]
        if any("mask" in data for data in chosen):  # then each needs one
            chosen = [{"mask": torch.ones_like(data["image"][..., :1], dtype=torch.bool), **data} for data in chosen]
        if chosen:
            yield variable_res_collate(chosen)
