"""Open a run of any method, and render cameras, all in the capture's own frame and units."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from nerfstudio.cameras.cameras import Cameras
from numpy.typing import ArrayLike
from torch import Tensor

from radnerf_ns.common.captures.poses import as_pose, with_unit_axes
from radnerf_ns.common.dataparser import CaptureParser
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.runs.opening import open_run
from radnerf_ns.field.outputs import Outputs


class Run:
    """A stored run, on the GPU if there is one. For a GNT, its active scene."""

    def __init__(self, path: Path | str) -> None:
        """From a run's folder or its config.yml."""
        try:
            self.pipeline = open_run(path)[1]
        except InputError as error:  # which, uncaught, would end the caller's program with no traceback
            raise ValueError(str(error)) from None
        data = self.pipeline.datamanager
        self.train_cameras, self.test_cameras = data.train_dataset.cameras, data.eval_dataset.cameras
        frame = data.train_dataparser_outputs
        self._transform, self._scale = frame.dataparser_transform.double(), frame.dataparser_scale
        # A stock parser's transform may lead to yet another frame than that of the capture's files.
        self._knows_frame = isinstance(data.dataparser, CaptureParser)

    def camera(self, c2w: ArrayLike, *, focal: float, width: int, height: int) -> Cameras:
        """A pinhole camera, from a camera-to-world matrix with OpenGL's axes, and a focal in pixels."""
        if not self._knows_frame:
            raise ValueError("This run was read by a stock data parser. Use train_cameras or test_cameras.")
        if (pose := with_unit_axes(as_pose(c2w))) is None:
            raise ValueError("c2w must be finite and invertible")
        moved = self._transform @ torch.from_numpy(np.vstack([pose, [0, 0, 0, 1]]))
        moved[:, 3] *= self._scale
        return Cameras(moved.float()[None], float(focal), float(focal), width / 2, height / 2, width, height)[0]

    @torch.no_grad()
    def render(self, camera: Cameras) -> Outputs:
        """The method's outputs [H, W, C] on the CPU, and the float64 `points` [H, W, 3] that the pixels show."""
        camera = replace(camera).reshape((1,))
        rendered = self.pipeline.model.get_outputs_for_camera(camera.to(self.pipeline.device))

        def output(name: str) -> Tensor:
            return rendered[name].cpu() / self._scale if "depth" in name else rendered[name].cpu()

        def points() -> Tensor:
            rays = camera.to("cpu").generate_rays(0)
            ends = (rays.origins + rendered["depth"].cpu() * rays.directions).double() / self._scale
            return (ends - self._transform[:, 3]) @ self._transform[:, :3]

        outputs = {name: partial(output, name) for name in rendered}
        return Outputs(outputs | ({"points": points} if self._knows_frame else {}))
