"""One capture, in the frame that nerfstudio's commands see it in, with its split and its depth range."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gnt_pretrain_ns.corpus.depth_range import find_depth_range
from gnt_pretrain_ns.geometry.cameras import PerspectiveCameras, Similarity
from gnt_pretrain_ns.geometry.reference_frame import SceneGeometry
from radnerf_ns.common.captures import View
from radnerf_ns.common.captures.annotations import Legend, check_depth_unit, read_depth
from radnerf_ns.common.captures.checking.corrected import CheckedCapture, check_training_views
from radnerf_ns.common.captures.masking import Masking, Photographs, find_masking
from radnerf_ns.common.captures.poses import level_up, normalise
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
    masking: Masking
    correction: dict[str, Any]
    """As the data manager stores it."""
    camera_error: float | None
    """The verdict's."""
    notes: tuple[str, ...]
    """What the reader skipped or assumed."""
    lends: bool = False
    """Whether its labelled training views lend their labels. Never in a scene that is held out."""

    def reduced(self, factor: float) -> "Scene":
        """With the images' sides divided by a factor."""
        return replace(self, cameras=self.cameras.reduced(factor))

    def within(self, pixels: int) -> "Scene":
        """With larger images reduced to about this many pixels."""
        return replace(self, cameras=self.cameras.within(pixels))

    def read(self, view: int, *, to_score: bool = False) -> np.ndarray:
        """uint8 [height, width, 4]: the colour on white, and 255 where the mask keeps the pixel, else 0.

        Around a subject that the masks cut out, the network sees white, which is not scored.
        """
        mask_file = self.masks[view]
        pixels, mask = self.masking.read(
            Path(self.images[view]), Path(mask_file) if mask_file else None, self.cameras.size(view)
        )
        if pixels[..., 3].min() < 255:
            pixels[..., :3] = (255 - (255 - pixels[..., :3]) * (pixels[..., 3:] / np.float32(255))).round()
        pixels[..., 3] = 255 if mask is None else 255 * mask
        if mask is not None and self.masking.masks_cut_out and not to_score:
            pixels[~mask] = 255
        return pixels

    def read_depth(self, view: int) -> np.ndarray:
        """z-depth [height, width] in this frame's unit, or NaN, of a view that has a depth map."""
        path = Path(str(self.depth_maps[view]))
        depth = read_depth(path, self.cameras.size(view), self.legend) * np.float32(self.capture_transform.unit)
        check_depth_unit(path, depth, typical=self.depths.typical)
        return depth


def scene_of(checked: CheckedCapture, *, find_masks: bool) -> Scene:
    """Reads a few training images, to find the masking and the depth range."""
    capture = checked.capture
    views, lenses = capture.views, [view.lens for view in capture.views]
    if other := next((lens.projection for lens in lenses if lens.projection != "perspective"), None):
        raise InputError(
            f"{capture.source}: has {other} cameras, and source views must be perspective. "
            "Undistort the images (`colmap image_undistorter`), or train rad-nerf on it."
        )
    train, test = (np.array(indices, int) for indices in (checked.train, checked.test))
    check_training_views(len(train), capture.source)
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
    photographs = _photographs(cameras[train], [views[view] for view in train])
    masking = find_masking(photographs) if find_masks else Masking()
    return Scene(
        cameras=cameras,
        images=tuple(str(view.image) for view in views),
        masks=_texts(view.mask for view in views),
        depth_maps=_texts(view.depth for view in views),
        label_images=_texts(view.labels for view in views),
        legend=capture.legend,
        train=train,
        test=test,
        depths=find_depth_range(cameras[train], photographs.images),
        up=level_up(poses),
        capture_transform=Similarity(scale * transform[:, 3], transform[:, :3], scale),
        layout=capture.layout,
        stated_depths=bounds and (scale * bounds[0], scale * bounds[1]),
        masking=masking,
        correction=checked.correction,
        camera_error=checked.verdict.error,
        notes=(*capture.notes, *masking.notes),
    )


def _photographs(cameras: PerspectiveCameras, views: list[View]) -> Photographs:
    def directions(view: int, xy: np.ndarray) -> np.ndarray:
        rays = cameras[[view]].directions(xy * cameras.sizes[view])[0]
        return rays / np.linalg.norm(rays, axis=-1, keepdims=True)

    images, masks = [view.image for view in views], [view.mask for view in views]
    return Photographs(images, masks, cameras.sizes, cameras.positions, cameras.rotations[:, :, 2], directions)


def _texts(paths: Iterable[Path | None]) -> tuple[str | None, ...]:
    """Text loads from the index many times faster than paths."""
    return tuple(None if path is None else str(path) for path in paths)
