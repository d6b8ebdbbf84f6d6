"""Keeps a posed capture's masks and labels in step with those beside its photographs, and never undoes an edit."""

import hashlib
import json
import shutil
from functools import partial
from pathlib import Path

from radnerf_ns.common.captures.files import read_json, visible
from radnerf_ns.common.captures.labels.files import LABEL_FOLDER
from radnerf_ns.common.captures.masks import MASK_FOLDER
from radnerf_ns.common.captures.names import a_few, is_dynamic_mask
from radnerf_ns.common.errors import note
from radnerf_ns.common.whole_files import write_whole

_RECORD = ".copied"
"""The digest that each copy had when it was made."""


def copy_annotations(source: Path, photographs: Path, capture: Path) -> None:
    """Copies follow their originals, also when those are deleted, unless they were changed themselves."""
    record, originals = capture / _RECORD, _originals(source, photographs)
    copied: dict[str, str] = read_json(record) if record.exists() else {}
    conflicts = []
    for name in sorted(originals.keys() | copied.keys()):
        copy, wanted, last = capture / name, _digest(originals.get(name)), copied.get(name)
        if wanted == last:
            continue
        if _digest(copy) not in (last, wanted, None):
            conflicts.append(name)
        elif wanted is None:
            copy.unlink(missing_ok=True)
            del copied[name]
        else:
            write_whole(copy, partial(shutil.copyfile, originals[name]))
            copied[name] = wanted
    write_whole(record, lambda file: file.write_text(json.dumps(copied)))
    if conflicts:
        note(
            f"Changed both in {source} and in {capture}, whose files are used until you delete them: {a_few(conflicts)}"
        )


def _originals(source: Path, photographs: Path) -> dict[str, Path]:
    """By their copies' names. Those are where the capture's reader looks."""
    found: dict[str, Path] = {}
    for folder in {photographs, source}:
        for each in visible(folder):
            suffix = each.suffix.lower()
            is_of_an_image = each.is_file() and (is_dynamic_mask(each) or suffix == ".json")
            place = "images/" if folder != source or (folder == photographs and is_of_an_image) else ""
            if each.is_dir() and (MASK_FOLDER.fullmatch(each.name) or LABEL_FOLDER.fullmatch(each.name)):
                files = filter(Path.is_file, each.rglob("[!.]*"))
                found |= {place + file.relative_to(folder).as_posix(): file for file in files}
            elif (is_of_an_image or suffix == ".txt") and each.name != "transforms.json":
                found[place + each.name] = each
    return found


def _digest(file: Path | None) -> str | None:
    return hashlib.sha1(file.read_bytes()).hexdigest() if file and file.is_file() else None
