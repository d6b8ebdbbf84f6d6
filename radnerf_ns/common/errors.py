"""The error that users can mend themselves."""

from collections.abc import Mapping
from functools import cache
from operator import attrgetter


class InputError(SystemExit, Exception):
    """Input that cannot be used. The message names the file, the cause and the remedy.

    As a `SystemExit` it ends any stock `ns-*` command with that message, exit status 1 and no traceback. As an
    `Exception` it is caught by a program's `except Exception`.
    """


def check_ranges(pipeline: object, ranges: Mapping[str, tuple[float, float]]) -> None:
    """Refuses an option of a pipeline's config, named as it is typed, that is set and not within its range."""
    for name, (least, most) in ranges.items():
        value = attrgetter(name.replace("-", "_"))(pipeline)
        if value is not None and not least <= value <= most:
            raise InputError(f"--pipeline.{name} is {value}. Give a value from {least:g} to {most:.8g}.")


def note(text: str) -> None:
    """Tells of something that was skipped or assumed. The text is never read as markup."""
    from nerfstudio.utils.rich_utils import CONSOLE  # which the readers do not otherwise need

    CONSOLE.print(text, style="yellow", markup=False, highlight=False, emoji=False, soft_wrap=True)


note_once = cache(note)
