"""The command, and its table in the terminal."""

from pathlib import Path

from nerfstudio.utils.rich_utils import CONSOLE
from rich.table import Table
from rich.text import Text

from radnerf_ns.commands.report.page import TITLE, page_of
from radnerf_ns.commands.report.summary import Row, score_rows, summarise
from radnerf_ns.common.errors import InputError, check_writable, writing
from radnerf_ns.common.runs.config_file import config_file
from radnerf_ns.common.whole_files import write_whole


def report(runs: list[Path], page: Path) -> None:
    """Scores each run as `ns-eval` does."""
    if not runs:
        raise InputError("Name one run or more.")
    _check_page(page)
    summaries = [summarise(file) for file in list(map(config_file, runs))]
    CONSOLE.print(_table([summary.name for summary in summaries], score_rows(summaries)))
    write_whole(page.resolve(), lambda file: file.write_text(page_of(summaries), encoding="utf-8", errors="replace"))
    CONSOLE.print(Text(f"Wrote {page}"), soft_wrap=True)


def _check_page(page: Path) -> None:
    with writing(page, remedy := "Choose another --output."):
        is_taken = page.exists() and not (page.is_file() and TITLE.encode() in page.read_bytes()[:200])
        if is_taken or not page.parent.is_dir():
            raise InputError(f"{page}: give --output a new file in a folder that exists, or an earlier report.")
    check_writable(page.resolve().parent, remedy)


def _table(names: list[str], rows: list[Row]) -> Table:
    table = Table("")
    for name in names:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        cells = (Text(cell, "bold" if run in row.best else "") for run, cell in enumerate(row.cells))
        table.add_row(Text(row.heading), *cells)
    return table
