"""Metric z-depth. Its scale comes from the poses, so the head only has to find the surface."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.network.head import Reading
from gnt_pretrain_ns.tasks.task import Task
from radnerf_ns.common.captures.annotations import check_depth_unit, depth_errors, read_depth
from radnerf_ns.common.pictures import disparity_colours

_MATCHING_WEIGHT = 0.05


class Depth(Task):
    name, is_length, channels = "z_depth", True, 2
    files = "depth_file_path in transforms.json, or ScanNet's depth folder"

    @staticmethod
    def paths(scene: Scene) -> tuple[str | None, ...]:
        return scene.depth_maps

    def read(self, scene: Scene, view: int) -> np.ndarray:
        path = Path(str(scene.depth_maps[view]))
        depth = read_depth(path, scene.rig.size(view), scene.legend) * np.float32(scene.capture_frame.unit)
        check_depth_unit(path, depth, typical=scene.depths.typical)
        return depth

    def losses(self, reading: Reading, truth: Tensor) -> Tensor:
        own, smooth = ((guess - truth.log()).abs() for guess in (self._log_depth(reading), reading.smooth_log_depth))
        return own + 0.5 * smooth + _MATCHING_WEIGHT * reading.surprise(truth)

    def predict(self, reading: Reading) -> Tensor:
        return self._log_depth(reading).exp()

    def _log_depth(self, reading: Reading) -> Tensor:
        """The ray's own depth where the head trusts it, else that of its surroundings."""
        trust, correction = reading.values.unbind(-1)
        return torch.lerp(reading.smooth_log_depth, reading.log_depth, trust.sigmoid()) + 0.1 * correction

    def picture(self, values: Tensor, like: Tensor) -> Tensor:
        return disparity_colours(values[..., None], like[..., None])

    def tally(self, predicted: np.ndarray, truth: np.ndarray, scene: Scene) -> np.ndarray:
        unit = scene.capture_frame.unit
        return np.array(list(depth_errors(predicted / unit, truth / unit).values()))

    def scores(self, tallies: list[np.ndarray]) -> dict[str, float]:
        return dict(zip(("abs_rel", "rmse"), np.mean(tallies, 0).tolist(), strict=True))

    def write(self, predicted: np.ndarray, scene: Scene, stem: Path) -> None:
        np.save(f"{stem}.npy", (predicted / scene.capture_frame.unit).astype(np.float32))
