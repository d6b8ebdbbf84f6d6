"""A run's worst test view, in pictures with legends."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import torch
from nerfstudio.utils.colormaps import ColormapOptions, apply_colormap
from PIL import Image
from torch import Tensor

from radnerf_ns.common.captures.labels.class_lists import palette
from radnerf_ns.common.metrics.evaluation import Scores
from radnerf_ns.common.metrics.pictures import depth_picture, png_uri
from radnerf_ns.field.outputs import gate_legend

_SIDE = 640
_MOST_ERROR = 0.25
_ERRORS = ColormapOptions("inferno")

Legend = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Figure:
    name: str
    uri: str
    legend: Legend


def worst_view(pipeline: Any, scores: Scores) -> tuple[str, list[Figure]]:
    """By PSNR: its name and score, and its figures."""
    psnrs = (
        (scores.get(f"{PurePosixPath(view.scene, 'images', view.name)}/psnr"), view)
        for view in pipeline.evaluator.views()[0]
    )
    psnr, view = min(((psnr, view) for psnr, view in psnrs if psnr is not None), key=lambda pair: pair[0])
    batch, outputs = view.photograph(), view.render()
    photograph, rgb, steps = batch["image"], outputs["rgb"].cpu(), torch.linspace(0, 1, 3)[:, None]
    errors = (rgb - photograph).abs().mean(-1, keepdim=True) * batch.get("mask", True) / _MOST_ERROR
    middle = tuple(slice(side // 3, side - side // 3) for side in photograph.shape[:2])
    pictures: dict[str, tuple[Tensor, Legend]] = {
        "photograph": (photograph, {}),
        "rendering": (rgb, {}),
        "error": (
            apply_colormap(errors, _ERRORS),
            _legend(["0", f"{_MOST_ERROR / 2}", f"{_MOST_ERROR} or more"], apply_colormap(steps, _ERRORS)),
        ),
        "depth": (depth_picture(outputs), _legend(["near", "twice as far", "far"], apply_colormap(steps))),
        "photograph's crop": (photograph[middle], {}),
        "rendering's crop": (rgb[middle], {}),
    }
    if "gate" in outputs:
        pictures["gate"] = outputs["gate"], _legend(*gate_legend(pipeline.model.field.decoder_count))
    if "label" in outputs:
        task, labels = pipeline.model.task, outputs["label"][..., 0]
        shown = labels.unique().long().tolist()
        legend = {task.classes[label]: tuple(palette(task.channels)[label].tolist()) for label in shown}
        pictures["labels"] = task.picture(labels, labels), legend
    figures = [Figure(name, _uri(pixels), legend) for name, (pixels, legend) in pictures.items()]
    return f"{PurePosixPath(view.scene, view.name)}, at {psnr:.2f} dB", figures


def _legend(names: list[str], colours: Tensor) -> Legend:
    return dict(zip(names, map(tuple, (255 * colours).round().int().tolist()), strict=True))


def _uri(pixels: Tensor) -> str:
    image = Image.fromarray((255 * pixels.clamp(0, 1)).round().to("cpu", torch.uint8).numpy())
    image.thumbnail((_SIDE, _SIDE))
    return png_uri(image.save)
