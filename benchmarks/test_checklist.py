"""The checklist's runner, with parts that go wrong in every way."""

import fcntl
import os
import signal
import subprocess
import sys

import pytest

from benchmarks import gpu
from benchmarks.checklist import NOT_RUN, run_checklist

pytestmark = pytest.mark.slow


def sound():
    yield "sum", "4", True
    yield "tool", f"{NOT_RUN}: absent", None


def wrong():
    yield "sum", "5", False


def raising():
    yield "before", "1", True
    sys.exit("a command failed")


def crashing():
    yield "before", "1", True
    os.kill(os.getpid(), signal.SIGKILL)


def hanging(log):
    with log.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # held for as long as the command lives
        subprocess.run(["sh", "-c", "sleep 20; echo survived"], stdout=file)
    yield "done", "", True


def run(output, *names, arguments=(), limit_seconds=120):
    parts = [(name, (f"{__name__}:{name}", arguments)) for name in names]
    passed = run_checklist(parts, output, limit_seconds=limit_seconds, subject="all")
    return passed, [line.split("\t") for line in output.read_text().splitlines() if "\ttook\t" not in line]


def test_a_bad_part_fails_the_verdict_and_the_rest_go_on(tmp_path):
    passed, rows = run(tmp_path / "rows", "wrong", "raising", "crashing", "missing", "sound")
    assert not passed
    assert [row[:3] for row in rows[:5]] == [
        ["FAIL", "wrong", "sum"],
        ["pass", "raising", "before"],
        ["FAIL", "raising", "raised"],
        ["pass", "crashing", "before"],
        ["FAIL", "crashing", "crashed"],
    ]
    summary = "3 of 7 checks passed; failed in: wrong, raising, crashing, missing; not run: tool"
    assert rows[-1] == ["FAIL", "verdict", "all", summary]


def test_no_check_is_no_pass(tmp_path):
    assert not run(tmp_path / "rows")[0]


def test_sound_parts_pass(tmp_path):
    passed, rows = run(tmp_path / "rows", "sound")
    assert passed and rows[-1][:2] == ["pass", "verdict"]


def test_a_hanging_part_is_stopped_with_its_commands(tmp_path):
    log = tmp_path / "log"
    log.touch()
    passed, rows = run(tmp_path / "rows", "hanging", arguments=[log], limit_seconds=5)
    assert not passed and rows[-2][:3] == ["FAIL", "hanging", "stopped"]
    with log.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert not file.read()


@pytest.mark.parametrize(("name", "status"), [("sound", 0), ("wrong", 1), ("other", "There are: sound, wrong")])
def test_the_command_runs_the_chosen_part_and_exits_with_its_verdict(name, status, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(gpu, "all_parts", lambda *_: {key: (f"{__name__}:{key}", ()) for key in ("sound", "wrong")})
    with pytest.raises(SystemExit, match=f"{status}$"):
        gpu.checklist((name,), output=tmp_path / "rows")
