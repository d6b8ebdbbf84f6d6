"""Fits a Rad-NeRF model to its capture, and trains it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from nerfstudio.utils.rich_utils import CONSOLE
from torch import Tensor

from radnerf_ns.common import ranks
from radnerf_ns.common.datamanager import CaptureDataManagerConfig
from radnerf_ns.common.dataset import sizes_of
from radnerf_ns.common.devices import free_bytes
from radnerf_ns.common.errors import InputError, check_ranges
from radnerf_ns.common.metrics.depth import TRAINED_ON_DEPTH
from radnerf_ns.common.metrics.evaluation import Pictures, Scores
from radnerf_ns.common.pipeline import SteppingPipeline, SteppingPipelineConfig
from radnerf_ns.common.training.progress import COMPILING
from radnerf_ns.common.training.request import TrainingRequest, given_values, with_resolved
from radnerf_ns.common.waiting import waiting
from radnerf_ns.evaluation.views import CaptureEvaluator
from radnerf_ns.field.config import PriorName
from radnerf_ns.kernels import backend_for, load_backend
from radnerf_ns.learner import Learner
from radnerf_ns.model import RadNerfModel, RadNerfModelConfig
from radnerf_ns.prior.finding import Guidance, find_guidance
from radnerf_ns.scene.survey import Survey, survey_capture
from radnerf_ns.sharp.sources import Sharpener
from radnerf_ns.training.pixels import PixelPool
from radnerf_ns.training.sizing import RANGES, Sizes, choose_sizes, planned_rays, resumed_sizes
from radnerf_ns.viewer.panel import GatePanel


@dataclass
class RadNerfDataManagerConfig(CaptureDataManagerConfig):
    """Which views of a capture train and test, and at what size."""

    train_num_rays_per_batch: int | None = None  # type: ignore[assignment]
    """Rays a step. Follows the device and the budget."""


@dataclass
class RadNerfPipelineConfig(SteppingPipelineConfig):
    """A capture and its Rad-NeRF."""

    _target: type = field(default_factory=lambda: RadNerfPipeline)
    datamanager: RadNerfDataManagerConfig = field(default_factory=RadNerfDataManagerConfig)
    model: RadNerfModelConfig = field(default_factory=RadNerfModelConfig)


class RadNerfPipeline(SteppingPipeline):
    config: RadNerfPipelineConfig
    model: RadNerfModel
    evaluator: CaptureEvaluator

    def __init__(
        self, config: RadNerfPipelineConfig, device: torch.device, test_mode: str, request: TrainingRequest | None
    ) -> None:
        check_ranges(config, RANGES)
        data = config.datamanager.as_resumed(request).setup(device=device, test_mode=test_mode)
        given, train = given_values(Sizes, config.model, config.datamanager), data.train_dataset
        if request is None:
            backend = load_backend(backend_for(config.model.backend, device), device)
            sizes = Sizes(**given)
        else:
            backend = load_backend(config.model.backend, device)
            background = config.model.background or resumed_sizes(request).get("background")
            pixels = PixelPool(sizes_of(train.cameras))
            survey = survey_capture(train, pixels.images(), data.own_points(), background)
            pixels.hide(survey.masks)
            sizes, budget = choose_sizes(
                given,
                request,
                survey,
                pixels=len(pixels),
                enlarge=config.model.enlarge,
                routing=config.model.routing,
                on_gpu=device.type == "cuda",
            )
            data.use_batch_size(sizes.train_num_rays_per_batch)
            wanted = _wanted_prior(config.model.depth_prior, request)
            rays = planned_rays(budget, len(pixels), sizes.train_num_rays_per_batch, on_gpu=device.type == "cuda")
            guidance = find_guidance(wanted, train, survey, rays=rays, device=device)
            config = replace(config, model=replace(config.model, depth_prior=guidance.name))
        config = replace(config, datamanager=data.config, model=with_resolved(config.model, sizes))
        c2w = train.cameras.camera_to_worlds
        model = config.model.setup(
            scene_box=train.scene_box,
            sizes=sizes,
            backend=backend,
            train_c2w=c2w.to(device),
            sharpen=Sharpener(train, device),
        )
        super().__init__(config, data, model, test_mode)
        self.sizes = sizes
        self._train_poses = c2w.cpu()
        self._test_poses = data.eval_dataset.cameras.camera_to_worlds.cpu()
        """Both as the capture gives them."""
        self.evaluator = CaptureEvaluator(model, data)
        self.panel = GatePanel(model, train.cameras)
        if request is None:
            with waiting(COMPILING):
                model.warm_up()
        else:
            self.budget = budget
            self._prepare_learner(survey, pixels, guidance, request.seed)

    def _prepare_learner(self, survey: Survey, pixels: PixelPool, guidance: Guidance, seed: int) -> None:
        model, bounds = self.model, survey.bounds
        model.field.fit(
            survey.cameras.c2w[..., 3],
            centre=torch.from_numpy(bounds.centre),
            radius=bounds.radius,
            near=bounds.near,
            background=survey.background_colour,
        )
        self._guidance = guidance
        self.seconds_trained = float(
            ranks.gathered(torch.tensor([guidance.seconds], device=self.device))[0]
        )  # one clock
        if guidance.prior is not None:
            model.field.start_at(guidance.prior.sure_points(survey.cameras).to(self.device))
        pixels.place(self.device, free_bytes(self.device))
        if pixels.stays_on_host:
            CONSOLE.print("The photographs do not fit on the card, so each step draws its pixels from the host.")
        self.learner = Learner(
            self.config.model.learning,
            model.field,
            pixels,
            survey.cameras.to(self.device),
            appearance_embedding=model.appearance_embedding,
            pose_refinement=model.pose_refinement,
            prior=guidance.prior and guidance.prior.to(self.device),
            rays=self.sizes.train_num_rays_per_batch,
            seed=seed,
        )
        self.optimizers = self.learner.stored_parts()

    def describe_training(self) -> str:
        model, sizes, data = self.config.model, self.sizes, self.datamanager
        own = f" with {sizes.own_levels} levels each" if sizes.own_levels else ""
        return (
            f"Training for {self.budget} on {self.device.type}, with the {self.model.field.backend.name} back end.\n"
            f"  {len(data.train_dataset)} views, and {len(data.eval_dataset)} held out; {sizes.background} background\n"
            f"  {sizes.train_num_rays_per_batch} rays a step, {sizes.num_samples} samples a ray\n"
            f"  K = {sizes.num_decoders} by {model.routing}, {sizes.form}{own}, 2^{sizes.log2_rows} rows a level, "
            f"resolution {sizes.finest_resolution}\n"
            f"  Depth prior: {self._guidance}"
        )

    def warm_up(self) -> None:
        self.learner.warm_up()
        self.model.warm_up()

    def train_step(self, step: int, progress: float) -> dict[str, Tensor]:
        return self.learner.step(step, progress)

    def get_eval_image_metrics_and_images(self, step: int) -> tuple[Scores, Pictures]:
        self._refine_cameras()
        return super().get_eval_image_metrics_and_images(step)

    def get_average_eval_image_metrics(
        self, step: int | None = None, output_path: Path | None = None, get_std: bool = False
    ) -> Scores:
        self._refine_cameras()
        return super().get_average_eval_image_metrics(step, output_path, get_std)

    def eval(self) -> "RadNerfPipeline":
        self._refine_cameras()
        return super().eval()

    def _refine_cameras(self) -> None:
        """Pose refinement moves the capture's cameras, so that the model can render any camera as it is given."""
        if refinement := self.model.pose_refinement:
            given, near = (self._train_poses, self._test_poses), self.model.field.near
            self.datamanager.move_cameras(*(refinement.refined(c2w.to(self.device), near).cpu() for c2w in given))

    def get_extra_state(self) -> dict[str, Any]:
        return super().get_extra_state() | {
            "train_poses": self._train_poses,
            "sizes": asdict(self.sizes),
            "depth_prior": self.config.model.depth_prior,
            TRAINED_ON_DEPTH: self.evaluator.was_taught_depth,
            "reading": self.config.datamanager.reading(),
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        self.evaluator.was_taught_depth |= state.get(TRAINED_ON_DEPTH, False)

    def check_state(self, state: Mapping[str, Any]) -> None:
        if (stored := state["_extra_state"].get("train_poses")) is not None:
            _check_same_capture(stored, self._train_poses, self.datamanager.get_datapath())

    def load_pipeline(self, loaded_state: dict[str, Any], step: int) -> None:
        super().load_pipeline(loaded_state, step)
        self._refine_cameras()


def _wanted_prior(given: PriorName, request: TrainingRequest) -> PriorName:
    """A resumed run keeps its own, unless another is named. One from before there were priors has none."""
    return request.resumed.extra_state.get("depth_prior", "none") if request.resumed and given == "auto" else given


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
