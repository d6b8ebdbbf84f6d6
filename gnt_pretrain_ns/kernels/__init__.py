"""The inner loops of GNT. `reference` says what they compute, and the others load on first use."""

import importlib
from functools import cache
from types import ModuleType

import torch

from radnerf_ns.common.devices import runs_triton


@cache
def kernels_for(device: torch.device) -> ModuleType:
    """The fastest kernels on a device."""
    name = "cpu" if device.type == "cpu" else "cuda" if runs_triton(device) else "reference"
    return importlib.import_module(f"{__name__}.{name}")
