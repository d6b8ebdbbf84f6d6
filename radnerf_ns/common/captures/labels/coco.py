"""COCO's JSON, as CVAT and others export it: one file of polygons and masks for many photographs."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from radnerf_ns.common.captures.files import parsing
from radnerf_ns.common.captures.labels.class_lists import class_name
from radnerf_ns.common.captures.labels.shapes import Drawing, Polygon, Runs, Shape, as_points, as_size
from radnerf_ns.common.captures.lens import Size
from radnerf_ns.common.captures.names import as_path
from radnerf_ns.common.captures.values import as_list, as_object, numbers, quoted

_DIGIT_BITS = 5


def is_coco(top: dict[str, Any]) -> bool:
    return top.keys() >= {"images", "annotations"}


def read_coco(path: Path, top: dict[str, Any]) -> tuple[list[Drawing], list[str]]:
    """A drawing for each photograph that has shapes, and notes."""
    with parsing(path, "COCO's JSON"):
        images = _by_id(top["images"], "images")
        categories = _by_id(top.get("categories", []), "categories")
        entries = as_list(top["annotations"], "annotations")
    objects = defaultdict(list)
    for place, entry in enumerate(entries, 1):
        with parsing(f"{path}, entry {place} of annotations", "an annotation"):
            if segmentation := as_object(entry, "annotations").get("segmentation"):
                image = _looked_up(entry, "image_id", images)
                name = class_name(_looked_up(entry, "category_id", categories)["name"])
                if parts := _shapes(segmentation, as_size(image, "width", "height")):
                    objects[str(image["id"])].append((name, parts))
    with parsing(path, "COCO's JSON"):
        drawings = [_drawing(path, images[image_id], found) for image_id, found in objects.items()]
    boxes = len(entries) - sum(map(len, objects.values()))
    note = f"Left out {boxes} annotations of {path} that have no polygon or mask. A box holds more than its object."
    return drawings, [note] if boxes else []


def _drawing(path: Path, image: dict[str, Any], objects: list[tuple[str, list[Polygon] | list[Runs]]]) -> Drawing:
    """COCO has no order of depth. With the smaller on top, a rug shows on the floor that is outlined around it."""
    objects = sorted(objects, key=lambda found: -sum(part.area for part in found[1]))
    shapes: list[tuple[str, Shape]] = [(name, part) for name, parts in objects for part in parts]
    photograph = as_path(str(image["file_name"]))
    return Drawing(Path(f"{path}#{image['id']}"), photograph, as_size(image, "width", "height"), shapes)


def _by_id(value: Any, name: str) -> dict[str, dict[str, Any]]:
    entries = {str(as_object(entry, name)["id"]): entry for entry in as_list(value, name)}
    if len(entries) < len(value):
        raise ValueError(f"two of its {name} have the same id")
    return entries


def _looked_up(entry: dict[str, Any], key: str, by_id: dict[str, dict[str, Any]]) -> dict[str, Any]:
    if str(entry[key]) not in by_id:
        raise ValueError(f"the file does not list its {key}, {quoted(entry[key])}")
    return by_id[str(entry[key])]


def _shapes(segmentation: Any, size: Size) -> list[Polygon] | list[Runs]:
    if not isinstance(segmentation, dict):
        parts = as_list(segmentation, "segmentation")
        outlines = parts if isinstance(parts[0], list) else [parts]
        return [Polygon(as_points(outline, "segmentation")) for outline in outlines if outline]
    counts = segmentation["counts"]
    lengths = np.array(_decompressed(counts)) if isinstance(counts, str) else numbers(counts, "counts")
    is_whole = lengths.sum() == size[0] * size[1] and (lengths >= 0).all()
    if not is_whole or tuple(numbers(segmentation["size"], "size")) != size[::-1]:
        raise ValueError(f"its mask does not have the size of its image, {size[0]}x{size[1]}")
    return [Runs(lengths.cumsum().astype(np.int64), size)]


def _decompressed(counts: str) -> list[int]:
    """The lengths of the runs.

    A character, less "0", is five bits of a signed number, lowest first, and a sixth that says more follow. From the
    fourth on, a number is the difference from the length two before it.
    """
    lengths: list[int] = []
    number = bits = 0
    for character in counts:
        has_more, digit = divmod(ord(character) - ord("0"), 2**_DIGIT_BITS)
        number += digit << bits
        bits += _DIGIT_BITS
        if not has_more:
            signed = number - 2**bits * (number >> (bits - 1))
            lengths.append(signed + (lengths[-2] if len(lengths) >= 3 else 0))
            number = bits = 0
    return lengths
