"""Fits a Rad-NeRF model to its capture, and trains it."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from nerfstudio.pipelines.base_pipeline import VanillaPipelineConfig
from nerfstudio.utils.rich_utils import CONSOLE
from torch import Tensor

from radnerf_ns import sizing
from radnerf_ns.common.budget import Budget
from radnerf_ns.common.captures.names import image_names
from radnerf_ns.common.datamanager import CaptureDataManagerConfig
from radnerf_ns.common.errors import InputError, check_ranges
from radnerf_ns.common.pipeline import COMPILING, SteppingPipeline
from radnerf_ns.depth_scores import depth_scores
from radnerf_ns.kernels import backend_for
from radnerf_ns.learner import Learner
from radnerf_ns.model import RadNerfModel, RadNerfModelConfig
from radnerf_ns.panel import GatePanel
from radnerf_ns.survey import Survey, survey_capture


@dataclass
class RadNerfDataManagerConfig(CaptureDataManagerConfig):
    """Which views of a capture train and test, and at what size."""

    train_num_rays_per_batch: int | None = None  # type: ignore[assignment]
    """Rays a step. Follows the device and the budget."""


@dataclass
class RadNerfPipelineConfig(VanillaPipelineConfig):
    """A capture and its Rad-NeRF."""

    _target: type = field(default_factory=lambda: RadNerfPipeline)
    datamanager: RadNerfDataManagerConfig = field(default_factory=RadNerfDataManagerConfig)
    model: RadNerfModelConfig = field(default_factory=RadNerfModelConfig)


class RadNerfPipeline(SteppingPipeline):
    config: RadNerfPipelineConfig
    model: RadNerfModel

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        splits = self.datamanager.train_dataset, self.datamanager.eval_dataset
        self._train_poses, self._test_poses = (split.cameras.camera_to_worlds.cpu() for split in splits)
        """As the capture gives them."""
        self.panel = GatePanel(self.model, self.datamanager.train_dataset.cameras)

    def prepare_training(self, asked: Budget | None, seed: int) -> tuple[Budget, dict[str, torch.optim.Optimizer]]:
        model, data = self.config.model, self.config.datamanager
        _check_ranges(self.config)
        survey = survey_capture(self.datamanager.train_dataset)
        budget = self._choose_sizes(survey, asked)
        self.model.build(model.backend, self._train_poses)
        self.model.field.place(survey.bounds, survey.cameras.c2w[..., 3], survey.ground)
        assert data.train_num_rays_per_batch
        pixels, cameras = survey.pixels.to(self.device), survey.cameras.to(self.device)
        self.learner = Learner(
            model.learning,
            self.model.field,
            self.model.drift,
            pixels,
            cameras,
            rays=data.train_num_rays_per_batch,
            seed=seed,
        )
        CONSOLE.print(
            f"Training for {budget} on {self.device.type}, with the {self.model.field.backend.name} back end.\n"
            f"  {len(self.datamanager.train_dataset)} views, and {len(self.datamanager.eval_dataset)} held out; "
            f"{model.background} background\n"
            f"  {data.train_num_rays_per_batch} rays a step, {model.num_samples} samples a ray\n"
            f"  K = {model.num_decoders} by {model.routing}, 2^{model.log2_rows} rows a level, "
            f"resolution {model.finest_resolution}"
        )
        return budget, self.learner.optimizers

    def _choose_sizes(self, survey: Survey, asked: Budget | None) -> Budget:
        """Fills in what the config leaves open, so that config.yml records it."""
        model, data, on_gpu = self.config.model, self.config.datamanager, self.device.type == "cuda"
        rays = sizing.planned_rays(asked, len(survey.pixels), data.train_num_rays_per_batch, on_gpu=on_gpu)
        rays *= model.enlarge if asked is None else 1
        batch, samples = sizing.batch_rays(rays, on_gpu=on_gpu), sizing.samples_per_ray(rays, on_gpu=on_gpu)
        side = sizing.sampler_resolution(rays)
        if "sizes" in self.resumed and self.resumed["budget"] == asked:  # a step count alone does not give them back
            batch, samples, side = self.resumed["sizes"]
        data.train_num_rays_per_batch = data.train_num_rays_per_batch or batch
        self.datamanager.train_pixel_sampler.set_num_rays_per_batch(data.train_num_rays_per_batch)
        model.num_samples, model.sampler_resolution = model.num_samples or samples, model.sampler_resolution or side
        model.log2_rows = model.log2_rows or sizing.log2_rows(len(survey.pixels)) + int(math.log2(model.enlarge))
        model.finest_resolution = model.finest_resolution or sizing.finest_resolution(survey.bounds, survey.pixel_angle)
        if model.appearance is None:
            model.appearance = self.resumed.get("appearance", not self.resumed)
        model.background = model.background or survey.background
        return asked or Budget(100 * math.ceil(rays / data.train_num_rays_per_batch / 100), None)

    def warm_up(self) -> None:
        with CONSOLE.status(COMPILING):
            self.learner.warm_up()
            self.model.warm_up()

    def train_step(self, step: int, progress: float) -> dict[str, Tensor]:
        return self.learner.step(step, progress)

    def get_average_eval_image_metrics(
        self, step: int | None = None, output_path: Path | None = None, get_std: bool = False
    ) -> dict[str, float]:
        """Depth is scored too, where the capture has it. `ns-eval` gives no step, and also gets each image's scores."""
        self._refine_cameras()
        data, model, scored = self.datamanager, self.model, {}

        def keep(view: int, scores: dict[str, float], depth: Tensor) -> None:
            scored[view] = scores | depth_scores(data.eval_dataset, view, depth, model.field.backend)

        model.fused_only, model.on_scored = True, keep
        try:
            means = super().get_average_eval_image_metrics(step, output_path, get_std)
        finally:
            model.fused_only, model.on_scored = False, None
        for key in "abs_rel", "rmse":
            if values := [row[key] for row in scored.values() if key in row]:
                means[key] = sum(values) / len(values)
        names = image_names([*data.eval_dataset.image_filenames, *data.train_dataset.image_filenames])
        each = {f"images/{names[view]}/{key}": value for view, row in scored.items() for key, value in row.items()}
        return means | (each if step is None else {})

    def eval(self) -> "RadNerfPipeline":
        self._refine_cameras()
        return super().eval()

    def _refine_cameras(self) -> None:
        """The camera optimiser moves the capture's cameras, so that the model can render any camera as it is given."""
        model = self.model
        if hasattr(model, "drift") and model.drift.poses is not None:
            given = self._train_poses, self._test_poses
            self.datamanager.move_cameras(
                *(model.drift.refined(x.to(self.device), model.field.near).cpu() for x in given)
            )

    def get_extra_state(self) -> dict[str, Any]:
        model, batch = self.config.model, self.config.datamanager.train_num_rays_per_batch
        return super().get_extra_state() | {
            "train_poses": self._train_poses,
            "appearance": bool(model.appearance),
            "sizes": (batch, model.num_samples, model.sampler_resolution),
        }

    def load_pipeline(self, loaded_state: dict[str, Any], step: int) -> None:
        if (stored := loaded_state.get("_extra_state", {}).get("train_poses")) is not None:
            _check_same_capture(stored, self._train_poses, self.datamanager.get_datapath())
        if not hasattr(self.model, "field"):
            self.model.build(backend_for(self.config.model.backend, self.device), self._train_poses)
            with CONSOLE.status(COMPILING):
                self.model.warm_up()
        super().load_pipeline(loaded_state, step)
        self._refine_cameras()


def _check_same_capture(stored: Tensor, poses: Tensor, path: Path) -> None:
    """Other views would move the scene's frame, and might put trained views among the test views."""
    if len(stored) != len(poses):
        difference = f"{len(stored)} training views, and {path} now gives {len(poses)}"
    elif moved := int(((stored - poses).abs().amax((1, 2)) > 1e-4).sum()):
        difference = f"other poses for {moved} of the {len(poses)} training views in {path}"
    else:
        return
    raise InputError(
        f"This checkpoint is of another capture or split: it had {difference}. "
        "Give the capture and the split options that it was trained with, or train anew."
    )


def _check_ranges(config: RadNerfPipelineConfig) -> None:
    model, learning = config.model, config.model.learning
    ranges = {
        "model.num-decoders": (model.num_decoders, 1, 16),
        "model.num-samples": (model.num_samples, 2, 256),
        "model.sampler-resolution": (model.sampler_resolution, 16, 512),
        "model.log2-rows": (model.log2_rows, 10, 24),
        "model.finest-resolution": (model.finest_resolution, 128, 65536),
        "model.gate.temperature": (model.gate.temperature, 1e-3, 1e3),
        "model.learning.decay-share": (learning.decay_share, 1e-3, 1),
        "datamanager.train-num-rays-per-batch": (config.datamanager.train_num_rays_per_batch, 16, 2**20),
    }
    check_ranges(ranges)
