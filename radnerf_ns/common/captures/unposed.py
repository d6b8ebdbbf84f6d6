"""The photographs of a capture that no frame lists, such as those that COLMAP did not register."""

import os
from pathlib import Path

from radnerf_ns.common.captures.files import list_files, visible
from radnerf_ns.common.captures.locate import holds_photographs, split_reduction
from radnerf_ns.common.captures.names import as_path, image_key
from radnerf_ns.common.captures.records import Capture


def photographs_without_pose(capture: Capture) -> list[str]:
    """Images beside the views, in any format, named as the views are."""
    files = [file for view in capture.views for file in (view.image, view.mask, view.depth, view.labels) if file]
    used = {(file.parent, image_key(file.name)) for file in files}
    listed = {image_key(as_path(frame.name).name.removesuffix(".txt")) for frame in capture.skipped}
    first = capture.views[0]
    root = first.image.parents[first.name.count("/")]
    folders = {view.image.parent for view in capture.views}
    rigs = {folder.parent for folder in folders if split_reduction(folder.parent.name)[0] == "images"}
    folders |= {other for rig in rigs if rig.parent in capture.source.parents for other in _subfolders(rig)}
    return [
        Path(os.path.relpath(image, root)).as_posix()
        for folder in sorted(folders)
        for image in list_files(folder)
        if (key := image_key(image.name)) not in listed and (folder, key) not in used and holds_photographs(image.name)
    ]


def _subfolders(images: Path) -> list[Path]:
    """One for each camera of a rig, of which a whole one may lack poses."""
    return [folder for folder in visible(images) if folder.is_dir() and holds_photographs(folder.name)]
