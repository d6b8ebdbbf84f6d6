"""The file that says which class each value or colour of a label image is."""

import colorsys
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ImageColor

from radnerf_ns.common.captures.annotations import class_names
from radnerf_ns.common.captures.files import parsing, read_json
from radnerf_ns.common.captures.values import numbered_lines, on_line

CLASS_LISTS = ("classes.json", "classes.txt", "labelmap.txt", "class_names.txt", "label_names.txt", "labels.txt")
"""In order of preference. The third is CVAT's, and the last three are LabelMe's."""
_NO_CLASS = ("__ignore__", "_background_", "unlabelled", "unlabeled")
_LINE = re.compile(
    r"((?P<value>[0-9]+)([\s:,=]+(-\s+)?|[.)]\s+))?(?P<name>.+?)"
    r"([\s:,=]+((?P<hex>#[0-9a-fA-F]{6})|\(?(?P<rgb>[0-9]+([\s,]+[0-9]+){2})\)?)(:.*)?|:::)?"
)
_VALUE_LAST = re.compile(r"(?P<name>.+?)[\s:,=]+(?P<value>[0-9]+)")
_HEADER = re.compile(
    r"(?=.*(name|label|class))(\W*\b(id|index|value|name|label|class|r|g|b|red|green|blue|colou?r)\b){2,}\W*"
)
_GOLDEN_RATIO = (5**0.5 - 1) / 2

Colour = tuple[int, ...]


@dataclass(frozen=True)
class ClassList:
    path: Path
    names: tuple[str, ...]
    """By value. Empty for a value that means unknown."""
    colours: dict[Colour, int]
    """The value of each colour that the file states."""

    @property
    def is_of_predictions(self) -> bool:
        """`radnerf predict` writes JSON, and no annotation program does."""
        return self.path.suffix.lower() == ".json"


def read_class_list(path: Path) -> ClassList:
    with parsing(path, "a list of classes"):
        if path.suffix.lower() == ".json":
            found = ClassList(path, tuple(map(class_name, class_names(read_json(path)))), {})
        else:
            found = _from_lines(path)
        if not any(found.names):
            raise ValueError("it names no class")
    return found


def class_name(name: object) -> str:
    """Empty for the names that stand for unknown."""
    text = unicodedata.normalize("NFC", str(name).strip())
    return "" if name is None or text.lower() in _NO_CLASS else text


def palette(count: int) -> np.ndarray:
    """uint8 [count, 3], the colours of predictions. Hues are a golden ratio apart, so that any first few differ."""
    shades = ((0.6, 0.95), (0.9, 0.65), (0.35, 0.8))
    colours = [colorsys.hsv_to_rgb(index * _GOLDEN_RATIO % 1, *shades[index % 3]) for index in range(count)]
    return (255 * np.array(colours)).round().astype(np.uint8)


def _from_lines(path: Path) -> ClassList:
    names: dict[int, str] = {}
    colours: dict[Colour, int] = {}
    value = -1
    for line_number, line in _class_lines(path).items():
        match = _LINE.fullmatch(line)
        if not match or (match[0] == "__ignore__" and not names):  # LabelMe's -1
            continue
        # CVAT's lines have no value, so there a number starts the name.
        is_cvat = match[0].count(":") >= 3
        name = match[0].partition(":")[0] if is_cvat else match["name"]
        value = int(match["value"]) if match["value"] and not is_cvat else value + 1
        with on_line(line_number):
            if value in names:
                raise ValueError(f"the value {value} already has a class")
            # Programs fill what nobody painted with their background.
            names[value] = "" if name.lower() == "background" else class_name(name)
            if (colour := _colour(match)) and colours.setdefault(colour, value) != value:
                raise ValueError(f"{name} has the colour of an earlier line, {_written(colour)}")
    return ClassList(path, class_names({str(value): name for value, name in names.items()}), colours)


def _class_lines(path: Path) -> dict[int, str]:
    """By their numbers, without comments and a header, and with any value in front."""
    lines = {number: text for number, line in numbered_lines(path) if (text := line.strip()) and text[0] != "#"}
    if lines and _HEADER.fullmatch(lines[min(lines)].lower().replace("_", " ")):
        del lines[min(lines)]
    plain = {
        number: match
        for number, line in lines.items()
        if (parts := _LINE.fullmatch(line)) and parts["name"] == line and (match := _VALUE_LAST.fullmatch(line))
    }
    # `room 1` and `room 2` are two names.
    if len({match["name"] for match in plain.values()}) == len(lines):
        return {number: f"{match['value']} {match['name']}" for number, match in plain.items()}
    return lines


def _colour(line: re.Match[str]) -> Colour:
    """Empty if the line has none."""
    colour = ImageColor.getrgb(line["hex"]) if line["hex"] else tuple(map(int, re.findall("[0-9]+", line["rgb"] or "")))
    if max(colour, default=0) > 255:
        raise ValueError(f"{_written(colour)} is no colour: red, green and blue run from 0 to 255")
    return colour


def _written(colour: Sequence[int]) -> str:
    return ",".join(map(str, colour))
