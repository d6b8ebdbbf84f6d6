"""Timing a run's rendering. As a command: `python -m benchmarks.timing RUN/config.yml` prints rays a second as JSON."""

import json
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import torch
from nerfstudio.cameras.cameras import Cameras
from nerfstudio.utils.eval_utils import eval_setup

from radnerf_ns.field.outputs import Outputs
from radnerf_ns.model import RadNerfModel
from radnerf_ns.pipeline import RadNerfPipeline


def seconds_each(call: Callable[[Any], object], arguments: Sequence[Any]) -> float:
    """The mean time of `call` over `arguments`, after one untimed call and with the device's queue drained."""
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    call(arguments[0])
    wait()
    start = time.perf_counter()
    for argument in arguments:
        call(argument)
    wait()
    return (time.perf_counter() - start) / len(arguments)


def frame_seconds(model: RadNerfModel, cameras: Cameras, *, fused_only: bool) -> float:
    """The mean time from one of `cameras` to all of the field's pictures."""
    frames = [cameras[index : index + 1].to(model.device) for index in range(len(cameras))]
    return seconds_each(
        lambda camera: cast(Outputs, model.render_camera(camera, fused_only=fused_only)).read_field(), frames
    )


def main() -> None:
    pipeline = eval_setup(Path(sys.argv[1]))[1]
    assert isinstance(pipeline, RadNerfPipeline)
    cameras = pipeline.datamanager.eval_dataset.cameras
    rays = float((cameras.width * cameras.height).float().mean())
    kinds = {"render_rays_s": True, "all_outputs_rays_s": False}
    print(
        json.dumps(
            {name: rays / frame_seconds(pipeline.model, cameras, fused_only=only) for name, only in kinds.items()}
        )
    )


if __name__ == "__main__":
    main()
