"""One capture, in the frame that nerfstudio's commands see it in, with its split and its depth range."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gnt_pretrain_ns.corpus.depth_range import find_depth_range
from gnt_pretrain_ns.geometry.cameras import PerspectiveCameras, Similarity
from gnt_pretrain_ns.geometry.reference_frame import SceneGeometry
from radnerf_ns.common.captures import Capture, images
from radnerf_ns.common.captures.annotations import Legend
from radnerf_ns.common.captures.poses import normalise
from radnerf_ns.common.captures.read import MIN_VIEWS
from radnerf_ns.common.captures.split import SplitOptions, split_views
from radnerf_ns.common.errors import InputError


@dataclass(frozen=True, eq=False)
class Scene(SceneGeometry):
    """It holds no pixels."""

    images: tuple[str, ...]
    masks: tuple[str | None, ...]
    depth_maps: tuple[str | None, ...]
    label_images: tuple[str | None, ...]
    legend: Legend
    train: np.ndarray
    """The views that may be sources and training targets."""
    test: np.ndarray
    """The views to score."""
    notes: tuple[str, ...]
    """What the reader skipped or assumed."""

    def reduced(self, factor: float) -> "Scene":
        """With the images' sides divided by a factor."""
        return replace(self, cameras=self.cameras.reduced(factor))

    def within(self, pixels: int) -> "Scene":
        """With larger images reduced to about this many pixels."""
        return replace(self, cameras=self.cameras.within(pixels))

    def read(self, view: int) -> np.ndarray:
        """uint8 [height, width, 4]: the colour on white, and 255 where the mask keeps the pixel, else 0."""
        size, mask = self.cameras.size(view), self.masks[view]
        pixels = images.read_rgba(Path(self.images[view]), size)
        if pixels[..., 3].min() < 255:
            pixels[..., :3] = (255 - (255 - pixels[..., :3]) * (pixels[..., 3:] / np.float32(255))).round()
        pixels[..., 3] = 255 if mask is None else 255 * images.read_mask(Path(mask), size)
        return pixels


def scene_of(capture: Capture, options: SplitOptions) -> Scene:
    """Reads a few training images, to find the depth range."""
    views, lenses = capture.views, [view.lens for view in capture.views]
    if other := next((lens.projection for lens in lenses if lens.projection != "perspective"), None):
        raise InputError(
            f"{capture.source}: has {other} cameras, and source views must be perspective. "
            "Undistort the images (`colmap image_undistorter`), or train rad-nerf on it."
        )
    train, test = (np.array(indices, int) for indices in split_views(capture, options))
    if len(train) < MIN_VIEWS:
        raise InputError(
            f"{capture.source}: too few views: the split leaves {len(train)} to train on, and at least {MIN_VIEWS} "
            "are needed. Add photographs, or change the split, as with --pipeline.datamanager.test-every 0."
        )
    poses, transform, scale = normalise(np.array([view.c2w for view in views]))
    cameras = PerspectiveCameras(
        rotations=poses[:, :, :3] * [1, -1, -1],
        positions=poses[:, :, 3],
        focals=np.array([(lens.fx, lens.fy) for lens in lenses], float),
        centres=np.array([(lens.cx, lens.cy) for lens in lenses], float),
        distortion=np.array([lens.distortion for lens in lenses], float),
        sizes=np.array([lens.size for lens in lenses]),
    )
    bounds = capture.depth_bounds
    return Scene(
        cameras=cameras,
        images=tuple(str(view.image) for view in views),
        masks=_texts(view.mask for view in views),
        depth_maps=_texts(view.depth for view in views),
        label_images=_texts(view.labels for view in views),
        legend=capture.legend,
        train=train,
        test=test,
        depths=find_depth_range(cameras[train], [views[view].image for view in train]),
        up=_up(cameras),
        capture_transform=Similarity(scale * transform[:, 3], transform[:, :3], scale),
        layout=capture.layout,
        stated_depths=bounds and (scale * bounds[0], scale * bounds[1]),
        notes=capture.notes,
    )


def _up(cameras: PerspectiveCameras) -> np.ndarray:
    """People tilt a camera but seldom roll it, so up is across the right axes. Where those leave it open, the mean."""
    rights, mean = cameras.rotations[:, :, 0], -cameras.rotations[:, :, 1].mean(0)
    up = np.linalg.solve(rights.T @ rights / len(cameras) + 0.01 * np.eye(3), mean)
    return up / max(float(np.linalg.norm(up)), 1e-9)  # the cameras' own can cancel


def _texts(paths: Iterable[Path | None]) -> tuple[str | None, ...]:
    """Text loads from the index many times faster than paths."""
    return tuple(None if path is None else str(path) for path in paths)
