"""Metric z-depth. Its scale comes from the poses, so the head only has to find the surface."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.network.heads import HeadOutput
from gnt_pretrain_ns.tasks.task import Task
from radnerf_ns.common.checkpoints.files import save_array
from radnerf_ns.common.metrics.depth import depth_scores, depth_tally
from radnerf_ns.common.metrics.pictures import disparity_colours

_NLL_WEIGHT = 0.05


class Depth(Task):
    name, is_length, channels = "z_depth", True, 2
    frames, batch_score = "frames with depth", "abs_rel"
    files = "depth_file_path in transforms.json, or ScanNet's depth folder"

    @staticmethod
    def paths(scene: Scene) -> tuple[str | None, ...]:
        return scene.depth_maps

    def read(self, scene: Scene, view: int) -> np.ndarray:
        return scene.read_depth(view)

    def losses(self, output: HeadOutput, truth: Tensor) -> Tensor:
        own, smooth = ((guess - truth.log()).abs() for guess in (self._log_depth(output), output.smooth_log_depth))
        return own + 0.5 * smooth + _NLL_WEIGHT * output.depth_nll(truth)

    def predict(self, output: HeadOutput) -> Tensor:
        return self._log_depth(output).exp()

    def ray_scores(self, predicted: Tensor, truth: Tensor) -> Tensor:
        return (predicted / truth - 1).abs()

    def _log_depth(self, output: HeadOutput) -> Tensor:
        """The ray's own depth where the head trusts it, else that of its surroundings."""
        trust, correction = output.values.unbind(-1)
        return torch.lerp(output.smooth_log_depth, output.log_depth, trust.sigmoid()) + 0.1 * correction

    def picture(self, values: Tensor, like: Tensor) -> Tensor:
        return disparity_colours(values[..., None], like[..., None])

    def tally(self, predicted: np.ndarray, truth: np.ndarray, scene: Scene) -> np.ndarray:
        unit = scene.capture_transform.unit
        return depth_tally(predicted / unit, truth / unit)

    def scores(self, tallies: list[np.ndarray]) -> dict[str, float]:
        return depth_scores(tallies)

    def write(self, predicted: np.ndarray, scene: Scene, stem: Path) -> None:
        save_array(Path(f"{stem}.npy"), (predicted / scene.capture_transform.unit).astype(np.float32))
