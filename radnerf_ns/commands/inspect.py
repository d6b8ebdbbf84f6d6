"""`radnerf inspect`: what the readers make of a capture, or of a folder of captures.

A report is plain data, printed as JSON or as text. Lengths are in the capture's own frame and unit.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gnt_pretrain_ns.corpus.index import find_captures, load_scene
from gnt_pretrain_ns.corpus.scene import Scene
from radnerf_ns.common.captures import Capture, View
from radnerf_ns.common.captures.annotations import UNLABELLED, read_depth, read_labels
from radnerf_ns.common.captures.checking.corrected import ReadingOptions, read_checked
from radnerf_ns.common.captures.checking.verdict import CameraError
from radnerf_ns.common.captures.names import a_few, natural_key
from radnerf_ns.common.captures.read import NoCaptureError
from radnerf_ns.common.captures.records import Skipped, names_by_reason
from radnerf_ns.common.captures.unposed import photographs_without_pose
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.waiting import STDERR, waiting

Report = dict[str, Any]

_FAR = 5
"""A pose is far if it is this many times as far from the median position as three quarters of them are."""
_CAMERAS_SHOWN = 3
_LABELS_READ = 20


def print_report(path: Path, *, as_json: bool) -> None:
    """Fails, after printing, if no view can be used."""
    with waiting("Inspecting", STDERR):
        report = report_on(path)
    print(json.dumps(report, indent=2) if as_json else "\n".join(map(_printable, _lines(report))))
    if not report["views"]:
        raise InputError(f"{path}: none of its captures can be used.")


def report_on(path: Path) -> Report:
    """Of a folder, the total of `views` and a report on each of its `scenes`."""
    path = path.expanduser().resolve()
    try:
        return {"name": path.name, **_capture_report(path)}
    except NoCaptureError:
        if not path.is_dir() or not (scenes := _scene_reports(path)):
            raise
    return {"name": path.name, "path": str(path), "views": sum(scene["views"] for scene in scenes), "scenes": scenes}


def _scene_reports(root: Path) -> list[Report]:
    @cache
    def report(path: Path) -> Report:
        try:
            return _capture_report(path)
        except InputError as error:
            return {"path": str(path), "views": 0, "error": str(error)}

    found = {path.relative_to(root).as_posix(): real for path, real, _ in find_captures(root, ReadingOptions())}
    return [{"name": name, **report(found[name])} for name in sorted(found, key=natural_key)]


def _capture_report(path: Path) -> Report:
    scene, refusal = _indexed(path)
    checked = read_checked(
        path, ReadingOptions(correction=scene.correction if scene else None)
    )  # which checks only once
    capture = checked.capture
    views = [view for view in capture.views if view.name not in checked.verdict.left_out]
    positions = np.array([view.c2w[:, 3] for view in views])
    depth_range = scene and {name: z / scene.capture_transform.unit for name, z in asdict(scene.depths).items()}
    return {
        "path": str(path),
        "layout": capture.layout,
        "source": str(capture.source),
        "views": len(views),
        "cameras": [{**asdict(lens), "views": n} for lens, n in Counter(view.lens for view in views).most_common()],
        "split": {role: sum(view.role == role for view in views) for role in ("train", "test", "unused")},
        "test_views": [view.name for view in views if view.role == "test"],
        "bounds": {"min": positions.min(0).tolist(), "max": positions.max(0).tolist(), "depth_range": depth_range},
        "masks": sum(view.mask is not None for view in views),
        "labels": _labels(capture),
        "depth": _annotations(capture, lambda view: view.depth, read_depth),
        "skipped": [asdict(frame) for frame in capture.skipped],
        "photographs_without_pose": photographs_without_pose(capture),
        "far_poses": [views[index].name for index in _far_from_the_rest(positions)],
        "camera_error": scene.camera_error if scene else checked.verdict.error,
        "notes": list(scene.notes if scene else capture.notes),
        "pretraining_error": refusal,
    }


def _indexed(path: Path) -> tuple[Scene | None, str | None]:
    """The scene as nerf-pretrain has it, or else why that method alone may refuse the capture."""
    try:
        return load_scene(path, ReadingOptions(), check_files=True), None
    except (NoCaptureError, CameraError):
        raise
    except InputError as error:
        return None, str(error)


def _labels(capture: Capture) -> Report:
    """For labels that the layout does not list, also how much each class covers, which shows a misread list."""
    legend = capture.legend
    report = _annotations(capture, lambda view: view.labels, read_labels)
    classes = [name for label, name in enumerate(legend.classes) if name and label != legend.ignore]
    report["classes"] = classes if report["views"] else []
    if legend.readers:
        labelled = {view.name: (view.labels, view.lens.size) for view in capture.views if view.labels}
        report |= {"labelled_views": list(labelled), "painted": {}}
        try:
            read = (read_labels(path, size, legend) for path, size in list(labelled.values())[:_LABELS_READ])
            shares = [np.bincount(own[own != UNLABELLED], minlength=len(classes)) / own.size for own in read]
            report["painted"] = dict(zip(classes, np.mean(shares, axis=0).tolist(), strict=True))
        except InputError as error:
            report["error"] = str(error)
    return report


def _annotations(capture: Capture, file_of: Callable[[View], Path | None], read: Callable[..., np.ndarray]) -> Report:
    """How many views have such a file, and why the first cannot be read. Reading them all would take minutes."""
    views = [view for view in capture.views if file_of(view)]
    try:
        for view in views[:1]:
            read(file_of(view), view.lens.size, capture.legend)
    except InputError as error:
        return {"views": len(views), "error": str(error)}
    return {"views": len(views), "error": None}


def _far_from_the_rest(positions: np.ndarray) -> list[int]:
    distances = np.linalg.norm(positions - np.median(positions, axis=0), axis=1)
    usual = np.quantile(distances, 0.75, method="lower")
    return np.flatnonzero(distances > _FAR * usual).tolist() if usual else []


def _lines(report: Report) -> Iterator[str]:
    for scene in report.get("scenes", [report]):
        yield scene["name"]
        for label, text in _rows(scene):
            for line in text.split("\n"):
                yield f"  {label:<14}{line}"
    if "scenes" in report:
        usable = sum(scene["views"] > 0 for scene in report["scenes"])
        yield f"Usable: {usable} of {len(report['scenes'])} scenes, {report['views']} views"


def _rows(scene: Report) -> Iterator[tuple[str, str]]:
    if "error" in scene:
        yield "Refused", scene["error"]
        return
    yield "Layout", f"{scene['layout']} ({scene['source']})"
    yield "Views", f"{scene['views']}: " + ", ".join(f"{n} {role}" for role, n in scene["split"].items() if n)
    yield "Test views", a_few(scene["test_views"])
    yield from (("Camera", _camera(camera)) for camera in scene["cameras"][:_CAMERAS_SHOWN])
    if more := len(scene["cameras"][_CAMERAS_SHOWN:]):
        yield "Camera", f"... and {more} more"
    extent = np.subtract(scene["bounds"]["max"], scene["bounds"]["min"])
    yield "Camera extent", " x ".join(f"{side:.3g}" for side in extent)
    error = scene["camera_error"]
    yield "Camera check", "too little matches to tell" if error is None else f"matches are {error:.1f} pixels off"
    if depths := scene["bounds"]["depth_range"]:
        yield "Depth range", "{near:.3g} to {far:.3g}, typically {typical:.3g}".format(**depths)
    labels, depth = scene["labels"], scene["depth"]
    for label, count in {"Masks": scene["masks"], "Depth maps": depth["views"], "Labels": labels["views"]}.items():
        yield label, f"{count} of {scene['views']} views" if count else "none"
    if labels["views"]:
        yield "Classes", ", ".join(labels["classes"]) or "none"
    if painted := labels.get("painted"):
        shares = ", ".join(f"{name} {100 * share:.3g}%" for name, share in painted.items())
        yield "Painted", f"{shares} of {a_few(labels['labelled_views'])}"
    yield from _remarks(scene)


def _remarks(scene: Report) -> Iterator[tuple[str, str]]:
    skipped = names_by_reason(Skipped(**frame) for frame in scene["skipped"])
    yield from (("Skipped", f"{len(names)} with {reason}: {', '.join(names)}") for reason, names in skipped.items())
    for label, key in {"Without pose": "photographs_without_pose", "Far poses": "far_poses"}.items():
        if scene[key]:
            yield label, f"{len(scene[key])}: {a_few(scene[key])}"
    shown = "Skipped frames:", "photographs have no pose", "cameras are plainly wrong"  # in the rows above
    yield from (("Note", note) for note in scene["notes"] if not any(words in note for words in shown))
    errors = {
        "Bad depth": scene["depth"]["error"],
        "Bad labels": scene["labels"]["error"],
        "nerf-pretrain": scene["pretraining_error"],
    }
    yield from ((label, error) for label, error in errors.items() if error)


def _camera(camera: Report) -> str:
    text = "{size[0]}x{size[1]} {projection}, focal {fx:.5g} {fy:.5g}, centre {cx:.5g} {cy:.5g}".format(**camera)
    if any(camera["distortion"]):
        text += ", distortion " + " ".join(f"{term:.3g}" for term in camera["distortion"])
    return f"{text} ({camera['views']} of the views)"


def _printable(line: str) -> str:
    """Names may hold terminal escapes, or bytes that are no UTF-8."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
