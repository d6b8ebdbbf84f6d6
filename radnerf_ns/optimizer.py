"""Adam for the hash table, most of whose rows a batch never touches."""

from typing import Any

import torch
from torch import Tensor

from radnerf_ns.kernels.interface import Backend


class TableAdam(torch.optim.Optimizer):
    """AdamW that leaves an entry and its moments alone while its gradient is zero. A step also clears the gradient."""

    def __init__(
        self, table: Tensor, backend: Backend, *, betas: tuple[float, float], eps: float, weight_decay: float
    ) -> None:
        super().__init__([table], {"lr": 0.0, "betas": betas, "eps": eps, "weight_decay": weight_decay})
        self.backend = backend
        self.state[table] = {
            "steps": table.new_zeros(()),
            "mean": torch.zeros_like(table),
            "square": torch.zeros_like(table),
        }

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        (table,), (beta1, beta2) = group["params"], group["betas"]
        state = self.state[table]
        state["steps"] += 1
        step_size = group["lr"] * (1 - beta2 ** state["steps"]).sqrt() / (1 - beta1 ** state["steps"])
        options = {name: group[name] for name in ("betas", "eps", "weight_decay")}
        self.backend.update_table(table, state["mean"], state["square"], step_size, **options)
