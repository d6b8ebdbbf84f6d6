"""Writes a run's labels or depth for every photograph of its captures."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from gnt_pretrain_ns.pipeline import GntPipeline
from gnt_pretrain_ns.tasks import Semantic
from radnerf_ns.common.captures.annotations import resize_nearest
from radnerf_ns.common.captures.names import image_names
from radnerf_ns.common.errors import InputError


def write_predictions(pipeline: GntPipeline, out: Path) -> Iterator[Path]:
    """Into a new folder, named as the photographs are and at their size. Yields each file's path without its suffix."""
    task, data = pipeline.model.task, pipeline.datamanager
    if task is None:
        raise InputError("This run has only learned colour. Train one with nerf-finetune --task semantic or depth.")
    if out.is_file() or any(out.glob("*")):
        raise InputError(f"{out} already holds files, which could be overwritten. Choose a new folder.")
    out.mkdir(parents=True, exist_ok=True)
    if isinstance(task, Semantic):
        (out / "classes.json").write_text(json.dumps(task.classes))
    roots = [(data.corpus.entries, data.options.data, out)]
    if data.options.eval_data:
        roots = [(*roots[0][:2], out / "data"), (data.corpus.scored, data.options.eval_data, out / "eval-data")]
    for entry, root, below in ((entry, root, below) for entries, root, below in roots for entry in entries):
        stored, scene = data.corpus.scene(entry), data.scene(entry)
        folder = below if entry.path == root else below / entry.name
        for view, stem in enumerate(_stems(stored.images)):
            predicted = pipeline.model.renderer.render_view(scene, view)[task.name][..., 0].cpu().numpy()
            (folder / stem).parent.mkdir(parents=True, exist_ok=True)
            task.write(resize_nearest(predicted, stored.rig.size(view)), scene, folder / stem)
            yield folder / stem


def _stems(images: tuple[str, ...]) -> list[Path]:
    """Paths below the images' folder. A suffix stays only where it tells two photographs apart."""
    names = list(map(Path, image_names(images)))
    counts = Counter(name.with_suffix("") for name in names)
    return [name if counts[name.with_suffix("")] > 1 else name.with_suffix("") for name in names]
