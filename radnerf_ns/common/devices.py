"""What a device can run."""

import importlib.util

import torch


def runs_triton(device: torch.device) -> bool:
    is_turing_or_later = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 5)
    return is_turing_or_later and importlib.util.find_spec("triton") is not None
