"""The reference, compiled. View attention is computed again for its gradient, so each block keeps only its queries."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from gnt_pretrain_ns.kernels import reference
from gnt_pretrain_ns.kernels.reference import dropout, lookup

__all__ = ["attend", "dropout", "lookup", "moments"]

# Sizes are dynamic, because the curriculum changes the number of views.
_attend = torch.compile(reference.attend, dynamic=True)
moments = torch.compile(reference.moments, dynamic=True)


def attend(*arguments: Any) -> Tensor:
    """Only dropout needs the generator's state again, which a recording graph cannot read."""
    *_, rate = arguments
    return checkpoint(_attend, *arguments, use_reentrant=False, preserve_rng_state=bool(rate))
