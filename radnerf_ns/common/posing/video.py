"""The frames of a video that are worth posing: sharp ones, at even steps of the camera's motion."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from PIL import Image

from radnerf_ns.common.errors import InputError
from radnerf_ns.common.posing.stills import Folders, Still
from radnerf_ns.common.waiting import counted

MOST_FRAMES = 200
MOST_MINUTES = 30
_LOOK_SIDE = 384
_LEAST_STEP = 0.015
"""Of the picture's side. Frames that are closer add nothing."""
_LOST_STEP = 0.1
"""What a step counts as when nothing could be followed through it."""


def video_stills(video: Path, folders: Folders) -> Iterator[Still]:
    with _opened(video) as (stream, frames):
        looks = (_grey(frame) for frame in counted(frames, "Choosing frames", stream.frames))
        chosen = set(chosen_frames(*motion_and_sharpness(looks)))
    with _opened(video) as (stream, frames):
        stretch = float(stream.sample_aspect_ratio or 1)
        for number, frame in enumerate(frames):
            if number in chosen:
                pixels = frame.to_ndarray(width=round(stretch * frame.width), format="rgb24")
                upright = Image.fromarray(np.rot90(pixels, round(frame.rotation / 90)))
                yield folders.add(upright, f"frame_{number:06d}.jpg", f"frame {number}")


@contextmanager
def _opened(video: Path) -> Iterator[tuple[Any, Iterator[av.VideoFrame]]]:
    try:
        # A playlist under a video's name could otherwise fetch from anywhere.
        with av.open(str(video.resolve()), options={"protocol_whitelist": "file"}) as container:
            stream: Any = container.streams.best("video")
            if stream is None:
                raise InputError(f"{video}: holds no video.")
            if (container.duration or 0) > 60 * MOST_MINUTES * av.time_base:
                raise InputError(f"{video}: is longer than the limit of {MOST_MINUTES} minutes. Cut out one scene.")
            stream.codec_context.thread_type = "AUTO"
            yield stream, container.decode(stream)
    except av.FFmpegError as error:
        raise InputError(f"{video}: cannot be read as a video ({error.strerror}). Copy it again.") from None


def _grey(frame: av.VideoFrame) -> np.ndarray:
    shrink = min(1.0, _LOOK_SIDE / max(frame.width, frame.height))
    width, height = (max(2, round(shrink * side)) for side in (frame.width, frame.height))
    return np.ascontiguousarray(frame.to_ndarray(width=width, height=height, format="gray", interpolation="AREA"))


def motion_and_sharpness(frames: Iterator[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For each grey frame: how far the picture has moved so far, in its sides, and the variance of its Laplacian."""
    steps, sharpness, before = [], [], None
    for frame in frames:
        steps.append(0.0 if before is None else _step(before, frame))
        sharpness.append(float(cv2.Laplacian(frame, cv2.CV_32F).var()))
        before = frame
    return np.cumsum(steps), np.array(sharpness)


def _step(before: np.ndarray, after: np.ndarray) -> float:
    corners = cv2.goodFeaturesToTrack(before, 60, 0.01, 12)
    if corners is None or before.shape != after.shape:
        return _LOST_STEP
    moved, is_found, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy(), winSize=(15, 15))
    lengths = np.linalg.norm(moved - corners, axis=-1)[is_found > 0]
    # Not the median: around a subject that is kept in frame, only the rest moves.
    return float(np.quantile(lengths, 0.75)) / max(before.shape) if len(lengths) else _LOST_STEP


def chosen_frames(motion: np.ndarray, sharpness: np.ndarray) -> list[int]:
    """The sharpest in each equal stretch of the motion."""
    stretches = motion // max(_LEAST_STEP, motion.max(initial=0) / (MOST_FRAMES - 1))
    return [int(np.where(stretches == each, sharpness, -1).argmax()) for each in np.unique(stretches)]
