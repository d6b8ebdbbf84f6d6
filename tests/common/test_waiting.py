import io
import time

import pytest
from rich.console import Console

from radnerf_ns.common import waiting


@pytest.fixture
def log(monkeypatch):
    monkeypatch.setattr(waiting, "FIRST_LINE_AFTER", 0.02)
    return Console(file=io.StringIO())


def await_words(console, words):
    for _ in range(3000):
        if words in console.file.getvalue():
            return
        time.sleep(0.01)
    raise AssertionError(f"{words!r} is not in {console.file.getvalue()!r}")


def test_a_file_gets_plain_lines_of_the_innermost_work(log):
    with waiting.waiting("Training [red]", log) as show:
        show(0.25, "step 5\nrgb 1e-2")
        await_words(log, "Training [red]: 25%, ")
        for item in waiting.counted("ab", "Scoring", 2):
            if item == "b":
                await_words(log, "s, 1 of 2\n")
        show(0.5, "step 10")
        await_words(log, "s, step 10\n")
    assert "s, step 5, rgb 1e-2\n" in log.file.getvalue() and "\x1b" not in log.file.getvalue()


def test_short_work_prints_nothing(monkeypatch):
    monkeypatch.setattr(waiting, "FIRST_LINE_AFTER", 600)
    log = Console(file=io.StringIO())
    assert list(waiting.counted(range(3), "Counting", 3, log)) == [0, 1, 2]
    assert log.file.getvalue() == ""


def test_an_error_ends_the_display(log):
    with pytest.raises(ZeroDivisionError):
        for item in waiting.counted([0], "Dividing", console=Console(file=io.StringIO())):
            1 / item
    with waiting.waiting("Next", log):
        await_words(log, "Next: ")
