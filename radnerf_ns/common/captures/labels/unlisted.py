"""Gives a capture's views the labels that lie in its folder, and says what was found."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from radnerf_ns.common.captures.labels.files import folders_to_search, label_files
from radnerf_ns.common.captures.labels.gathering import Gathered
from radnerf_ns.common.captures.labels.label_images import LabelImage
from radnerf_ns.common.captures.labels.layers import Layer, read_layers
from radnerf_ns.common.captures.labels.matching import PhotographNames, shared_folders
from radnerf_ns.common.captures.names import a_few
from radnerf_ns.common.captures.records import Capture, View


def with_unlisted_labels(capture: Capture, home: Path) -> Capture:
    """For a capture whose layout lists none. `home` is its folder."""
    files = label_files(folders_to_search((view.image for view in capture.views), home))
    for used in (capture.source, *(file for view in capture.views for file in (view.image, view.mask, view.depth))):
        if used in files:
            del files[used]
    if not files:
        return capture
    photographs = PhotographNames(capture.views)
    gathered = Gathered(files, home, photographs)
    by_view, notes = _by_view(gathered.layers, photographs, capture.views[0].name)
    capture = replace(capture, notes=(*capture.notes, *gathered.notes, *notes))
    if not by_view:
        return capture
    every_class = (name for layers in by_view.values() for layer in layers for name in layer.classes)
    classes = tuple(filter(None, dict.fromkeys(every_class)))
    readers = {layers[-1].path: partial(read_layers, layers, view.image, classes) for view, layers in by_view.items()}
    return replace(
        capture,
        views=tuple(
            replace(view, labels=by_view[view][-1].path) if view in by_view else view for view in capture.views
        ),
        legend=replace(capture.legend, classes=classes, ignore=None, scannet_scene=None, readers=readers),
        notes=(*capture.notes, *_summary(by_view, classes, home)),
    )


def _by_view(
    layers: Sequence[Layer], photographs: PhotographNames, example: str
) -> tuple[dict[View, list[Layer]], list[str]]:
    """Each labelled view's layers from the bottom up, and notes on the layers that have no view."""
    by_view: dict[View, list[Layer]] = defaultdict(list)
    left_out = defaultdict(list)
    for layer in layers:
        views = photographs.matches(layer.photograph)
        if len(views) == 1:
            by_view[views[0]].append(layer)
        elif views:
            left_out["fit several photographs", "Put them in subfolders named as the photographs' are."].append(layer)
        else:
            left_out["match no photograph with a pose", f"Those have names such as {example}."].append(layer)
    for view, own in by_view.items():
        images = [layer for layer in own if isinstance(layer, LabelImage)]
        for spare in sorted(images, key=lambda image: -shared_folders(image.photograph, view.image))[1:]:
            own.remove(spare)
            left_out["are a photograph's second label image", "Keep one for each."].append(spare)
    return by_view, [
        f"Left out {len(group)} labels that {reason} ({a_few([str(layer.photograph) for layer in group])}). {remedy}"
        for (reason, remedy), group in left_out.items()
    ]


def _summary(by_view: dict[View, list[Layer]], classes: tuple[str, ...], home: Path) -> list[str]:
    layers = [layer for own in by_view.values() for layer in own]
    folders = a_few(sorted({os.path.relpath(layer.path.parent, home) + os.sep for layer in layers}))
    notes = [f"{len(by_view)} views have labels in {folders}, of {len(classes)} classes ({a_few(classes)})."]
    if len(classes) == 1:
        notes.append(
            f"The labels have only the class {classes[0]}, and what is not painted is unknown. Paint a second class, "
            "or rename a list's `background` to make it one."
        )
    if all(view.role == "test" for view in by_view):
        notes.append(
            "All labels are on test views of the default split, so learning from them takes "
            "--pipeline.datamanager.test-every 0."
        )
    return notes
