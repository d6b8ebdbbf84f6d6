"""The depth maps and label images that a `transforms.json` lists.

Most runs use neither, so a fault in them leaves them out, with a note, and stops nothing.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from radnerf_ns.common.captures.annotations import Legend, class_names
from radnerf_ns.common.captures.files import parsing
from radnerf_ns.common.captures.layouts.transforms_lens import Entry
from radnerf_ns.common.captures.locate import locate_images
from radnerf_ns.common.captures.names import a_few
from radnerf_ns.common.captures.records import Listing
from radnerf_ns.common.captures.values import number, whole_number
from radnerf_ns.common.errors import InputError


def with_annotations(listing: Listing, entries: Sequence[Entry]) -> Listing:
    """The listing whose frames came from these entries, with their depth maps, label images and legend."""
    depth_keys = ("depth_file_path", "depth_path")  # nerfstudio's and instant-ngp's
    listing = _with_files(listing, entries, "depth", depth_keys, _with_depth_unit)
    return _with_files(listing, entries, "labels", ("label_file_path",), _with_classes)


def _with_files(
    listing: Listing,
    entries: Sequence[Entry],
    kind: str,
    keys: tuple[str, ...],
    explain: Callable[[Legend, Entry], Legend],
) -> Listing:
    """`kind` is a field of `Frame`."""
    listed = {i: str(entry[key]) for i, entry in enumerate(entries) for key in reversed(keys) if entry.get(key)}
    try:
        with parsing(listing.source, f"a description of {kind}"):
            legend = explain(listing.legend, entries[min(listed, default=0)] if entries else {})
            files = locate_images(listing.source.parent, list(listed.values()), renamed=False)
    except InputError as error:
        notes = [f"Left out the {kind}. {error}"]
        return replace(listing, notes=(*listing.notes, *notes), faulty=(*listing.faulty, kind)) if listed else listing
    frames, absent = list(listing.frames), []
    for (index, name), file in zip(listed.items(), files, strict=True):
        if file and file != frames[index].image:  # an absent a.png is not the photograph a.jpg
            change: dict[str, Any] = {kind: file}
            frames[index] = replace(frames[index], **change)
        elif frames[index].image:
            absent.append(name)
    notes = [f"Left out the {kind} of {len(absent)} frames, whose files are absent ({a_few(absent)})"] if absent else []
    return replace(listing, frames=frames, notes=(*listing.notes, *notes), legend=legend)


def _with_depth_unit(legend: Legend, entry: Entry) -> Legend:
    if (unit := entry.get("depth_unit_scale_factor", entry.get("integer_depth_scale"))) is None:
        return legend
    if not 0 < number(unit, "depth_unit_scale_factor") < math.inf:
        raise ValueError(f"depth_unit_scale_factor is {unit}, and must be positive")
    return replace(legend, depth_unit=float(unit))


def _with_classes(legend: Legend, entry: Entry) -> Legend:
    classes, ignore = class_names(entry.get("classes", [])), entry.get("ignore_label")
    if isinstance(ignore, dict | list):
        raise ValueError("ignore_label must be one number")
    return replace(legend, classes=classes, ignore=None if ignore is None else whole_number(ignore, "ignore_label"))
