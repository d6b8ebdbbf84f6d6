"""A capture as it is trained on: split, with its cameras checked and corrected."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from radnerf_ns.common.captures.checking.conventions import PoseConvention
from radnerf_ns.common.captures.checking.verdict import Verdict, judge_cameras
from radnerf_ns.common.captures.layouts.colmap_folders import cameras_files
from radnerf_ns.common.captures.read import MIN_VIEWS, check_parallax, read_capture
from radnerf_ns.common.captures.records import Capture, Skipped
from radnerf_ns.common.captures.split import SplitOptions, split_views
from radnerf_ns.common.errors import InputError

Correction = Mapping[str, Any]
"""What a run stores, so that it reads its capture the same way for ever and checks nothing again: any of `convention`
(the fields of a `PoseConvention`), `left_out` (views' names) and `colmap_model` (a folder's name)."""


@dataclass(frozen=True)
class ReadingOptions:
    """The data manager's, for how a capture is read."""

    split: SplitOptions = field(default_factory=SplitOptions)
    correction: Correction | None = None
    """If there is one, even an empty one, it is applied and the cameras are not checked."""
    find_masks: bool = True


@dataclass(frozen=True)
class CheckedCapture:
    capture: Capture
    """Without the training views that are left out. Test views stay, so that their pixels cannot move the frame."""
    train: list[int]
    test: list[int]
    verdict: Verdict

    @property
    def correction(self) -> dict[str, Any]:
        model = {"colmap_model": self.capture.source.parent.name} if self.capture.layout == "COLMAP" else {}
        return {"convention": asdict(self.verdict.convention), "left_out": list(self.verdict.left_out), **model}


def read_checked(path: Path, options: ReadingOptions) -> CheckedCapture:
    capture, correction = read_capture(path, find_masks=options.find_masks), options.correction
    if correction and "colmap_model" in correction and capture.layout == "COLMAP":
        model = capture.source.parent.with_name(correction["colmap_model"])
        if model != capture.source.parent and model.name.isdigit() and cameras_files(model):
            capture = read_capture(model, find_masks=options.find_masks)
    train, test = split_views(capture, options.split)
    if correction is None and len(train) < MIN_VIEWS:
        verdict = Verdict()
    elif correction is None:
        verdict = judge_cameras(capture, train, test)
    else:
        verdict = Verdict(PoseConvention(**correction.get("convention", {})), tuple(correction.get("left_out", ())))
    c2w = verdict.convention.applied(np.array([view.c2w for view in capture.views]))
    left_out = set(verdict.left_out)
    wrong = {index for index, view in enumerate(capture.views) if view.name in left_out}
    kept = sorted(set(range(len(c2w))) - (wrong - set(test)))
    place = {index: place for place, index in enumerate(kept)}
    capture = replace(
        capture,
        views=tuple(replace(capture.views[index], c2w=c2w[index]) for index in kept),
        skipped=(*capture.skipped, *(Skipped(name, "a wrong camera") for name in verdict.left_out)),
        notes=(*capture.notes, *verdict.notes),
    )
    train, test = ([place[index] for index in split if index not in wrong] for split in (train, test))
    check_parallax(capture.views, capture.source)
    return CheckedCapture(capture, train, test, verdict)


def check_training_views(count: int, capture: Path | None) -> None:
    if count < MIN_VIEWS:
        raise InputError(
            f"{capture}: too few views: the split leaves {count} to train on, and at least {MIN_VIEWS} "
            "are needed. Add photographs, or change the split, as with --pipeline.datamanager.test-every 0."
        )
