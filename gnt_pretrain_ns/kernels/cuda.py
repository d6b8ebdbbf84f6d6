"""The reference, compiled. View attention is computed again for its gradient, so each block keeps only its queries."""

from functools import partial

import torch
from torch.utils.checkpoint import checkpoint

from gnt_pretrain_ns.kernels import reference
from gnt_pretrain_ns.kernels.reference import dropout, lookup

__all__ = ["attend", "dropout", "lookup", "moments"]

# Sizes are dynamic, because the curriculum changes the number of views.
attend = partial(checkpoint, torch.compile(reference.attend, dynamic=True), use_reentrant=False)
moments = torch.compile(reference.moments, dynamic=True)
