"""`radnerf report`: several runs side by side, in the terminal and on one page that needs no other file."""

from dataclasses import dataclass
from html import escape
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from nerfstudio.utils.rich_utils import CONSOLE
from PIL import Image
from rich.table import Table
from rich.text import Text
from torch import Tensor

from radnerf_ns.common.checkpoints.files import write_whole
from radnerf_ns.common.errors import InputError, check_writable, writing
from radnerf_ns.common.metrics.depth import TRAINED_ON_DEPTH
from radnerf_ns.common.metrics.lpips import WHICH_LPIPS
from radnerf_ns.common.metrics.pictures import depth_picture, png_uri
from radnerf_ns.common.runs.config_file import config_file
from radnerf_ns.common.runs.opening import open_run

_SCORES = ("psnr", "ssim", "lpips", "sharp/psnr", "miou", "total_acc", "avg_acc", "abs_rel", "rmse")
_HEADINGS = {"lpips": "lpips (VGG)"}
_TITLE = "<title>radnerf report</title>"
_STYLE = """body { font: 15px system-ui; margin: 2em } table { border-collapse: collapse; margin-bottom: 2em }
th, td { padding: 4px 10px; border-bottom: 1px solid #ddd; text-align: left } td img { width: 240px }
img[alt*=crop] { image-rendering: pixelated }"""
_PICTURE_SIDE = 640


@dataclass(frozen=True)
class _Summary:
    name: str
    cells: dict[str, str]
    classes: dict[str, str]
    """The IoU of each."""
    history: np.ndarray
    """[n, 2]: seconds, and the PSNR of training batches."""
    pictures: dict[str, str]
    """As img elements."""


def report(runs: list[Path], page: Path) -> None:
    """Scores each run as `ns-eval` does."""
    if not runs:
        raise InputError("Name one run or more.")
    _check_page(page)
    summaries = [_summarise(file) for file in list(map(config_file, runs))]
    table = Table("run", *(columns := _columns([summary.cells for summary in summaries])))
    for summary in summaries:
        table.add_row(Text(summary.name, overflow="fold"), *(Text(summary.cells.get(name, "")) for name in columns))
    CONSOLE.print(table)
    write_whole(page.resolve(), lambda file: file.write_text(_page(summaries), encoding="utf-8"))
    CONSOLE.print(Text(f"Wrote {page}"), soft_wrap=True)


def _check_page(page: Path) -> None:
    with writing(page, remedy := "Choose another --output."):
        is_taken = page.exists() and not (page.is_file() and _TITLE.encode() in page.read_bytes()[:200])
        if is_taken or not page.parent.is_dir():
            raise InputError(f"{page}: give --output a new file in a folder that exists, or an earlier report.")
    check_writable(page.resolve().parent, remedy)


def _summarise(file: Path) -> _Summary:
    config, pipeline, stored = open_run(file)
    cells = {
        "steps": f"{stored['step'] + 1:,}",
        "seconds": f"{pipeline.seconds_trained:.0f}",
        "parameters": f"{sum(weight.numel() for weight in pipeline.model.parameters()):,}",
    }
    scores, pictures = {}, {}
    if len(pipeline.datamanager.eval_dataset):
        scores = pipeline.get_average_eval_image_metrics()
        loader = pipeline.datamanager.fixed_indices_eval_dataloader
        camera, batch = loader.get_camera(loader.image_indices[len(loader) // 2])
        pictures = _pictures(pipeline.model.get_outputs_for_camera(camera), batch["image"])
    for name in filter(scores.__contains__, _SCORES):
        cells[_HEADINGS.get(name, name)] = f"{scores[name]:.{2 if 'psnr' in name else 3}f}"
    if TRAINED_ON_DEPTH in scores:
        cells["trained on"] = "depth maps too"
    return _Summary(
        name=f"{config.experiment_name}/{config.method_name}/{config.timestamp}",
        cells=cells,
        classes={name[4:]: f"{value:.3f}" for name, value in scores.items() if name.startswith("iou/")},
        history=np.array(stored["history"]).reshape(-1, 2),
        pictures=pictures,
    )


def _pictures(outputs: dict[str, Tensor], photograph: Tensor) -> dict[str, str]:
    rows, columns = (slice(side // 3, side - side // 3) for side in photograph.shape[:2])
    images: dict[str, Tensor] = {
        "photograph": photograph,
        "rendering": outputs["rgb"],
        "photograph's crop": photograph[rows, columns],
        "rendering's crop": outputs["rgb"][rows, columns],
        "depth": depth_picture(outputs),
        **{name: outputs[name] for name in ("gate", "labels") if name in outputs},
    }
    elements = {}
    for name, pixels in images.items():
        image = Image.fromarray((255 * pixels.clamp(0, 1)).round().to("cpu", torch.uint8).numpy())
        image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
        elements[name] = _img(png_uri(image.save), name)
    return elements


def _img(uri: str, text: str) -> str:
    return f'<img alt="{escape(text)}" src="{uri}">'


def _curves(summaries: list[_Summary]) -> str:
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="seconds of training", ylabel="PSNR of training batches, dB")
    trained = [summary for summary in summaries if len(summary.history)]
    lines = []
    for summary in trained:
        parts = np.array_split(summary.history, min(40, len(summary.history)))  # single batches are noisy
        lines += axes.plot(*np.array([part.mean(0) for part in parts]).T, marker=".")
    for text in axes.legend(lines, [summary.name for summary in trained]).get_texts():
        text.set_parse_math(False)
    return _img(png_uri(figure.savefig), "PSNR against time") if trained else ""


def _columns(rows: list[dict[str, str]]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _table(summaries: list[_Summary], rows: list[dict[str, str]]) -> str:
    """The cells are HTML already, and all else is text."""
    if not (columns := _columns(rows)):
        return ""
    lines = ["".join(f"<th>{escape(name)}</th>" for name in ("run", *columns))]
    for summary, row in zip(summaries, rows, strict=True):
        cells = "".join(f"<td>{row.get(name, '')}</td>" for name in columns)
        lines += [f"<th>{escape(summary.name)}</th>{cells}"] if row else []
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def _page(summaries: list[_Summary]) -> str:
    scores, classes, pictures = (
        _table(summaries, [getattr(summary, part) for summary in summaries])
        for part in ("cells", "classes", "pictures")
    )
    if any(_HEADINGS["lpips"] in summary.cells for summary in summaries):
        scores += f"<p>{escape(WHICH_LPIPS)}</p>"
    return (
        f'<!doctype html><meta charset="utf-8">{_TITLE}<style>{_STYLE}</style>'
        f"<h2>Test views</h2>{scores}{'<h2>IoU by class</h2>' * bool(classes)}{classes}"
        f"{_curves(summaries)}<p>Under a curriculum, batches get harder as training goes on.</p>"
        f"<h2>A test view of each run</h2>{pictures}"
    )
