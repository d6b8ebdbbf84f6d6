"""GNT as nerfstudio's commands see it: they hand it a bare camera or bare rays, and it finds their sources."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.cameras.rays import RayBundle
from nerfstudio.data.scene_box import OrientedBox, SceneBox
from nerfstudio.models.base_model import Model, ModelConfig
from nerfstudio.viewer_legacy.server.viewer_utils import IOChangeException
from torch import Tensor
from tyro.conf import Suppress

from gnt_pretrain_ns.backbone import NONE, Backbone
from gnt_pretrain_ns.corpus.curriculum import Stage
from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.learner import LearningConfig
from gnt_pretrain_ns.network.config import NetworkConfig
from gnt_pretrain_ns.network.gnt import Gnt
from gnt_pretrain_ns.network.heads import Head
from gnt_pretrain_ns.network.precision import Precision, compute_dtype
from gnt_pretrain_ns.rendering.predictor import Predictor
from gnt_pretrain_ns.rendering.renderer import Renderer
from gnt_pretrain_ns.rendering.tensors import fill_rows
from gnt_pretrain_ns.tasks import TASKS, Semantic
from gnt_pretrain_ns.training.sizing import Sizes
from radnerf_ns.common.errors import InputError, note_once
from radnerf_ns.common.hub import UnavailableError
from radnerf_ns.common.metrics.images import scores_and_pictures
from radnerf_ns.common.metrics.pictures import principal_colours

_SAMPLING_FIELDS = ("num_sources", "num_samples", "num_fine_samples", "eval_num_samples")


@dataclass
class GntModelConfig(ModelConfig):
    """GNT: transformers across source views and along rays."""

    _target: type = field(default_factory=lambda: GntModel)
    network: NetworkConfig = field(default_factory=NetworkConfig)
    num_sources: int | None = None
    """Source views of a picture, and of a batch before the curriculum lowers it. Follows the network."""
    num_samples: int | None = None
    """Evenly spaced samples a ray, in the coarse pass. Follows the network."""
    num_fine_samples: int | None = None
    """Samples a ray in the fine pass; 0 leaves that pass out. Follows the network."""
    eval_num_samples: int | None = None
    """num-samples when rendering. The same by default, but 192 as published."""
    precision: Precision | None = None
    """auto computes in bfloat16 where the hardware is fast at it. It is the default, but float32 as published."""
    learning: LearningConfig = field(default_factory=LearningConfig)
    eval_num_rays_per_chunk: int | None = None  # type: ignore[assignment]
    """Rays rendered at once. Follows the network and the device."""
    task: Suppress[str] = "rgb"
    backbone: Suppress[str] = NONE
    lends_labels: Suppress[bool] = False
    classes: Suppress[tuple[str, ...]] = ()
    # Stock options that this model has no use for.
    enable_collider: Suppress[bool] = False
    collider_params: Suppress[dict[str, float] | None] = None
    loss_coefficients: Suppress[dict[str, float]] = field(default_factory=dict)


@dataclass
class Viewing:
    """What the viewer's controls have chosen. Scores never depend on it."""

    scene: Scene
    stage: Stage
    sources: list[int] = field(default_factory=list)
    """Those of its last frame."""


class GntModel(Model):
    config: GntModelConfig
    viewing: Viewing | None = None

    def __init__(
        self, config: GntModelConfig, *, scene_box: SceneBox, sizes: Sizes, scene: Scene, device: torch.device
    ) -> None:
        super().__init__(config, scene_box, len(scene.train))
        self.sizes = sizes
        self.scene = scene
        """That which cameras and rays are in, and which gives their sources. It is no part of the state dict."""
        self.network = Gnt(sizes.network)
        self.task = TASKS[sizes.task](config.classes) if sizes.task in TASKS else None
        backbone = _backbone(sizes.backbone, device)
        self.head: Head | None = None
        if self.task:
            read = backbone.channels if backbone else 0
            self.head = Head(
                sizes.network,
                self.task.channels,
                backbone_channels=read,
                lends=sizes.lends_labels,
                classifies=isinstance(self.task, Semantic),
            )
        self.to(device)
        self.renderer = Renderer(
            Predictor(self.network, self.task, self.head, backbone),
            sizes.counts(training=False),
            sizes.num_sources,
            compute_dtype(sizes.precision, device),
            chunk_rays=config.eval_num_rays_per_chunk,
        )

    def warm_up(self) -> None:
        """Compiles the kernels that render. The viewer interrupts renders, which a compiler may not survive."""
        self.renderer.warm_up(self.scene)

    def get_extra_state(self) -> dict[str, Any]:
        """All that a run which starts from this one needs, so that it never has to load a config.yml."""
        sampling = {name: getattr(self.config, name) for name in _SAMPLING_FIELDS}
        return {
            "network": asdict(self.config.network),
            "sampling": sampling,
            "task": self.config.task,
            "backbone": self.config.backbone,
            "lends_labels": self.config.lends_labels,
            "classes": list(self.config.classes),
            "is_pretrained": self.config.learning.is_pretrained,
        }

    def set_extra_state(self, state: dict[str, Any]) -> None:
        stored = asdict(NetworkConfig(**state["network"])) | {"task": state["task"]}
        own = asdict(self.config.network) | {"task": self.config.task}
        if differences := [f"{name} is {stored[name]}, not {own[name]}" for name in own if stored[name] != own[name]]:
            raise InputError(
                f"This checkpoint is of another network: its {', and '.join(differences)}. "
                "Give the method and the network options that it was trained with."
            )

    def get_param_groups(self) -> dict[str, list[torch.nn.Parameter]]:
        return {"network": list(self.parameters())}

    def get_outputs_for_camera(self, camera: Cameras, obb_box: OrientedBox | None = None) -> dict[str, Tensor]:
        """The crop box is ignored: there is no density to cut away."""
        if shift := self.network.conventions.pixel_shift:
            camera = deepcopy(camera)
            camera.cx, camera.cy = camera.cx + shift, camera.cy + shift
        rays = camera.generate_rays(0, keep_shape=True)
        rotation = _array(camera.camera_to_worlds)[:3, :3] * [1, -1, -1]
        viewing = self.viewing or Viewing(self.scene, Stage(self.renderer.sources))
        arrays = _array(rays.origins), _array(rays.directions), rotation
        try:
            outputs = self.renderer.render(
                viewing.scene, *arrays, shape=tuple(rays.shape), stage=viewing.stage, features=True
            )
        except InputError as error:
            if self.viewing is None:
                raise
            note_once(f"The viewer skips the frames that need this. {error}")
            raise IOChangeException from None  # anything else would end the viewer's render thread
        outputs["features"], viewing.sources = principal_colours(outputs["features"]), self.renderer.last_sources
        return self._shown(outputs, rays)

    def get_outputs(self, ray_bundle: RayBundle) -> dict[str, Tensor]:  # type: ignore[override]
        if len(ray_bundle.shape) == 2 and ray_bundle.fars is not None and ray_bundle.origins.std((0, 1)).max() > 1e-4:
            raise InputError(
                "A GNT renders only from cameras, so it cannot paint a texture. Add --texture-method tsdf."
            )
        # ns-render asks for the ray from a camera to itself, which has no direction.
        ray_bundle = replace(ray_bundle, directions=ray_bundle.directions.nan_to_num(3**-0.5))
        origins, directions = _array(ray_bundle.origins), _array(ray_bundle.directions)
        outputs: dict[str, Tensor] = {}
        for chosen, rotation in _cameras_in(origins, directions, ray_bundle.shape):
            shape = tuple(ray_bundle.shape) if isinstance(chosen, slice) else ()
            rendered = self.renderer.render(self.scene, origins[chosen], directions[chosen], rotation, shape=shape)
            fill_rows(outputs, chosen, rendered, len(origins))
        return self._shown(outputs, ray_bundle)

    def _shown(self, outputs: dict[str, Tensor], rays: RayBundle) -> dict[str, Tensor]:
        """In the rays' shape, and with labels as colours: nerfstudio would take their numbers for a grey value."""
        if isinstance(self.task, Semantic):
            labels = outputs.pop(self.task.name)[:, 0]
            outputs["labels"] = self.task.picture(labels, labels)
        return {name: output.view(*rays.shape, -1).to(rays.origins.device) for name, output in outputs.items()}

    def get_outputs_for_camera_ray_bundle(self, camera_ray_bundle: RayBundle) -> dict[str, Tensor]:
        return self.get_outputs(camera_ray_bundle)

    def get_rgba_image(self, outputs: dict[str, Tensor], output_name: str = "rgb") -> Tensor:
        return torch.cat([outputs[output_name], outputs["accumulation"]], -1)

    def get_loss_dict(
        self, outputs: dict[str, Tensor], batch: dict[str, Tensor], metrics_dict: Any = None
    ) -> dict[str, Tensor]:
        """For batches of test rays. Training's losses are the learner's."""
        return {"colour_loss": (outputs["rgb"] - batch["image"].to(self.device)).square().mean()}

    def get_image_metrics_and_images(
        self, outputs: dict[str, Tensor], batch: dict[str, Tensor]
    ) -> tuple[dict[str, float], dict[str, Tensor]]:
        return scores_and_pictures(outputs, batch)


def _backbone(name: str, device: torch.device) -> Backbone | None:
    try:
        return None if name == NONE else Backbone(name, device)
    except UnavailableError as error:
        raise InputError(f"This run's head reads a backbone, but {error}. Open it once with a network.") from None


def _array(rows: Tensor) -> np.ndarray:
    return rows.detach().reshape(-1, rows.shape[-1]).cpu().double().numpy()


def _cameras_in(
    origins: np.ndarray, directions: np.ndarray, shape: tuple[int, ...]
) -> Iterator[tuple[np.ndarray | slice, np.ndarray]]:
    """The rays of each camera, and axes for it. An image of rays shows its own; loose rays are taken to be upright."""
    if len(shape) == 2 and min(shape) > 1:
        image = directions.reshape(*shape, 3)
        rows, columns = (slice((side - 1) // 2, side // 2 + 1) for side in shape)  # the middle one or two
        down = (image[rows.start + 1] - image[rows.start])[columns].mean(0)
        yield slice(None), _axes(image[rows, columns].mean((0, 1)), down)
        return
    _, cameras, counts = np.unique(origins, axis=0, return_inverse=True, return_counts=True)
    for chosen in np.split(cameras.ravel().argsort(kind="stable"), counts.cumsum()[:-1]):
        yield chosen, _axes(directions[chosen].mean(0), np.array([0.0, 0.0, -1.0]))


def _axes(forward: np.ndarray, down: np.ndarray) -> np.ndarray:
    """A rotation that looks along `forward`. QR finds some way down even where the two are parallel."""
    basis, lengths = np.linalg.qr(np.stack([forward, down], -1))
    forward, down = (basis * np.where(lengths.diagonal() < 0, -1, 1)).T
    return np.stack([np.cross(down, forward), down, forward], -1)
