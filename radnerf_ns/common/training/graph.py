"""Replaying a training step as a CUDA graph, which spares the host hundreds of launches."""

from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

_EAGER_STEPS = 3
"""Optimiser state and libraries' workspaces must exist before recording."""
_MOST_GRAPHS = 64
"""A corpus of very many image sizes would otherwise fill the card with their inputs."""


class ReplayedStep:
    """Calls `step` a few times, then records and replays it. It must read its inputs from tensors that stay put."""

    def __init__(self, step: Callable[[], dict[str, Tensor]], *, sharing: "ReplayedStep | None" = None) -> None:
        """It takes its working memory from the same pool as the one that it is `sharing` with."""
        self._step, self._calls, self._graph = step, 0, torch.cuda.CUDAGraph()
        self._stream: torch.cuda.Stream = sharing._stream if sharing else torch.cuda.Stream()
        self._pool: Any = sharing._pool if sharing else torch.cuda.graph_pool_handle()

    def __call__(self) -> dict[str, Tensor]:
        """The step's outputs, which the next call overwrites."""
        self._calls += 1
        if self._calls <= _EAGER_STEPS:
            # On the stream that will record, because workspaces belong to a stream.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                outputs = self._step()
            torch.cuda.current_stream().wait_stream(self._stream)
            return outputs
        if self._calls == _EAGER_STEPS + 1:
            # thread_local lets the viewer's threads go on using the device meanwhile.
            with torch.cuda.graph(self._graph, self._pool, self._stream, capture_error_mode="thread_local"):
                self._outputs = self._step()
        self._graph.replay()
        return self._outputs


class ReplayedByShape:
    """A step whose input, a dataclass of tensors on the host, comes in a few shapes. Each gets a graph."""

    def __init__(self, step: Callable[[Any], dict[str, Tensor]], device: torch.device) -> None:
        self._step, self._device = step, device
        self._graphs: dict[Hashable, tuple[Any, ReplayedStep]] = {}

    def __call__(self, inputs: Any) -> dict[str, Tensor]:
        leaves = leaves_of(inputs)
        key = tuple(leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in leaves)
        if key not in self._graphs:
            held = moved(inputs, self._device)
            if len(self._graphs) >= _MOST_GRAPHS:
                return self._step(held)
            first = next((step for _, step in self._graphs.values()), None)
            self._graphs[key] = held, ReplayedStep(partial(self._step, held), sharing=first)
        held, step = self._graphs[key]
        for there, here in zip(leaves_of(held), leaves, strict=True):
            if isinstance(here, Tensor):
                there.copy_(here, non_blocking=True)
        return {name: output.clone() for name, output in step().items()}  # another graph may work where they lie


def leaves_of(value: Any) -> list[Any]:
    """The fields of nested dataclasses."""
    if not is_dataclass(value):
        return [value]
    return [leaf for field in fields(value) for leaf in leaves_of(getattr(value, field.name))]


def moved(value: Any, device: torch.device) -> Any:
    """Nested dataclasses, with their tensors on a device."""
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{field.name: moved(getattr(value, field.name), device) for field in fields(value)})
    return value.to(device) if isinstance(value, Tensor) else value
