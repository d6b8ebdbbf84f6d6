"""`radnerf video`: a fly-through of a run."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from pathlib import Path

import av
import torch
from nerfstudio.cameras.cameras import Cameras, CameraType
from nerfstudio.models.base_model import Model
from torch import Tensor

from radnerf_ns.commands.outputs import check_new_file, opened_run
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.metrics.pictures import disparity_colours
from radnerf_ns.common.waiting import STDERR, counted
from radnerf_ns.common.whole_files import write_whole
from radnerf_ns.export.between import frames_along
from radnerf_ns.export.depth_maps import at_one_size, spread_views
from radnerf_ns.export.paths import MOST_SECONDS, plan_flight

_FPS = 24
_PIXELS = {"cpu": 640 * 360, "cuda": 1920 * 1080}
_WIDEST = math.radians(90)
_LONGEST, _MOST_HEIGHT = 600, 4320


@torch.no_grad()
def video(
    run: Path,
    out: Path,
    show: str | None,
    seconds: float | None,
    height: int | None,
    scene: str | None,
    *,
    every_frame: bool,
) -> None:
    if not (seconds is None or 0 < seconds <= _LONGEST) or not (height is None or 16 <= height <= _MOST_HEIGHT):
        raise InputError(f"--seconds can be up to {_LONGEST}, and --height from 16 to {_MOST_HEIGHT}.")
    check_new_file(out, (".mp4",))
    opened = opened_run(run, scene)
    model, cameras = opened.pipeline.model, opened.train_cameras
    probes = _probes(model, cameras)
    show = show or ("sharp" if "sharp" in probes[0] else "rgb")
    if show not in probes[0]:
        raise InputError(f"This run has no output {show}. Give --show one of: {', '.join(probes[0])}")
    depths = torch.cat([each["depth"].where(each["accumulation"] > 0.5, each["depth"].median()) for each in probes])
    distance = float(depths.median())
    flight = plan_flight(cameras.camera_to_worlds.double().numpy(), distance, seconds)
    poses = torch.from_numpy(flight.poses(math.ceil(_FPS * flight.seconds))).float()
    focal, width, height = _lens(cameras, height, _PIXELS.get(model.device.type, _PIXELS["cpu"]))
    path = Cameras(poses, focal, focal, width / 2, height / 2, width, height).to(model.device)
    render = partial(_rendered, model, show, depths)
    if every_frame or model.device.type == "cuda":
        frames: Iterator[Tensor] = (render(path[n : n + 1])[0] for n in range(len(path)))
    else:
        frames = frames_along(path, render, distance)
    write_whole(out.resolve(), lambda file: _encode(counted(frames, "Rendering", len(path), STDERR), file))
    print(f"Wrote {out}: {show}, {flight.kind} of {len(path) / _FPS:.1f} s, {width}x{height}")
    if flight.share < 1:
        whole = math.ceil(max(flight.seconds, MOST_SECONDS) / flight.share)
        print(f"That is {flight.share:.0%} of the walk. For all of it, add --seconds {whole}")


def _probes(model: Model, cameras: Cameras) -> list[Mapping[str, Tensor]]:
    """Thumbnails from a few of the cameras."""
    small = at_one_size(cameras[torch.tensor(spread_views(cameras.camera_to_worlds, 5))], 32**2).to(model.device)
    return [model.get_outputs_for_camera(small[n : n + 1]) for n in range(len(small))]


def _lens(cameras: Cameras, height: int | None, pixels: int) -> tuple[float, int, int]:
    """A pinhole's focal length and size, like the typical camera's. The sides are even, as yuv420p needs."""
    typical = cameras[int((cameras.width / cameras.height).flatten().argsort()[len(cameras) // 2])]
    focal, across, down = float(typical.fy), float(typical.width), float(typical.height)
    if int(typical.camera_type) != CameraType.PERSPECTIVE.value:
        across, focal = 16 / 9 * down, 8 / 9 * down / math.tan(_WIDEST / 2)
    scale = height / down if height else min(1.0, math.sqrt(pixels / (across * down)))
    return scale * focal, 2 * max(round(scale * across / 2), 1), 2 * max(round(scale * down / 2), 1)


def _rendered(model: Model, name: str, depths: Tensor, camera: Cameras) -> tuple[Tensor, Tensor]:
    """The picture, and its depth. Pictures of depth keep one scale, that of `depths`, throughout."""
    outputs = model.get_outputs_for_camera(camera)
    picture = disparity_colours(outputs[name], depths) if "depth" in name else outputs[name].expand(-1, -1, 3)
    return picture, outputs["depth"]


def _encode(frames: Iterator[Tensor], file: Path) -> None:
    pictures = ((255 * frame.clamp(0, 1)).round().byte().contiguous().cpu().numpy() for frame in frames)
    first = next(pictures)
    with av.open(str(file), "w", "mp4", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", _FPS, {"crf": "18", "colorspace": "smpte170m"})
        stream.height, stream.width, stream.pix_fmt = *first.shape[:2], "yuv420p"
        for picture in chain([first], pictures):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
