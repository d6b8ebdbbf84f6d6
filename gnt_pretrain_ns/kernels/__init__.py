"""The inner loops of GNT. `reference` says what they compute."""

from types import ModuleType

import torch


def kernels_for(device: torch.device) -> ModuleType:
    """The fastest kernels on a device. numba loads on first use."""
    if device.type == "cpu":
        from gnt_pretrain_ns.kernels import cpu

        return cpu
    from gnt_pretrain_ns.kernels import reference

    return reference
