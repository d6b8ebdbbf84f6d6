"""The photographs of a capture that no frame lists, such as those that COLMAP did not register."""

from radnerf_ns.common.captures.files import list_files
from radnerf_ns.common.captures.locate import holds_photographs
from radnerf_ns.common.captures.names import as_path, image_key
from radnerf_ns.common.captures.records import Capture


def photographs_without_pose(capture: Capture) -> list[str]:
    """Images beside the views, in any format, named as the views are."""
    files = [file for view in capture.views for file in (view.image, view.mask, view.depth, view.labels) if file]
    used = {(file.parent, image_key(file.name)) for file in files}
    listed = {image_key(as_path(frame.name).name.removesuffix(".txt")) for frame in capture.skipped}
    first = capture.views[0]
    root = first.image.parents[first.name.count("/")]
    return [
        image.relative_to(root).as_posix()
        for folder in sorted({view.image.parent for view in capture.views})
        for image in list_files(folder)
        if (key := image_key(image.name)) not in listed and (folder, key) not in used and holds_photographs(image.name)
    ]
