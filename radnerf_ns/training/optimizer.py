"""The hash table's optimiser. A batch touches few of its rows, so the rest are left alone."""

from typing import Any

import torch
from torch import Tensor

from radnerf_ns.kernels.hash_levels import HashLevels, table_zeros
from radnerf_ns.kernels.interface import Backend

_ROWS_PER_SAMPLE = 2
_LONGEST_WAIT = 8


class TableRMSprop(torch.optim.Optimizer):
    """Adam without momentum, which gains nothing on rows that are touched so seldom. An update clears the gradient.

    On a CPU, a level with many more rows than a step has samples gathers its gradient over several steps. Few rows get
    two in that time, so it learns as well, for a fraction of the memory traffic.
    """

    found_inf: Tensor
    """[], 1 to skip the next step."""

    def __init__(
        self, table: Tensor, levels: HashLevels, backend: Backend, *, samples: int, decay: float, eps: float
    ) -> None:
        super().__init__([table], {"lr": 0.0, "decay": decay, "eps": eps})
        self.backend, self.found_inf = backend, table.new_zeros(())
        self._table, self._gradient = table, table_zeros(len(table), table.device)
        table.grad = self._gradient
        self.state[table] = {"steps": table.new_zeros(()), "square": table_zeros(len(table), table.device)}
        self._waiting = [
            (slice(first, first + size), min(size // (_ROWS_PER_SAMPLE * samples), _LONGEST_WAIT))
            for first, size, _ in levels.extents.tolist()
            if table.is_cpu and size >= 2 * _ROWS_PER_SAMPLE * samples
        ]
        """The rows of each such level, and the steps between its updates. They are the last levels."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,), state = self.param_groups, self.state[self._table]
        state["steps"] += 1 - self.found_inf
        step_size = group["lr"] * (1 - group["decay"] ** state["steps"]).sqrt() * (1 - self.found_inf)
        for rows in self._due(state["steps"]):
            parts = self._table[rows], self._gradient[rows], state["square"][rows]
            self.backend.update_table(*parts, step_size, decay=group["decay"], eps=group["eps"])

    def _due(self, steps: Tensor) -> list[slice]:
        if not self._waiting or self.found_inf:  # a skipped step may have spoiled any level's gradient
            return [slice(None)]
        due = [rows for turn, (rows, period) in enumerate(self._waiting, int(steps)) if turn % period == 0]
        return [slice(self._waiting[0][0].start), *due]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | ({"gathered": self._gradient} if self._waiting else {})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        square = self.state[self._table]["square"]
        super().load_state_dict(state_dict)
        self.state[self._table]["square"] = square.copy_(self.state[self._table]["square"])  # in its own kind of memory
        if "gathered" in state_dict:
            self._gradient.copy_(state_dict["gathered"])
