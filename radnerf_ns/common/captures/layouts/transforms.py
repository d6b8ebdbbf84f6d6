"""`transforms.json`, as nerfstudio and instant-ngp write it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from radnerf_ns.common.captures.files import first_existing, parsing, read_json
from radnerf_ns.common.captures.layouts.spaces import SPACES_FILE
from radnerf_ns.common.captures.layouts.transforms_annotations import with_annotations
from radnerf_ns.common.captures.layouts.transforms_lens import Entry, entry_of, lens_of, with_matrix_spelled_out
from radnerf_ns.common.captures.lens import Lens, Size
from radnerf_ns.common.captures.limits import check_view_count
from radnerf_ns.common.captures.locate import locate_images
from radnerf_ns.common.captures.names import a_few, as_path, match_names
from radnerf_ns.common.captures.points import Points, ply_points
from radnerf_ns.common.captures.poses import as_pose
from radnerf_ns.common.captures.records import Frame, Listing, Role
from radnerf_ns.common.captures.values import as_list, as_object, numbers
from radnerf_ns.common.errors import InputError

BLENDER_FILES = ("transforms_train.json", "transforms_test.json", "transforms_val.json")


def read(path: Path) -> Listing | None:
    """Lists a folder's `transforms.json`, or a JSON file of any name."""
    source = path if path.suffix.lower() == ".json" else path / "transforms.json"
    if not source.is_file() or source.name in (*BLENDER_FILES, SPACES_FILE):
        return None
    (entries,), (frames,) = read_frames([source])
    return with_annotations(Listing(source, frames, points=listed_points(source, entries)), entries)


def listed_points(source: Path, entries: Sequence[Entry]) -> Points | None:
    """nerfstudio writes them in the frame of the matrices: `applied_transform` has been applied to both."""
    if not entries or "ply_file_path" not in entries[0]:
        return None
    listed = as_path(str(entries[0]["ply_file_path"]))
    return ply_points(first_existing(source.parent, str(listed)) or source.parent / listed.name)


def read_frames(sources: Sequence[Path]) -> tuple[list[list[Entry]], list[list[Frame]]]:
    """The entries and the frames of each of these files, which lie in one folder."""
    entries = [_entries(source) for source in sources]
    root, everything = sources[0].parent, [entry for group in entries for entry in group]
    images = iter(locate_images(root, [entry["file_path"] for entry in everything]))
    mask_paths = [str(entry["mask_path"]) for entry in everything if entry.get("mask_path")]
    masks = dict(zip(mask_paths, locate_images(root, mask_paths, renamed=False), strict=True))
    return entries, [
        _with_listed_split([_frame(source, entry, next(images), masks) for entry in group], group, source)
        for source, group in zip(sources, entries, strict=True)
    ]


def _entries(source: Path) -> list[Entry]:
    with parsing(source, "JSON with a list of frames"):
        top: Entry = as_object(read_json(source), "the file")
        check_view_count(source, len(frames := as_list(top["frames"], "frames")))
        top = with_matrix_spelled_out(top)
    return [_entry(source, place, frame, top) for place, frame in enumerate(frames, 1)]


def _entry(source: Path, place: int, frame: object, top: Entry) -> Entry:
    with parsing(f"{source}, entry {place} of frames", "a frame"):
        own = with_matrix_spelled_out(as_object(frame, "frames"))
        return entry_of({**own, "file_path": str(own["file_path"])}, top)


def _frame(source: Path, entry: Entry, image: Path | None, masks: Mapping[str, Path | None]) -> Frame:
    listed, mask_path = entry["file_path"], str(entry.get("mask_path", ""))
    if image and mask_path and not masks[mask_path]:
        raise InputError(f"{source}: the mask {mask_path} is absent. Restore it, or remove that mask_path.")

    def lens(size: Size | None) -> Lens:
        with parsing(f"{source}, frame {listed}", "a camera"):
            return lens_of(entry, size)

    with parsing(f"{source}, frame {listed}", "a pose"):
        c2w = as_pose(numbers(entry.get("transform_matrix", [None] * 12), "transform_matrix"))
    return Frame(listed, image, c2w, lens(None) if "w" in entry and "h" in entry else lens, masks.get(mask_path))


def _with_listed_split(frames: list[Frame], entries: list[Entry], source: Path) -> list[Frame]:
    """Applies nerfstudio's `train_filenames`, `val_filenames` and `test_filenames`."""

    def listed(split: str) -> set[int]:
        key = f"{split}_filenames"
        with parsing(source, "a split"):
            names = [str(name) for name in as_list(entries[0].get(key, []), key)] if entries else []
        if not names:
            return set()
        matches = match_names(names, [frame.listed for frame in frames])
        if not any(matches.values()):
            raise InputError(f"{source}: {key} names no frame ({a_few(names)}). Use the frames' file_path.")
        return {index for indices in matches.values() for index in indices}

    everything = set(range(len(frames)))
    train = listed("train") or everything
    test = listed("test") or listed("val") or everything - train
    roles: dict[int, Role] = {**dict.fromkeys(train, "train"), **dict.fromkeys(test, "test")}
    return [replace(frame, role=roles.get(i, "unused")) for i, frame in enumerate(frames)]
