"""From a folder to a `Capture`: the checks that every layout shares."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from radnerf_ns.common.captures.files import DamagedFileError, parsing, passed_over
from radnerf_ns.common.captures.images import checked_size
from radnerf_ns.common.captures.labels.unlisted import with_unlisted_labels
from radnerf_ns.common.captures.layouts import LAYOUTS, capture_folder
from radnerf_ns.common.captures.lens import Lens, Size, in_pixels
from radnerf_ns.common.captures.limits import check_view_count
from radnerf_ns.common.captures.masks import unlisted_masks
from radnerf_ns.common.captures.names import a_few, image_names, natural_key
from radnerf_ns.common.captures.poses import with_unit_axes
from radnerf_ns.common.captures.records import Capture, Frame, Listing, Skipped, View, names_by_reason
from radnerf_ns.common.captures.split import DEFAULT_TEST_EVERY, every_nth
from radnerf_ns.common.captures.unposed import photographs_without_pose
from radnerf_ns.common.errors import InputError

MIN_VIEWS = 2


class NoCaptureError(InputError):
    """The folder holds no layout's files, as opposed to damaged ones."""


def read_capture(path: Path | str, *, find_masks: bool = True) -> Capture:
    """Reads the cameras of a capture, given its folder or its file of poses. Of the photographs it reads only headers.

    Without `find_masks`, only the masks that the layout itself provides for count.
    """
    path = Path(path).expanduser().resolve()
    layout, listing = _recognise(path)
    check_view_count(listing.source, len(listing.frames))
    frames, skipped = _usable(listing)
    notes = (*_summarise(skipped), *listing.notes)
    if len(frames) < MIN_VIEWS:
        raise InputError(
            f"{listing.source}: too few views: {len(frames)} of {len(listing.frames)} listed can be used, and at least "
            f"{MIN_VIEWS} are needed. Put the images in the capture's folder, or make poses for more photographs with "
            "`radnerf pose`." + "".join(f"\n{note}" for note in notes)
        )
    unmasked = [image for image, frame in frames.items() if not frame.mask and (find_masks or layout == "COLMAP")]
    masks, mask_notes = unlisted_masks(unmasked, capture_folder(path), listing.source)
    views, lens_notes = _views(frames, masks)
    if not _may_be_an_inverted_orbit(views):
        check_parallax(views, listing.source)
    capture = Capture(
        layout,
        listing.source,
        _with_default_split(views),
        skipped,
        (*notes, *mask_notes, *lens_notes),
        listing.depth_bounds,
        listing.legend,
        listing.points,
    )
    if "labels" not in listing.faulty and not any(view.labels for view in views):
        capture = with_unlisted_labels(capture, capture_folder(path))
    if unposed := photographs_without_pose(capture):
        line = f"{len(unposed)} of {len(unposed) + len(views)} photographs have no pose ({a_few(unposed)})"
        return replace(capture, notes=(*capture.notes, line))
    return capture


def _recognise(path: Path) -> tuple[str, Listing]:
    """The first layout whose poses are whole and whose images are there, else the first whose poses are there.

    Only damaged files are passed over. Whole ones that ask for what cannot be done, such as an absent mask or an
    unsupported lens, stop the search: another layout would train without that.
    """
    if not path.exists():
        raise InputError(f"{path}: no such folder or file. Pass the capture's folder with --data.")
    damage: dict[str, DamagedFileError] = {}
    without_images = []
    for name, read in LAYOUTS.items():
        try:
            with parsing(path, f"a capture in the {name} layout"):
                listing = read(path)
        except DamagedFileError as error:
            damage[name] = error
            continue
        except InputError as error:
            raise next(iter(damage.values()), error) from None
        if listing is not None:
            if any(frame.image for frame in listing.frames):
                notes = [passed_over(f"{other} and read {name}", error) for other, error in damage.items()]
                return name, replace(listing, notes=(*notes, *listing.notes))
            without_images.append((name, listing))
    if damage:
        raise next(iter(damage.values()))
    if without_images:
        return without_images[0]
    raise NoCaptureError(
        f"{path}: found no camera poses in any known layout ({', '.join(LAYOUTS)}). Pass the folder that holds both "
        "poses and images, or make poses with `radnerf pose PHOTOS OUT`."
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


def _views(frames: dict[Path, Frame], masks: dict[Path, Path]) -> tuple[list[View], list[str]]:
    """In natural name order, and a note if any had its intrinsics as fractions."""
    views, scaled = [], []
    for (image, frame), name in zip(frames.items(), image_names(list(frames)), strict=True):
        stated, size = _lens_and_size(frame, image)
        lens = in_pixels(stated).resized(size)
        if in_pixels(stated) != stated:
            scaled.append(lens)
        if mask := frame.mask or masks.get(image):
            checked_size(mask, size, is_mask=True)
        views.append(View(name, image, frame.c2w, lens, mask, frame.role, frame.depth, frame.labels))
    notes = [
        f"The intrinsics of {len(scaled)} views are fractions of the image, and were scaled to pixels: focal length "
        f"{lens.fx:.5g} {lens.fy:.5g}, principal point {lens.cx:.5g} {lens.cy:.5g}."
        for lens in scaled[:1]
    ]
    return sorted(views, key=lambda view: (natural_key(view.name), view.name)), notes


def _lens_and_size(frame: Frame, image: Path) -> tuple[Lens, Size]:
    if isinstance(frame.lens, Lens):
        return frame.lens, checked_size(image, frame.lens.size)
    size = checked_size(image)
    return frame.lens(size), size


def _may_be_an_inverted_orbit(views: list[View]) -> bool:
    """World-to-camera matrices of cameras that circle the origin share one translation, along z."""
    x, y, z = np.abs(views[0].c2w[:, 3])
    return bool(x + y < 1e-6 * z)


def check_parallax(views: Sequence[View], source: Path) -> None:
    positions = np.array([view.c2w[:, 3] for view in views])
    if np.ptp(positions, axis=0).max() <= 1e-12 * np.abs(positions).max():
        raise InputError(
            f"{source}: all cameras are at one point, so nothing shows depth. "
            "Move between photographs, and make poses with `radnerf pose`."
        )


def _with_default_split(views: list[View]) -> tuple[View, ...]:
    if any(view.role == "test" for view in views):
        return tuple(views)
    test = every_nth(len(views), DEFAULT_TEST_EVERY)
    return tuple(replace(view, role="test") if i in test else view for i, view in enumerate(views))
