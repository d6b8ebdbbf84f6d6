"""docs/architecture.md against the code."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/architecture.md").read_text()


def table(heading):
    return re.search(rf"^\| {re.escape(heading)} \|.*?\n\n", PAGE, re.MULTILINE | re.DOTALL)[0].splitlines()[2:-1]


@pytest.mark.parametrize("package", ["radnerf_ns/common/", "radnerf_ns/", "gnt_pretrain_ns/"])
def test_the_folders_are_all_listed(package):
    listed = {name for row in table(f"`{package}`") for name in re.findall(r"`(\w+)/?`", row.split("|")[1])}
    present = {path.relative_to(ROOT / package).parts[0].removesuffix(".py") for path in (ROOT / package).rglob("*.py")}
    assert listed == present - {"__init__", "common"}


@pytest.mark.parametrize(
    ("paper", "package"), [("Rad-NeRF", "radnerf_ns"), ("GNT, and NeRF as Pretraining", "gnt_pretrain_ns")]
)
def test_each_equation_leads_to_its_function(paper, package):
    for row in table(paper):
        names = re.findall(r"`([\w./]+)`", row.split("|")[2])
        code = "".join((ROOT / package / name).read_text() for name in names if name.endswith(".py"))
        for name in (name.split(".")[-1] for name in names if not name.endswith(".py")):
            assert re.search(rf"(def|class) {name}\b", code), (name, row)
