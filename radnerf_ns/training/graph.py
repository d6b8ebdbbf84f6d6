"""Replaying a training step as a CUDA graph, which spares the host some two hundred launches."""

from collections.abc import Callable

import torch
from torch import Tensor

_EAGER_STEPS = 3
"""Optimiser state and libraries' workspaces must exist before recording."""


class ReplayedStep:
    """Calls `step` a few times, then records and replays it. It must read its inputs from tensors that stay put."""

    def __init__(self, step: Callable[[], dict[str, Tensor]]) -> None:
        self._step, self._calls = step, 0
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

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
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._outputs = self._step()
        self._graph.replay()
        return self._outputs
