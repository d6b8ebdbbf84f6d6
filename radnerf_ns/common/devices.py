"""What a device can run."""

import importlib.util
import math

import torch


def free_bytes(device: torch.device) -> float:
    """What a card has left, beside other programs. Any other device shares the host's memory, and adds no limit."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else math.inf


def runs_triton(device: torch.device) -> bool:
    is_turing_or_later = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (7, 5)
    return is_turing_or_later and importlib.util.find_spec("triton") is not None
