"""Many scenes behind nerfstudio's one. Stock commands see the active scene; training and scoring see the corpus."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import torch
from tyro.conf import Suppress

from gnt_pretrain_ns.corpus.batches import AugmentationConfig, BatchMaker, Prefetcher
from gnt_pretrain_ns.corpus.corpus import Corpus, Entry, SceneOptions
from gnt_pretrain_ns.corpus.curriculum import CurriculumConfig
from gnt_pretrain_ns.corpus.decoded import DecodedImages
from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.geometry.conventions import Conventions
from gnt_pretrain_ns.tasks import TASKS, Task
from gnt_pretrain_ns.training.sizing import Sizes
from radnerf_ns.common import ranks
from radnerf_ns.common.captures.masking import Masking
from radnerf_ns.common.cpu.threads import thread_count
from radnerf_ns.common.datamanager import CaptureDataManager, CaptureDataManagerConfig
from radnerf_ns.common.dataparser import CaptureParserConfig
from radnerf_ns.common.dataset import CaptureDataset, automatic_downscale
from radnerf_ns.common.errors import InputError

_DECODED_BYTES = {"cpu": 2**28, "cuda": 2**32}
"""Of the host's memory. A card takes batches faster than their images can be decoded."""


@dataclass
class CorpusDataManagerConfig(SceneOptions, CaptureDataManagerConfig):
    """Which scenes train and test, and how a batch is drawn from them."""

    _target: type = field(default_factory=lambda: CorpusDataManager)
    dataparser: Suppress[CaptureParserConfig] = field(default_factory=CaptureParserConfig)
    downscale: float | None = None
    """Divide width and height by this. By default, enough for 2.5 megapixels an image."""
    train_num_rays_per_batch: int | None = None  # type: ignore[assignment]
    """Rays in a batch, all of one target view. Follows the network and the device."""
    scene: str | None = None
    """The scene that ns-viewer, ns-render and ns-export show. By default the first that is scored."""
    validation_views: int = 8
    """Validation during training scores at most this many views. ns-eval scores all."""
    curriculum: CurriculumConfig = field(default_factory=CurriculumConfig)
    task: Suppress[str] = "rgb"
    """Only scenes that have this task's truth train."""
    lends_labels: Suppress[bool] = False
    augmentation: AugmentationConfig = field(default_factory=AugmentationConfig)
    has_told_notes: ClassVar[bool] = True


class CorpusDataManager(CaptureDataManager):
    """Its `config` is that of the active scene, and `options` that of the run."""

    def __init__(self, config: CorpusDataManagerConfig, *args: Any, **kwargs: Any) -> None:
        if config.data is None:
            raise InputError("Give a capture, or a folder of captures, with --data.")
        # Absolute, so that the run opens from any working directory.
        self.root = config.data.expanduser().resolve()
        config = replace(config, data=self.root, eval_data=config.eval_data and config.eval_data.expanduser().resolve())
        task = TASKS.get(config.task)
        self.corpus = Corpus(self.root, config, config.reading_options(), task.training_views if task else None)
        self.options = replace(config, held_out_below=self.corpus.held_out_below)
        self.active = self.corpus.named(config.scene, "scene") if config.scene else self.corpus.scored[0]
        super().__init__(self._config_of(self.active), *args, **kwargs)

    def training_views(self, entry: Entry) -> CaptureDataset:
        """Any scene's, as `train_dataset` has the active one's."""
        return CaptureDataManager(self._config_of(entry), test_mode="inference").train_dataset

    def _masking(self, train: CaptureDataset) -> Masking:
        return self.corpus.scene(self.active).masking

    def _config_of(self, entry: Entry) -> CorpusDataManagerConfig:
        """As the corpus has read it."""
        scene = self.corpus.scene(entry)
        downscale = self._downscale_of(scene)
        return replace(self.options, data=entry.path, downscale=downscale, correction=scene.correction)

    def scene(self, entry: Entry) -> Scene:
        """With its images at the size that they are rendered and scored at."""
        return self._sized(self.corpus.scene(entry), is_trained_on=entry in self.corpus.train)

    def batches(
        self, sizes: Sizes, conventions: Conventions, task: Task | None, seed: int, *, reads_depth: bool
    ) -> Prefetcher:
        """Training batches by number and stage."""
        maker = BatchMaker(
            corpus=self.corpus,
            prepare=lambda scene: self._sized(scene, is_trained_on=True).within(sizes.network.encoder_pixels),
            decoded=DecodedImages(
                _DECODED_BYTES.get(torch.device(self.device).type, _DECODED_BYTES["cpu"]), is_shared=True
            ),
            rays=sizes.train_num_rays_per_batch,
            target_crop=sizes.target_crop,
            source_crop=sizes.source_crop,
            flips=self.options.augmentation.flips,
            jitter=sizes.jitter,
            conventions=conventions,
            seed=seed,
            task=task,
            reads_depth=reads_depth,
        )
        return Prefetcher(maker, threads=min(max(thread_count() // 2, 1), 4), stride=ranks.count())

    def get_datapath(self) -> Path:
        return self.active.path

    def _sized(self, scene: Scene, *, is_trained_on: bool) -> Scene:
        scene = replace(scene, lends=is_trained_on and self.options.lends_labels)
        return scene.reduced(self._downscale_of(scene) / self.options.camera_res_scale_factor)

    def _downscale_of(self, scene: Scene) -> float:
        if self.options.downscale is None:
            return automatic_downscale(int(scene.cameras.sizes.prod(-1).max()))
        return self.options.downscale
