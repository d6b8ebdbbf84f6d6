"""The `capture` data parser: any known layout, in the frame that models work in.

nerfstudio loads this module while it imports its data managers, so it must not import those, nor pipelines or trainer.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
import tyro
from nerfstudio.cameras.cameras import Cameras, CameraType
from nerfstudio.data.dataparsers.base_dataparser import DataParser, DataParserConfig, DataparserOutputs
from nerfstudio.data.scene_box import SceneBox
from nerfstudio.plugins.registry_dataparser import DataParserSpecification
from torch import Tensor

from radnerf_ns.common.captures import Lens
from radnerf_ns.common.captures.checking.corrected import CheckedCapture, ReadingOptions, read_checked
from radnerf_ns.common.captures.poses import normalise
from radnerf_ns.common.errors import note
from radnerf_ns.common.waiting import waiting


@dataclass
class CaptureParserConfig(DataParserConfig):
    """Recognises a capture by its files: transforms.json, COLMAP, and the layouts of the usual data sets."""

    _target: type = field(default_factory=lambda: CaptureParser)
    downscale_factor: tyro.conf.Suppress[float | None] = None
    """Set by `ns-render dataset --downscale-factor`. `CaptureDataManager` takes it in place of its `downscale`."""


class CaptureOutputs(DataparserOutputs):
    """Outputs whose transform is float64, since float32 is off by decimetres on a geo-referenced capture."""

    def transform_poses_to_original_space(
        self, poses: Tensor, camera_convention: Literal["opengl", "opencv"] = "opencv"
    ) -> Tensor:
        """Takes poses [n, 3, 4] of any precision back to the capture's own frame."""
        return super().transform_poses_to_original_space(poses.double(), camera_convention)


class CaptureParser(DataParser):
    """Gives each split of a capture in one frame, which depends on all its usable views."""

    config: CaptureParserConfig

    def __init__(
        self, config: CaptureParserConfig, options: ReadingOptions | None = None, *, is_quiet: bool = False
    ) -> None:
        super().__init__(config)
        self._options, self._is_quiet = options or ReadingOptions(), is_quiet

    @cached_property
    def checked(self) -> CheckedCapture:
        """The capture, read once."""
        with waiting("Reading the capture and checking its cameras"):
            checked = read_checked(self.config.data, self._options)
        for line in () if self._is_quiet else checked.capture.notes:
            note(line)
        return checked

    @cached_property
    def _normalised(self) -> tuple[np.ndarray, np.ndarray, float]:
        return normalise(np.array([view.c2w for view in self.checked.capture.views]))

    def _generate_dataparser_outputs(self, split: str = "train", **_: Any) -> DataparserOutputs:
        capture, views = self.checked.capture, self.checked.capture.views
        indices = self.checked.train if split == "train" else self.checked.test
        poses, transform, scale = self._normalised
        masks: list[Any] = [views[i].mask for i in indices]  # None for a view without one, as `CaptureDataset` allows
        return CaptureOutputs(
            image_filenames=[views[i].image for i in indices],
            cameras=_cameras(poses, [view.lens for view in views])[torch.tensor(indices, dtype=torch.long)],
            alpha_color=torch.ones(3),
            scene_box=SceneBox(torch.tensor([[-1.0] * 3, [1.0] * 3])),
            mask_filenames=masks if any(masks) else None,
            dataparser_transform=torch.from_numpy(transform),
            dataparser_scale=scale,
            metadata={"depth_maps": [views[i].depth for i in indices], "legend": capture.legend, "scale": scale},
        )

    def points(self) -> np.ndarray:
        """The capture's own sparse points [N, 3] in the outputs' frame. N is 0 if it has none."""
        capture = self.checked.capture
        _, transform, scale = self._normalised
        return scale * (capture.points() @ transform[:, :3].T + transform[:, 3]) if capture.points else np.empty((0, 3))


def _cameras(c2w: np.ndarray, lenses: list[Lens]) -> Cameras:
    fx, fy, cx, cy = torch.tensor([(lens.fx, lens.fy, lens.cx, lens.cy) for lens in lenses]).float().unbind(-1)
    width, height = torch.tensor([lens.size for lens in lenses]).unbind(-1)
    distortion = torch.tensor([lens.distortion for lens in lenses])
    kinds = [CameraType[lens.projection.upper()] for lens in lenses]
    return Cameras(torch.from_numpy(c2w).float(), fx, fy, cx, cy, width, height, distortion, kinds)


capture_parser = DataParserSpecification(CaptureParserConfig(), description=CaptureParserConfig.__doc__)
