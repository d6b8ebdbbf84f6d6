"""Label files as annotation programs write them, for the known scene."""

import json

import numpy as np
from PIL import Image

from radnerf_ns.common.captures import read_capture
from radnerf_ns.common.captures.annotations import read_labels
from tests.support.captures import HEIGHT, WIDTH

CORNER = [[0, 0], [16, 0], [16, 8], [0, 8]]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content)
    if isinstance(content, Image.Image):
        content.save(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def shape(label, points, kind="polygon", **more):
    return {"label": label, "points": points, "group_id": None, "shape_type": kind, "flags": {}, **more}


def labelme(*shapes, size=(WIDTH, HEIGHT), image="elsewhere.jpg"):
    return {"shapes": shapes, "imagePath": image, "imageData": None, "imageWidth": size[0], "imageHeight": size[1]}


def coco(*annotations, size=(WIDTH, HEIGHT)):
    """Each annotation is a photograph's name, a class and a segmentation."""
    names, classes = (list(dict.fromkeys(entry[column] for entry in annotations)) for column in range(2))
    return {
        "categories": [{"id": 7 + i, "name": name} for i, name in enumerate([*classes, "never drawn"])],
        "images": [{"id": i, "file_name": name, "width": size[0], "height": size[1]} for i, name in enumerate(names)],
        "annotations": [
            {"image_id": names.index(name), "category_id": 7 + classes.index(label), "segmentation": segmentation}
            for name, label, segmentation in annotations
        ],
    }


def labels_of(path, size=None):
    """For each labelled view, by its name, each pixel's class, or "" if it is unknown."""
    capture = read_capture(path)
    names = np.array([*capture.legend.classes, ""])
    return {
        view.name: names[read_labels(view.labels, size or view.lens.size, capture.legend)]
        for view in capture.views
        if view.labels
    }


def boxes(*painted, size=(WIDTH, HEIGHT)):
    """What `labels_of` gives for boxes that are each a class, left, top, right and bottom."""
    names = np.full(size[::-1], "", "U20")
    for name, left, top, right, bottom in painted:
        names[top:bottom, left:right] = name
    return names
