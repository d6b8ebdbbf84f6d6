"""Renders any rays of a scene: chooses their sources, and keeps those encoded for the frames that follow."""

from collections import OrderedDict
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from gnt_pretrain_ns.corpus.curriculum import Stage, remaining
from gnt_pretrain_ns.corpus.neighbours import candidates
from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.corpus.witnesses import lenders_for, witness_views
from gnt_pretrain_ns.geometry.projection import Projector
from gnt_pretrain_ns.geometry.sampling import TargetRays
from gnt_pretrain_ns.network.config import Sampling
from gnt_pretrain_ns.network.cost_volume import confidence
from gnt_pretrain_ns.network.gnt import Encoded
from gnt_pretrain_ns.network.precision import computing_in
from gnt_pretrain_ns.rendering.predictor import Predictor, Shared
from gnt_pretrain_ns.rendering.tensors import as_images, as_pixels, as_rays, fill_rows, rays_at_once, stacked
from radnerf_ns.common.training.graph import moved

_WIDEST_COSINE = np.cos(np.radians(70))
"""Rays further than this from a camera's axis are rendered through the faces of a cube."""
_EVIDENCE = "evidence"
_WARM_UP_PIXELS, _WARM_UP_STRIDE = 80 * 80, 97
"""Few rays, but no two sizes alike, which torch.compile would take to be always equal."""
_CUBE_FACES = [
    np.stack([np.cross(down, forward), down, forward], -1)
    for axis, down in zip(np.eye(3), np.eye(3)[[1, 2, 1]], strict=True)
    for forward in (axis, -axis)
]


class Renderer:
    """Outputs are [R, C]: `rgb`, `depth` as the distance along each ray, `accumulation`, which is 1, and a task's.

    With a cost volume there is also `confidence`, the chance from 0 to 1 that the depth is right.
    """

    def __init__(
        self, predictor: Predictor, counts: Sampling, sources: int, dtype: torch.dtype, *, chunk_rays: int | None
    ) -> None:
        self.predictor = predictor
        self.network = predictor.network
        self.counts = counts
        self.sources = sources
        self.dtype = dtype
        self._chunk_rays = chunk_rays
        self.last_sources: list[int] = []
        self._encoded: OrderedDict[tuple[str, tuple[int, int]], Encoded] = OrderedDict()

    def forget(self) -> None:
        """Drops the encoded sources, as is due when the weights change."""
        self._encoded.clear()

    def warm_up(self, scene: Scene) -> None:
        """Compiles the kernels."""
        small = scene.within(_WARM_UP_PIXELS)
        directions = small.cameras.image_directions(0)[::_WARM_UP_STRIDE]
        self.render(small, small.cameras.positions[:1], directions, small.cameras.rotations[0])
        self.forget()

    def render_view(self, scene: Scene, view: int) -> dict[str, Tensor]:
        """One of the scene's own cameras, as images [H, W, C]."""
        camera = self.network.conventions.calibrated(scene.cameras[[view]])
        width, height = scene.cameras.size(view)
        outputs = self.render(
            scene, camera.positions, camera.image_directions(0), camera.rotations[0], shape=(height, width)
        )
        return {name: output.view(height, width, -1) for name, output in outputs.items()}

    @torch.no_grad()
    def render(
        self,
        scene: Scene,
        origins: np.ndarray,
        directions: np.ndarray,
        rotation: np.ndarray,
        *,
        shape: tuple[int, ...] = (),
        stage: Stage | None = None,
        features: bool = False,
        with_own: bool = False,
    ) -> dict[str, Tensor]:
        """Rays [R, 3] of one camera, whose OpenCV axes are the columns of `rotation`. `origins` may be [1, 3].

        With the `shape` of their picture, labels get its edges.
        A `stage` replaces the full count of nearest sources. With `features`, each ray's last tokens are an output.
        `with_own` lets a photograph from the camera's own place be a source, which suits depth and no picture.
        """
        stage, was_training = stage or Stage(self.sources), self.network.training
        task = self.predictor.task
        self.network.eval()
        try:
            outputs: dict[str, Tensor] = {}
            used: list[int] = []
            for chosen, face in _faces(directions, rotation):
                starts, local = origins if len(origins) == 1 else origins[chosen], directions[chosen] @ face
                plane = np.ascontiguousarray((local[:, :2] / local[:, 2:]).T)
                camera = starts.mean(0), face, np.stack([plane.min(1), plane.max(1)])
                views = remaining(candidates(scene, *camera, with_own=with_own), stage)[: stage.sources]
                lenders = lenders_for(scene, task.training_views(scene) if task else [], *camera)
                rendered = self._render_face(
                    scene, views, lenders, starts, directions[chosen] / local[:, 2:], face, features
                )
                fill_rows(outputs, chosen, rendered, len(directions))
                used += views.tolist()
            self.last_sources = used
            if task and (evidence := outputs.pop(_EVIDENCE, None)) is not None and len(shape) == 2:
                pictures = (each.view(*shape, -1) for each in (evidence, outputs["rgb"], outputs["depth"]))
                outputs[task.name] = task.sharpened(*pictures).view(-1, 1)
            return outputs
        finally:
            self.network.train(was_training)

    def _render_face(
        self,
        scene: Scene,
        views: np.ndarray,
        lenders: np.ndarray,
        origins: np.ndarray,
        directions: np.ndarray,
        rotation: np.ndarray,
        features: bool,
    ) -> dict[str, Tensor]:
        network, device = self.network, self.predictor.device
        reference = network.conventions.reference_frame(scene, origins.mean(0), rotation)
        transform = reference.transform
        rays = as_rays(transform.points(origins), directions @ transform.axes, reference, device)
        cameras, task = network.conventions.calibrated(scene.cameras).transformed(transform), self.predictor.task
        witnesses = witness_views(scene, cameras, views, lenders, self.predictor.decoded, task.read) if task else None
        testimony = moved(self.predictor.testimony(witnesses), device)
        projector = Projector.of(cameras[views], device, align_corners=network.conventions.align_corners)
        size = self._chunk_rays or rays_at_once(network.config, self.counts, len(views), device)
        with computing_in(self.dtype, device):
            encoded = _stacked([self._encode(scene, view) for view in views])
            context = self.predictor.share(encoded, projector, rays, self.counts, testimony)
            chunks = [
                self._render_chunk(context, rays[at : at + size], transform.unit, features)
                for at in range(0, len(rays), size)
            ]
        return {name: torch.cat([chunk[name] for chunk in chunks]) for name in chunks[0]}

    def _render_chunk(self, context: Shared, rays: TargetRays, unit: float, features: bool) -> dict[str, Tensor]:
        (*_, last), output = self.predictor(context, rays, self.counts)
        depths = self.network.conventions.depth(rays, last.u, last.weights)
        outputs = {"rgb": last.rgb.clamp(0, 1), "accumulation": torch.ones_like(last.rgb[:, :1])}
        if features:
            outputs["features"] = (last.weights[..., None] * last.tokens).sum(1)
        if (task := self.predictor.task) and output:
            predicted = task.predict(output)
            depths = predicted if task.is_length else depths
            outputs[task.name] = (unit if task.is_length else 1) * predicted[:, None]
            if self.predictor.backbone and (evidence := task.evidence(output)) is not None:
                outputs[_EVIDENCE] = evidence
        if last.cost_features is not None:
            outputs["confidence"] = confidence(last.cost_features, rays.normalised_disparity(depths))[:, None]
        return outputs | {"depth": unit * (depths * rays.directions.norm(dim=-1))[:, None]}

    def _encode(self, scene: Scene, view: int) -> Encoded:
        key = scene.images[view], scene.cameras.size(view)
        if (encoded := self._encoded.get(key)) is None:
            images = as_images(as_pixels(scene.read(view)[None]).to(self.predictor.device))
            # Stored whole or not at all, since the viewer interrupts a render at any line.
            encoded = self._encoded[key] = self.network.encode(images)
        self._encoded.move_to_end(key)
        while len(self._encoded) > max(2 * self.sources, len(self.last_sources)):
            self._encoded.popitem(last=False)
        return encoded


def _faces(directions: np.ndarray, rotation: np.ndarray) -> Iterator[tuple[np.ndarray | slice, np.ndarray]]:
    """Groups of rays that one perspective camera can hold, and that camera's rotation."""
    if (directions @ rotation[:, 2] > _WIDEST_COSINE * np.linalg.norm(directions, axis=-1)).all():
        yield slice(None), rotation
        return
    faces = rotation @ np.stack(_CUBE_FACES)
    nearest = (directions @ faces[:, :, 2].T).argmax(-1)
    for index in np.unique(nearest):
        yield np.flatnonzero(nearest == index), faces[index]


def _stacked(views: list[Encoded]) -> Encoded:
    descriptors = [view.descriptors for view in views if view.descriptors is not None]
    images, features = stacked([view.images for view in views]), stacked([view.features for view in views])
    return Encoded(images, features, stacked(descriptors) if descriptors else None)
