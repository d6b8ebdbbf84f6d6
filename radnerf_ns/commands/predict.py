"""`radnerf predict`: a run's labels or depth for every photograph of its captures."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from gnt_pretrain_ns.corpus.corpus import Entry
from gnt_pretrain_ns.corpus.scene import Scene
from gnt_pretrain_ns.datamanager import CorpusDataManager
from gnt_pretrain_ns.pipeline import GntPipeline
from gnt_pretrain_ns.tasks import Semantic
from radnerf_ns.common.captures.annotations import resize_nearest
from radnerf_ns.common.captures.images import checked_size
from radnerf_ns.common.captures.labels.class_lists import palette
from radnerf_ns.common.captures.names import image_names
from radnerf_ns.common.checkpoints.files import save_array
from radnerf_ns.common.errors import InputError, check_writable, writing
from radnerf_ns.common.metrics.pictures import legend_image
from radnerf_ns.common.runs.opening import open_run
from radnerf_ns.common.waiting import STDERR, counted
from radnerf_ns.evaluation.depth import z_depth

_OVERLAYS = "overlays"


def predict(run: Path, out: Path) -> None:
    check_writable(out)
    pipeline = open_run(run)[1]
    if isinstance(pipeline, GntPipeline):
        corpus, stems = pipeline.datamanager.corpus, _write_predictions(pipeline, out)
        total = sum(len(corpus.scene(entry).images) for entry, _ in _folders(pipeline.datamanager, out))
    else:
        data, stems = pipeline.datamanager, _write_field_depths(pipeline, out)
        total = len(data.train_dataset) + len(data.eval_dataset)
    for stem in counted(stems, "Predicting", total, console=STDERR):
        print(stem, flush=True)


def _write_field_depths(pipeline: Any, out: Path) -> Iterator[Path]:
    """Likewise for rad-nerf. NaN is where a ray meets nothing."""
    _check_vacant(out)
    data, model = pipeline.datamanager, pipeline.model
    views = [(each, view) for each in (data.train_dataset, data.eval_dataset) for view in range(len(each))]
    files = [dataset.image_filenames[view] for dataset, view in views]
    for (dataset, view), file, stem in zip(views, files, _stems(tuple(map(str, files))), strict=True):
        camera = dataset.cameras[view : view + 1]
        outputs = model.render_camera(camera.to(model.device), fused_only=True)
        distances = outputs["depth"].where(outputs["accumulation"] > 0.5, torch.nan)
        depth = z_depth(distances, camera, model.field.backend) / data.train_dataparser_outputs.dataparser_scale
        with writing(out / stem):
            (out / stem).parent.mkdir(parents=True, exist_ok=True)
            save_array(Path(f"{out / stem}.npy"), resize_nearest(depth, checked_size(file, depth.shape[::-1])))
        yield out / stem


def _check_vacant(out: Path) -> None:
    if out.is_file() or any(out.glob("*")):
        raise InputError(f"{out} already holds files, which could be overwritten. Choose a new folder.")


def _write_predictions(pipeline: GntPipeline, out: Path) -> Iterator[Path]:
    """Into a new folder, named as the photographs are and at their size. Yields each file's path without its suffix."""
    task, data = pipeline.model.task, pipeline.datamanager
    if task is None:
        raise InputError("This run has only learned colour. Train one with nerf-finetune --task semantic or depth.")
    _check_vacant(out)
    for entry, _ in _folders(data, out) if isinstance(task, Semantic) else ():
        stored = data.corpus.scene(entry)
        task.check(stored, [view for view, path in enumerate(task.paths(stored)) if path])
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
        if isinstance(task, Semantic):
            (out / "classes.json").write_text(json.dumps(task.classes))
            (out / _OVERLAYS).mkdir()
            legend_image(task.classes, palette(task.channels)).save(out / _OVERLAYS / "legend.png")
    for entry, folder in _folders(data, out):
        stored, scene = data.corpus.scene(entry), data.scene(entry)
        if isinstance(task, Semantic) and entry in data.corpus.scored and any(task.paths(scene)[v] for v in scene.test):
            STDERR.print(f"{entry.name}: test views keep your labels too. ns-eval scores the run.", markup=False)
        for view, stem in enumerate(_stems(stored.images)):
            predicted = pipeline.model.renderer.render_view(scene, view)[task.name][..., 0].cpu().numpy()
            predicted = resize_nearest(predicted, stored.cameras.size(view))
            with writing(folder / stem):
                (folder / stem).parent.mkdir(parents=True, exist_ok=True)
                if isinstance(task, Semantic):
                    predicted = _with_own_labels(task, predicted, stored, view)
                    _write_overlay(task, predicted, scene, view, out / _OVERLAYS / (folder / stem).relative_to(out))
                task.write(predicted, scene, folder / stem)
            yield folder / stem


def _with_own_labels(task: Semantic, predicted: np.ndarray, scene: Scene, view: int) -> np.ndarray:
    """What the user has painted stays as it is."""
    if not task.paths(scene)[view]:
        return predicted
    own = task.read(scene, view)
    return np.where(np.isfinite(own), own, predicted)


def _write_overlay(task: Semantic, labels: np.ndarray, scene: Scene, view: int, stem: Path) -> None:
    """The photograph, tinted by its labels."""
    colours = palette(task.channels)[resize_nearest(labels, scene.cameras.size(view)).astype(int)]
    stem.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(scene.read(view)[..., :3] // 2 + colours // 2).save(f"{stem}.jpg", quality=90)


def _folders(data: CorpusDataManager, out: Path) -> Iterator[tuple[Entry, Path]]:
    """Each scene, and where its predictions go. Names can repeat between data and eval-data, so those stay apart."""
    corpus, options = data.corpus, data.options
    roots = [(corpus.entries, options.data, out / "data" if options.eval_data else out)]
    if options.eval_data:
        roots.append((corpus.scored, options.eval_data, out / "eval-data"))
    for entries, root, below in roots:
        yield from ((entry, below if entry.path == root else below / entry.name) for entry in entries)


def _stems(images: tuple[str, ...]) -> list[Path]:
    """Paths below the images' folder. A suffix stays only where it tells two photographs apart."""
    names = list(map(Path, image_names(images)))
    counts = Counter(name.with_suffix("") for name in names)
    return [name if counts[name.with_suffix("")] > 1 else name.with_suffix("") for name in names]
