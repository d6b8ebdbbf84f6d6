"""Rad-NeRF as nerfstudio's commands see it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

import torch
from nerfstudio.cameras.camera_optimizers import CameraOptimizerConfig
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.data.scene_box import OrientedBox, SceneBox
from nerfstudio.model_components import renderers
from nerfstudio.models.base_model import Model, ModelConfig
from torch import Tensor
from torch.nn import functional
from tyro.conf import Suppress

from radnerf_ns.common.metrics.images import scores_and_pictures, view_scores
from radnerf_ns.field.appearance import AppearanceEmbedding
from radnerf_ns.field.config import FieldConfig, FieldSizes, PriorName
from radnerf_ns.field.field import Field
from radnerf_ns.field.outputs import SHARP, Outputs, Sharpen, render_outputs
from radnerf_ns.field.poses import PoseRefinement
from radnerf_ns.field.rays import Rays, axes_of
from radnerf_ns.kernels import BackendName
from radnerf_ns.kernels.interface import OPACITY, Backend
from radnerf_ns.learner import LearningConfig
from radnerf_ns.scene.cameras import CameraTable, is_central, pixel_centres
from radnerf_ns.training.losses import colour_loss

_CHUNK_SAMPLES = {"cpu": 3 * 2**16, "cuda": 2**22}
"""Samples rendered at once. On a CPU their features should stay in the cache."""
_QUERY_SHARE = 1e-3


@dataclass
class RadNerfModelConfig(FieldConfig, ModelConfig):
    """Rad-NeRF: K decoders on one hash grid, weighed for each ray by a gate."""

    _target: type = field(default_factory=lambda: RadNerfModel)
    backend: BackendName = "auto"
    """The kernels. auto is numba on a CPU and triton on CUDA. A run trained with one opens with any."""
    depth_prior: PriorName = "auto"
    """Where depth starts from. auto is the capture's depth maps (sensor), else, where views are few, the packaged GNT
    (stereo). none learns from the photographs alone. A resumed run keeps its own."""
    learning: LearningConfig = field(default_factory=LearningConfig)
    camera_optimizer: CameraOptimizerConfig = field(default_factory=CameraOptimizerConfig)
    """nerfstudio's. With mode SO3xR3 or SE3 it refines the training poses."""
    enlarge: Literal[1, 2, 4, 8] = 1
    """Multiplies the table's size and the run's length, where those are chosen for you."""
    eval_num_rays_per_chunk: int | None = None  # type: ignore[assignment]
    """Rays rendered at once. Follows the device."""
    # Stock options that this model has no use for.
    enable_collider: Suppress[bool] = False
    collider_params: Suppress[dict[str, float] | None] = None
    loss_coefficients: Suppress[dict[str, float]] = field(default_factory=dict)


class RadNerfModel(Model):
    config: RadNerfModelConfig

    def __init__(
        self,
        config: RadNerfModelConfig,
        *,
        scene_box: SceneBox,
        sizes: FieldSizes,
        backend: Backend,
        train_c2w: Tensor,
        sharpen: Sharpen,
    ) -> None:
        """`train_c2w` are the training views' poses, on the device that the model is for."""
        super().__init__(config, scene_box, len(train_c2w))
        self.field = Field(config, sizes, backend)
        self.appearance_embedding = AppearanceEmbedding(train_c2w) if sizes.appearance else None
        refines_poses = config.camera_optimizer.mode != "off"
        self.pose_refinement = PoseRefinement(config.camera_optimizer, train_c2w) if refines_poses else None
        self._sharpen = sharpen
        self.to(train_c2w.device)

    def warm_up(self) -> None:
        """Compiles the kernels that render. The viewer interrupts renders, which a compiler may not survive."""
        camera, cube = Cameras(torch.eye(4)[None, :3], 2.0, 2.0, 2.0, 2.0), torch.ones(3)
        cast(Outputs, self.get_outputs_for_camera(camera)).read_field()
        if self.device.type == "cuda":  # Triton compiles a crop's kernel apart
            self.get_outputs_for_camera(camera, OrientedBox(torch.eye(3), cube, cube))

    def get_param_groups(self) -> dict[str, list[torch.nn.Parameter]]:
        return {"field": list(self.parameters())}

    def get_outputs(self, ray_bundle: RayBundle) -> dict[str, Tensor]:  # type: ignore[override]
        """Rays from one origin count as a camera's. Others, as in an export, share the mean appearance."""
        origins, directions = (x.reshape(-1, 3).to(self.device) for x in (ray_bundle.origins, ray_bundle.directions))
        if (origins != origins[0]).any():
            return self._render_bundle(ray_bundle, None, None)
        return self._render_bundle(
            ray_bundle, origins[0].float(), functional.normalize(directions.sum(0), dim=0).float()
        )

    def get_outputs_for_camera_ray_bundle(self, camera_ray_bundle: RayBundle) -> dict[str, Tensor]:
        return self.get_outputs(camera_ray_bundle)

    def get_outputs_for_camera(self, camera: Cameras, obb_box: OrientedBox | None = None) -> dict[str, Tensor]:
        return self.render_camera(camera, obb_box)

    def render_camera(
        self, camera: Cameras, obb_box: OrientedBox | None = None, *, fused_only: bool = False
    ) -> dict[str, Tensor]:
        """`fused_only` gives only the fused rendering's outputs, and skips what the gate keeps out."""
        c2w = camera.camera_to_worlds[..., :3, :].reshape(3, 4).to(self.device, torch.float32)
        if obb_box is not None or not is_central(camera):
            rays = camera.generate_rays(0, keep_shape=True, obb_box=obb_box)
            if rays.nears is not None and rays.fars is not None:  # nothing was learned inside the near plane
                rays.nears, rays.fars = (x.clamp(min=float(self.field.near)) for x in (rays.nears, rays.fars))
            return self._render_bundle(rays, c2w[:, 3], axes_of(c2w), fused_only)
        table = CameraTable(camera).to(self.device)
        height, width = int(camera.height.flatten()[0]), int(camera.width.flatten()[0])
        xy = pixel_centres(width, height, self.device)
        views = torch.zeros(len(xy), dtype=torch.long, device=self.device)

        def cast_rays(chunk: slice) -> Rays:
            return table.cast(self.field.backend, views[chunk], xy[chunk])

        return self._render(cast_rays, c2w[:, 3], axes_of(c2w), (height, width), camera.device, fused_only)

    def _render_bundle(
        self, bundle: RayBundle, position: Tensor | None, axis: Tensor | None, fused_only: bool = False
    ) -> dict[str, Tensor]:
        origins, directions = bundle.origins.reshape(-1, 3), bundle.directions.reshape(-1, 3)
        nears, fars = (x if x is None else x.reshape(-1, 1) for x in (bundle.nears, bundle.fars))

        def slice_rays(chunk: slice) -> Rays:
            start, way = (x[chunk].to(self.device, torch.float32).contiguous() for x in (origins, directions))
            crop = None if nears is None or fars is None else torch.cat([nears[chunk], fars[chunk]], -1).to(start)
            return Rays(start, way, way if axis is None else axis.expand_as(way), crop=crop)

        return self._render(slice_rays, position, axis, bundle.shape, bundle.origins.device, fused_only)

    def _render(
        self,
        bare_rays: Callable[[slice], Rays],
        position: Tensor | None,
        axis: Tensor | None,
        shape: tuple[int, ...],
        device: torch.device | str,
        fused_only: bool,
    ) -> dict[str, Tensor]:
        embedding = self.appearance_embedding
        appearance = None if embedding is None else embedding.at(position, axis, self.field.near)

        def rays_of(chunk: slice) -> Rays:
            rays = bare_rays(chunk)
            return rays if appearance is None else replace(rays, appearance=appearance.expand(len(rays.origins), -1))

        override = renderers.BACKGROUND_COLOR_OVERRIDE  # the viewer's and ns-render's colour behind a crop
        background = self.field.background_colour if override is None else override.to(self.device)
        samples = _CHUNK_SAMPLES.get(self.device.type, _CHUNK_SAMPLES["cpu"])
        size = self.config.eval_num_rays_per_chunk or samples // self.field.sampler.samples
        outputs = render_outputs(
            self.field,
            rays_of,
            shape,
            chunk=size,
            background=background,
            device=device,
            fused_only=fused_only,
            sharpen=self._sharpen if position is not None and len(shape) == 2 else None,
        )
        # The viewer's threads read outputs only after they have let go of the model, and have timed the frame.
        is_main = threading.current_thread() is threading.main_thread()
        return cast(dict[str, Tensor], outputs if is_main else outputs.read_field())

    def query(self, points: Tensor, c2w: Tensor) -> Tensor:
        """Colour and density [N, 4] at `points` [N, 3], on short pieces of rays from the nearest of these cameras."""
        nearest = c2w[torch.cdist(points, c2w[..., 3]).argmin(1)]
        sights = points - nearest[..., 3]
        distances = sights.norm(dim=1, keepdim=True)
        directions = (sights / distances).where(distances > 0, axes_of(nearest))
        half = _QUERY_SHARE * distances.clamp(min=self.field.near)
        embedding = self.appearance_embedding
        appearance = None if embedding is None else embedding.at(None, None, self.field.near).expand(len(points), -1)
        crop = torch.cat([distances - half, distances + half], 1)
        fused = self.field(Rays(nearest[..., 3], directions, axes_of(nearest), appearance, crop), cutoff=0.0).fused
        opacity = fused[:, OPACITY, None].clamp(0, 1 - 1e-6)
        return torch.cat([(fused[:, :3] / opacity.clamp(min=1e-20)).clamp(0, 1), -(-opacity).log1p() / (2 * half)], 1)

    def get_rgba_image(self, outputs: dict[str, Tensor], output_name: str = "rgb") -> Tensor:
        """The colour with the background taken out again, and the accumulation as alpha."""
        alpha = outputs["accumulation"]
        background = self.field.background_colour.to(alpha.device)
        rgb = (outputs[output_name] - (1 - alpha) * background) / alpha.clamp(min=1e-4)
        return torch.cat([rgb.clamp(0, 1), alpha], -1)

    def get_loss_dict(
        self, outputs: dict[str, Tensor], batch: dict[str, Tensor], metrics_dict: Any = None
    ) -> dict[str, Tensor]:
        """For batches of test rays. Training's losses are the learner's."""
        return {"colour_loss": colour_loss(outputs["rgb"], batch["image"].to(self.device))}

    def get_image_metrics_and_images(
        self, outputs: dict[str, Tensor], batch: dict[str, Tensor]
    ) -> tuple[dict[str, float], dict[str, Tensor]]:
        scores, pictures = scores_and_pictures(outputs, batch)
        scores |= {f"{SHARP}/{name}": value for name, value in view_scores(outputs[SHARP], batch).items()}
        return scores, pictures | {name: outputs[name] for name in ("gate", SHARP)}
