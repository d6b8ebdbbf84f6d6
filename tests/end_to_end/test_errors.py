"""Bad input ends a command in one message, and a program can catch it."""

import subprocess
import sys

import pytest

from radnerf_ns.common.captures import read_capture
from radnerf_ns.common.errors import InputError


def test_a_program_catches_bad_input_as_any_other_exception(tmp_path):
    with pytest.raises(Exception, match=tmp_path.name) as caught:
        read_capture(tmp_path)
    assert isinstance(caught.value, InputError)


@pytest.mark.slow
def test_a_command_ends_with_the_message_alone(tmp_path):
    command = [sys.executable, "-c", "from radnerf_ns.cli import main; main()", "inspect", tmp_path / "missing"]
    ended = subprocess.run(command, capture_output=True, text=True)
    (line,) = ended.stderr.splitlines()
    assert ended.returncode == 1 and line.startswith(str(tmp_path / "missing"))
