"""The hash table's optimiser. A batch touches few of its rows, so the rest are left alone."""

from typing import Any

import torch
from torch import Tensor

from radnerf_ns.kernels.hash_layout import table_zeros
from radnerf_ns.kernels.interface import Backend


class TableRMSprop(torch.optim.Optimizer):
    """Adam without momentum, which gains nothing on rows that are touched so seldom. A step clears the gradient."""

    found_inf: Tensor
    """[], 1 to skip the next step."""

    def __init__(self, table: Tensor, backend: Backend, *, decay: float, eps: float) -> None:
        super().__init__([table], {"lr": 0.0, "decay": decay, "eps": eps})
        self.backend, self.found_inf = backend, table.new_zeros(())
        table.grad = table_zeros(len(table), table.device)
        self.state[table] = {"steps": table.new_zeros(()), "square": table_zeros(len(table), table.device)}

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        (table,) = group["params"]
        state = self.state[table]
        state["steps"] += 1 - self.found_inf
        step_size = group["lr"] * (1 - group["decay"] ** state["steps"]).sqrt() * (1 - self.found_inf)
        self.backend.update_table(table, state["square"], step_size, decay=group["decay"], eps=group["eps"])
