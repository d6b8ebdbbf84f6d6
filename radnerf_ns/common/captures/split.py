"""Which views train and which test."""

from collections.abc import Sequence
from dataclasses import dataclass

from radnerf_ns.common.captures.names import a_few, match_names
from radnerf_ns.common.captures.records import Capture, View
from radnerf_ns.common.errors import InputError

DEFAULT_TEST_EVERY = 8


@dataclass(frozen=True)
class SplitOptions:
    """The user's changes to a capture's default split. The data manager's options of the same names explain them."""

    test_every: int | None = None
    train_views: tuple[str, ...] = ()
    test_views: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.test_every is not None and (self.test_every < 0 or self.test_every == 1):
            raise InputError(f"test-every is {self.test_every}. Give 2 or more, or 0 to train on every view.")
        if self.test_every is not None and self.test_views:
            raise InputError("test-every and test-views both choose the test views. Give only one of them.")


def every_nth(count: int, n: int) -> set[int]:
    """The indices of the test views among `count`, starting with the first. Empty if `n` is 0."""
    return set(range(0, count, n)) if n else set()


def split_views(capture: Capture, options: SplitOptions) -> tuple[list[int], list[int]]:
    """The indices of the training views and of the test views. They share none."""
    views = capture.views
    if options.test_views:
        test = _named(capture, options.test_views)
    elif options.test_every is not None:
        test = every_nth(len(views), options.test_every)
    else:
        test = _with_role(views, "test")

    if options.train_views:
        train = _named(capture, options.train_views)
        if options.test_views and (both := sorted(train & test)):
            raise InputError(
                f"train-views and test-views both name {a_few([views[i].name for i in both])}. "
                "A test view is never trained on: take it out of one list."
            )
    elif options == SplitOptions():
        train = _with_role(views, "train")
    else:
        train = set(range(len(views))) - test
    return sorted(train), sorted(test - train)


def _with_role(views: Sequence[View], role: str) -> set[int]:
    return {i for i, view in enumerate(views) if view.role == role}


def _named(capture: Capture, names: Sequence[str]) -> set[int]:
    matches = match_names(names, [str(view.image) for view in capture.views])
    for name, indices in matches.items():
        if len(indices) != 1:
            examples = a_few([capture.views[i].name for i in indices or range(len(capture.views))])
            cause = "several views are" if indices else "no usable view is"
            raise InputError(f"{capture.source}: {cause} called {name}. Give names such as {examples}")
    return {indices[0] for indices in matches.values()}
