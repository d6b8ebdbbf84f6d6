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
from radnerf_ns.model import RadNerfModel

_POINTS_AT_ONCE = 2**13


class Run:
    """A stored run, on the GPU if there is one. For a GNT, its active scene."""

    def __init__(self, path: Path | str, scene: str | None = None) -> None:
        """From a run's folder or its config.yml. `scene` names another of a GNT's."""
        try:
            self.pipeline = open_run(path, scene)[1]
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
        self._check_frame()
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
            return self.to_capture(rays.origins + rendered["depth"].cpu() * rays.directions)

        outputs = {name: partial(output, name) for name in rendered}
        return Outputs(outputs | ({"points": points} if self._knows_frame else {}))

    @torch.no_grad()
    def query(self, points: ArrayLike) -> dict[str, Tensor]:
        """A rad-nerf's `density` [...], for each unit of length, and `rgb` [..., 3] at points [..., 3].

        Both are as the nearest training camera would see them.
        """
        self._check_frame()
        if not isinstance(model := self.pipeline.model, RadNerfModel):
            raise ValueError("A GNT has no density. It renders only from cameras.")
        given = torch.tensor(np.asarray(points, np.float64))
        if given.shape[-1:] != (3,) or not given.isfinite().all():
            raise ValueError("points must be finite, and have 3 coordinates each")
        moved = self._scale * (given.reshape(-1, 3) @ self._transform[:, :3].T + self._transform[:, 3])
        c2w = self.train_cameras.camera_to_worlds.to(model.device)
        parts = [
            model.query(part, c2w).cpu() for part in moved.float().to(model.device).split(_POINTS_AT_ONCE) if len(part)
        ]
        rgb, density = torch.cat([torch.empty(0, 4), *parts]).view(*given.shape[:-1], 4).split(3, -1)
        return {"density": self._scale * density[..., 0], "rgb": rgb}

    def to_capture(self, points: Tensor) -> Tensor:
        """float64 [..., 3] in the capture's frame, from the run's."""
        return (points.double() / self._scale - self._transform[:, 3]) @ self._transform[:, :3]

    def _check_frame(self) -> None:
        if not self._knows_frame:
            raise ValueError("This run was read by a stock data parser. Use train_cameras or test_cameras.")
