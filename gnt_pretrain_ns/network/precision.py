"""Which floats the network's layers compute in. Positions and colours stay in float32."""

from typing import Literal

import torch

from radnerf_ns.common.devices import has_fast_bfloat16

Precision = Literal["auto", "float32"]


def compute_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """auto is bfloat16 where the hardware is fast at it."""
    return torch.bfloat16 if precision == "auto" and has_fast_bfloat16(device) else torch.float32


def computing_in(dtype: torch.dtype, device: torch.device) -> torch.autocast:
    # No cache of converted weights: were the viewer to cut off a render on the way out, it would never be cleared.
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype != torch.float32, cache_enabled=False)
