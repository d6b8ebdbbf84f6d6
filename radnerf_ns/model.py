"""Rad-NeRF as nerfstudio's commands see it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

import torch
from nerfstudio.cameras.camera_optimizers import CameraOptimizerConfig
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.data.scene_box import OrientedBox
from nerfstudio.model_components import renderers
from nerfstudio.models.base_model import Model, ModelConfig
from torch import Tensor
from tyro.conf import Suppress

from radnerf_ns.cameras import CameraTable, is_central, pixel_centres
from radnerf_ns.common.metrics import scores_and_pictures
from radnerf_ns.drift import Drift, with_drift
from radnerf_ns.field import Field, FieldConfig
from radnerf_ns.kernels import BackendName, load_backend
from radnerf_ns.learner import LearningConfig
from radnerf_ns.losses import colour_loss
from radnerf_ns.outputs import render_outputs
from radnerf_ns.rays import Rays, cameras_from_rays

_CHUNK_SAMPLES = {"cpu": 2**17, "cuda": 2**22}
"""Samples rendered at once. On a CPU their features should stay in the cache."""
_REACH = 4
"""The typical distance to a surface, in near planes."""


@dataclass
class RadNerfModelConfig(FieldConfig, ModelConfig):
    """Rad-NeRF: K decoders on one hash grid, weighed for each ray by a gate."""

    _target: type = field(default_factory=lambda: RadNerfModel)
    backend: BackendName = "auto"
    """The kernels. auto is numba on a CPU and triton on CUDA. A run trained with one opens with any."""
    learning: LearningConfig = field(default_factory=LearningConfig)
    camera_optimizer: CameraOptimizerConfig = field(default_factory=CameraOptimizerConfig)
    """nerfstudio's. With mode SO3xR3 or SE3 it refines the training poses."""
    enlarge: int = 1
    """Multiplies the table's size and the run's length, where those are chosen for you."""
    eval_num_rays_per_chunk: int | None = None  # type: ignore[assignment]
    """Rays rendered at once. Follows the device."""
    # Stock options that this model has no use for.
    enable_collider: Suppress[bool] = False
    collider_params: Suppress[dict[str, float] | None] = None
    loss_coefficients: Suppress[dict[str, float]] = field(default_factory=dict)


# For a stored config that lacks the field. A default factory leaves nothing on the class.
RadNerfModelConfig.camera_optimizer = CameraOptimizerConfig()


class RadNerfModel(Model):
    config: RadNerfModelConfig
    field: Field
    drift: Drift
    fused_only = False
    """Render just `rgb`, `depth`, `accumulation` and `gate`, and skip what the gate keeps out of them."""
    is_learning = False
    """If so outputs are computed at once, since the viewer reads them after it has let training go on."""
    on_scored: Callable[[int, dict[str, float], Tensor], None] | None = None
    """Is told each test view's index, scores and depth. nerfstudio keeps only the scores' means."""

    def build(self, backend: BackendName, train_c2w: Tensor) -> None:
        """Creates the weights, once the config's sizes have been chosen."""
        self.field = Field(self.config, load_backend(backend, self.device)).to(self.device)
        poses, has_appearance = self.config.camera_optimizer, bool(self.config.appearance)
        self.drift = Drift(train_c2w.to(self.device), poses, has_appearance=has_appearance)

    def warm_up(self) -> None:
        """Compiles the kernels that render. The viewer interrupts renders, which a compiler may not survive."""
        camera, cube = Cameras(torch.eye(4)[None, :3], 2.0, 2.0, 2.0, 2.0), torch.ones(3)
        dict(self.get_outputs_for_camera(camera))
        if self.device.type == "cuda":  # Triton compiles a crop's kernel apart
            self.get_outputs_for_camera(camera, OrientedBox(torch.eye(3), cube, cube))

    def get_param_groups(self) -> dict[str, list[torch.nn.Parameter]]:
        return {"field": list(self.parameters())}

    def get_outputs(self, ray_bundle: RayBundle) -> dict[str, Tensor]:  # type: ignore[override]
        bundle = ray_bundle.flatten().to(self.device)
        origins, directions = bundle.origins.float().contiguous(), bundle.directions.float().contiguous()
        crop = None if bundle.nears is None or bundle.fars is None else torch.cat([bundle.nears, bundle.fars], -1)
        positions, axes, views = cameras_from_rays(origins, directions)
        rays, drift = Rays(origins, directions, axes[views], crop=crop), self._borrow_drift(positions, axes)
        return self._render(
            lambda chunk: with_drift(rays[chunk], views[chunk], *drift), ray_bundle.shape, ray_bundle.origins.device
        )

    def get_outputs_for_camera_ray_bundle(self, camera_ray_bundle: RayBundle) -> dict[str, Tensor]:
        return self.get_outputs(camera_ray_bundle)

    def get_outputs_for_camera(self, camera: Cameras, obb_box: OrientedBox | None = None) -> dict[str, Tensor]:
        if obb_box is not None or not is_central(camera):
            rays = camera.generate_rays(0, keep_shape=True, obb_box=obb_box)
            if rays.nears is not None and rays.fars is not None:  # nothing was learned inside the near plane
                rays.nears, rays.fars = (x.clamp(min=float(self.field.near)) for x in (rays.nears, rays.fars))
            return self.get_outputs(rays)
        table = CameraTable(camera).to(self.device)
        height, width = int(camera.height.flatten()[0]), int(camera.width.flatten()[0])
        xy = pixel_centres(width, height, self.device)
        views = torch.zeros(len(xy), dtype=torch.long, device=self.device)
        drift = self._borrow_drift(table.c2w[..., 3], table.axes)

        def cast_rays(chunk: slice) -> Rays:
            return with_drift(table.cast(self.field.backend, views[chunk], xy[chunk]), views[chunk], *drift)

        return self._render(cast_rays, (height, width), camera.device)

    def _borrow_drift(self, positions: Tensor, axes: Tensor) -> tuple[Tensor | None, Tensor | None]:
        return self.drift.borrowed(positions, axes, _REACH * self.field.near)

    def _render(
        self, rays_of: Callable[[slice], Rays], shape: tuple[int, ...], device: torch.device | str
    ) -> dict[str, Tensor]:
        override = renderers.BACKGROUND_COLOR_OVERRIDE  # the viewer's and ns-render's colour behind a crop
        background = self.field.ground if override is None else override.to(self.device)
        samples = _CHUNK_SAMPLES.get(self.device.type, _CHUNK_SAMPLES["cpu"])
        size = self.config.eval_num_rays_per_chunk or samples // self.field.sampler.samples
        outputs = render_outputs(
            self.field, rays_of, shape, chunk=size, background=background, device=device, fused_only=self.fused_only
        )
        return dict(outputs) if self.is_learning else cast(dict[str, Tensor], outputs)

    def get_rgba_image(self, outputs: dict[str, Tensor], output_name: str = "rgb") -> Tensor:
        """The colour with the ground taken out again, and the accumulation as alpha."""
        alpha = outputs["accumulation"]
        rgb = (outputs[output_name] - (1 - alpha) * self.field.ground.to(alpha.device)) / alpha.clamp(min=1e-4)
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
        if self.on_scored is not None:
            self.on_scored(int(batch["image_idx"]), scores, outputs["depth"])
        return scores, pictures | {"gate": outputs["gate"]}
