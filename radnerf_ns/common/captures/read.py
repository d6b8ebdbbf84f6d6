"""From a folder to a `Capture`: the checks that every layout shares."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from radnerf_ns.common.captures.files import parsing
from radnerf_ns.common.captures.images import checked_size
from radnerf_ns.common.captures.layouts import LAYOUTS
from radnerf_ns.common.captures.lens import Lens
from radnerf_ns.common.captures.limits import check_view_count
from radnerf_ns.common.captures.names import a_few, image_names, natural_key
from radnerf_ns.common.captures.poses import with_unit_axes
from radnerf_ns.common.captures.records import Capture, Frame, Listing, Skipped, View, names_by_reason
from radnerf_ns.common.captures.split import DEFAULT_TEST_EVERY, every_nth
from radnerf_ns.common.errors import InputError

MIN_VIEWS = 2


class NoCaptureError(InputError):
    """The folder holds no layout's files, as opposed to damaged ones."""


def read_capture(path: Path | str) -> Capture:
    """Reads the cameras of a capture, given its folder or its file of poses. Of the images it reads only headers."""
    layout, listing = _recognise(Path(path).expanduser().resolve())
    check_view_count(listing.source, len(listing.frames))
    frames, skipped = _usable(listing)
    notes = (*_summarise(skipped), *listing.notes)
    if len(frames) < MIN_VIEWS:
        raise InputError(
            f"{listing.source}: too few views: {len(frames)} of {len(listing.frames)} listed can be used, and at least "
            f"{MIN_VIEWS} are needed. Put the images in the capture's folder, or make poses for more photographs with "
            "`ns-process-data`." + "".join(f"\n{note}" for note in notes)
        )
    views = list(map(_view, frames.values(), frames, image_names(list(frames))))
    views.sort(key=lambda view: (natural_key(view.name), view.name))
    _check_parallax(views, listing.source)
    return Capture(
        layout,
        listing.source,
        _with_default_split(views),
        skipped,
        notes,
        listing.depth_bounds,
        listing.legend,
        listing.points,
    )


def _recognise(path: Path) -> tuple[str, Listing]:
    """The first layout whose poses and images are there, else the first whose poses are."""
    if not path.exists():
        raise InputError(f"{path}: no such folder or file. Pass the capture's folder with --data.")
    without_images = []
    for name, read in LAYOUTS.items():
        with parsing(path, f"a capture in the {name} layout"):
            listing = read(path)
        if listing is not None:
            if any(frame.image for frame in listing.frames):
                return name, listing
            without_images.append((name, listing))
    if without_images:
        return without_images[0]
    raise NoCaptureError(
        f"{path}: found no camera poses in any known layout ({', '.join(LAYOUTS)}). Pass the folder that holds both "
        "poses and images, or make poses with `ns-process-data images` or `ns-process-data video`."
    )


def _usable(listing: Listing) -> tuple[dict[Path, Frame], tuple[Skipped, ...]]:
    """The frames that have an image and a pose, by image, and the others."""
    frames: dict[Path, Frame] = {}
    skipped = []
    for frame in listing.frames:
        if frame.image is None:
            skipped.append(Skipped(frame.listed, "no image file"))
        elif (c2w := with_unit_axes(frame.c2w)) is None:
            skipped.append(Skipped(frame.listed, "no valid pose"))
        else:
            earlier = frames.get(frame.image)
            if earlier and not np.allclose(earlier.c2w, c2w, rtol=0, atol=1e-6):
                raise InputError(f"{listing.source}: {frame.image} is listed with two different poses. Remove one.")
            if not earlier or frame.role == "test":  # an image in both splits must not train
                frames[frame.image] = replace(frame, c2w=c2w)
    return frames, tuple(skipped)


def _summarise(skipped: tuple[Skipped, ...]) -> list[str]:
    groups = [f"{len(names)} with {reason} ({a_few(names)})" for reason, names in names_by_reason(skipped).items()]
    return [f"Skipped frames: {'; '.join(groups)}"] if groups else []


def _view(frame: Frame, image: Path, name: str) -> View:
    if isinstance(frame.lens, Lens):
        lens, size = frame.lens, checked_size(image, frame.lens.size)
    else:
        size = checked_size(image)
        lens = frame.lens(size)
    if frame.mask:
        checked_size(frame.mask, size)
    return View(name, image, frame.c2w, lens.resized(size), frame.mask, frame.role, frame.depth, frame.labels)


def _check_parallax(views: list[View], source: Path) -> None:
    positions = np.array([view.c2w[:, 3] for view in views])
    if np.ptp(positions, axis=0).max() <= 1e-12 * np.abs(positions).max():
        raise InputError(
            f"{source}: all cameras are at one point, so nothing shows depth. "
            "Move between photographs, and make poses with `ns-process-data`."
        )


def _with_default_split(views: list[View]) -> tuple[View, ...]:
    if any(view.role == "test" for view in views):
        return tuple(views)
    test = every_nth(len(views), DEFAULT_TEST_EVERY)
    return tuple(replace(view, role="test") if i in test else view for i, view in enumerate(views))
