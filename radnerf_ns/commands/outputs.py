"""What the commands that make a file of a run begin with."""

from pathlib import Path

from radnerf_ns.api import Run
from radnerf_ns.common.errors import InputError, check_writable


def check_new_file(out: Path, suffixes: tuple[str, ...]) -> None:
    if out.suffix.lower() not in suffixes:
        raise InputError(f"{out}: give a name that ends in {', '.join(suffixes)}.")
    if out.exists():
        raise InputError(f"{out} is already there, and would be overwritten. Remove it or choose another name.")
    check_writable(out)


def opened_run(run: Path, scene: str | None) -> Run:
    try:
        return Run(run, scene)
    except ValueError as error:
        raise InputError(str(error)) from None
