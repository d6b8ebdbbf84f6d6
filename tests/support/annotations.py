"""The known scene with labels and depth."""

import cv2
import numpy as np

from radnerf_ns.common.captures.annotations import Legend
from tests.support.captures import COUNT, KnownScene, edit_json, write_transforms

LABELS = np.array([[0, 1, 2], [2, 255, 0]])
LEGEND = Legend(("floor", "wall", "cat"))


def save(path, values):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, values)
    else:
        cv2.imwrite(str(path), values)
    return path


def write_annotated(root, frames=(2, 5), **top):
    """These frames have labels and depth."""

    def edit(top):
        for i in frames:
            save(root / f"labels/{i}.png", np.uint8(LABELS))
            save(root / f"depth/{i}.npy", np.full((2, 3), i, np.float32))
            top["frames"][COUNT - 1 - i].update(label_file_path=f"labels/{i}.png", depth_file_path=f"depth/{i}.npy")

    write_transforms(root, KnownScene(), **{"classes": LEGEND.classes, **top})
    edit_json(root / "transforms.json", edit)
