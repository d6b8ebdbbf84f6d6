"""The time and the flicker of a rad-nerf run's `sharp`, beside its `rgb`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
import tyro
from nerfstudio.cameras.camera_utils import get_interpolated_poses
from nerfstudio.cameras.cameras import Cameras
from torch import Tensor
from torch.nn import functional

from benchmarks.timing import seconds_each
from radnerf_ns.api import Run
from radnerf_ns.scene.projection import Projection

_NAMES = "rgb", "sharp"


def sharp(run: Path, /, frames: int = 24) -> None:
    """Prints both for a path across the capture's middle test view, on which the sources change.

    Flicker is the RMS change of a surface point's colour from one frame to the next, in 8-bit steps. It includes the
    error of resampling, which grows with a picture's detail. A jump would show as a worst step far above the mean.

    Args:
        run: The run's folder.
        frames: On the path, which goes from the nearest training view to the test view and on to the next nearest.
    """
    opened = Run(run)
    model, path = opened.pipeline.model, _path(opened, frames)

    def render(name: str, camera: Cameras) -> Tensor:
        return model.get_outputs_for_camera(camera)[name]

    for name in _NAMES:
        seconds = seconds_each(partial(render, name), path[::4])
        print(f"{name}: {seconds:.2f} s a frame")
    outputs = [model.get_outputs_for_camera(camera) for camera in path]
    for name in _NAMES:
        steps = torch.tensor([_change(path[n : n + 2], outputs[n : n + 2], name) for n in range(len(path) - 1)])
        print(f"{name}: flicker {steps.mean():.2f}, worst step {steps.max():.2f}")


def _path(run: Run, frames: int) -> list[Cameras]:
    middle = len(run.test_cameras) // 2
    test, poses = run.test_cameras[middle : middle + 1], run.train_cameras.camera_to_worlds
    first, last = poses[(poses - test.camera_to_worlds).flatten(1).norm(dim=1).argsort()[:2]].numpy()
    between = test.camera_to_worlds[0].numpy()
    c2w = get_interpolated_poses(first, between, frames // 2)[:-1] + get_interpolated_poses(between, last, frames // 2)
    return [replace(test, camera_to_worlds=torch.from_numpy(pose).float()[None]) for pose in c2w]


def _change(cameras: list[Cameras], outputs: list[dict[str, Tensor]], name: str) -> float:
    rays, (before, after) = cameras[0].generate_rays(0), (each[name] for each in outputs)
    points = (rays.origins + outputs[0]["depth"] * rays.directions).flatten(0, 1)
    grid = Projection.of(cameras[1], points.device)(points.T).mT[None]
    moved = functional.grid_sample(after.permute(2, 0, 1)[None], grid, "bicubic", align_corners=False)[0, :, 0].T
    is_inside = grid[0, 0].abs().amax(1) < 0.98
    return float(255 * (moved - before.flatten(0, 1))[is_inside].square().mean().sqrt())


if __name__ == "__main__":
    tyro.cli(sharp)
