"""Signs of life during long work: a bar on a terminal, and a line now and then in a file."""

import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic

from nerfstudio.utils.rich_utils import CONSOLE
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn

Show = Callable[[float | None, str], None]
"""Takes the share that is done, if it is known, and words about it."""

FIRST_LINE_AFTER, _MOST_BETWEEN_LINES = 2.0, 30.0
"""In seconds. The gaps double in between, so that a day's log stays short."""


class _ErrorConsole(Console):
    def on_broken_pipe(self) -> None:
        """rich would silence the standard output instead."""
        self.quiet = True


STDERR = _ErrorConsole(stderr=True, soft_wrap=True)
"""For commands whose output a program may read."""

_bars: list[Progress] = []
"""The one that is open, if any. Work within other work adds a row to it."""


@contextmanager
def waiting(title: str, console: Console = CONSOLE) -> Iterator[Show]:
    """Shows `title` while the block runs. Only the main thread's work is shown, as the others work for it."""
    if threading.current_thread() is not threading.main_thread():
        yield lambda share, detail: None
        return
    with ExitStack() as stack:
        if not _bars:
            _bars.append(stack.enter_context(_display(console)))
            stack.callback(_bars.clear)
        bar = _bars[0]
        task = bar.add_task(title, total=None, detail="")
        stack.callback(bar.remove_task, task)
        yield lambda share, detail: bar.update(task, total=None if share is None else 1, completed=share, detail=detail)


def counted[T](
    items: Iterable[T], title: str, total: int | None = None, console: Console = CONSOLE
) -> Generator[T, None, None]:
    """The items, while showing how many have come."""
    with waiting(title, console) as show:
        for count, item in enumerate(items, 1):
            yield item
            show(count / total if total else None, f"{count:,} of {total:,}" if total else f"{count:,} so far")


@contextmanager
def _display(console: Console) -> Iterator[Progress]:
    title, detail = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[detail]}"))
    columns = title, BarColumn(20), TaskProgressColumn(), TimeElapsedColumn(), TimeRemainingColumn(), detail
    shares_screen = not console.stderr or sys.stdout.isatty()
    bar = Progress(*columns, console=console, transient=True, refresh_per_second=2, redirect_stdout=shares_screen)
    if console.is_interactive:
        with bar:
            yield bar
        return
    is_over = threading.Event()
    lines = threading.Thread(target=_write_lines, args=(bar, is_over), name="progress", daemon=True)
    lines.start()
    try:
        yield bar
    finally:
        is_over.set()
        lines.join()


def _write_lines(bar: Progress, is_over: threading.Event) -> None:
    """Of the innermost work. The gaps start afresh with each that has not had a line."""
    gaps: dict[int, float] = {}
    last = monotonic()
    while not is_over.wait(FIRST_LINE_AFTER / 4):
        for task in bar.tasks[-1:]:
            if monotonic() - last >= (gap := gaps.get(task.id, FIRST_LINE_AFTER)):
                parts = f"{task.percentage:.0f}%" * bool(task.total), f"{task.elapsed:.0f} s", task.fields["detail"]
                line = f"{task.description}: {', '.join(filter(None, parts))}"
                bar.console.print(line.replace("\n", ", "), markup=False, highlight=False, emoji=False, soft_wrap=True)
                gaps[task.id], last = min(2 * gap, _MOST_BETWEEN_LINES), monotonic()
