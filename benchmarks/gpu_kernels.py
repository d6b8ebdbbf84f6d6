"""The GPU checklist's first parts: the machine, and rad-nerf's kernels against the reference."""

import platform
import shutil
from collections.abc import Iterator

import numpy as np
import torch

from benchmarks.checklist import NOT_RUN
from benchmarks.gpu_setting import NO_TCNN, Setting
from benchmarks.records import Row
from radnerf_ns.kernels import BackendName, load_backend
from tests.support import agreement, commands


def machine(setting: Setting) -> Iterator[Row]:
    device = torch.device(setting.scale.device)
    yield "software", f"Python {platform.python_version()}, torch {torch.__version__}, NumPy {np.__version__}", None
    yield "device", torch.cuda.get_device_name() if device.type == "cuda" else f"{platform.machine()} CPU", None
    default = load_backend("auto", device).name
    yield "default back end", default, default == setting.scale.backend


def against_reference(setting: Setting, name: BackendName) -> Iterator[Row]:
    if name == "tcnn" and not setting.has_tcnn():
        yield NO_TCNN
        return
    device = setting.scale.device
    for kernel in agreement.KERNELS:
        error = agreement.worst_error(load_backend(name, torch.device(device)), kernel, device)
        yield f"{name} {kernel}", f"{error:.2f} of its tolerance", error <= 1


def sanitized(setting: Setting, module: str) -> Iterator[Row]:
    """`module` is a command that takes a device, and fails where its kernels disagree with the reference."""
    command = [*commands.module(module), setting.scale.device]
    if setting.scale.device == "cpu":
        commands.run(command)
        yield "compute-sanitizer", f"{NOT_RUN}: it needs a card. The command that it wraps ran", None
    elif not shutil.which("compute-sanitizer"):
        yield "compute-sanitizer", f"{NOT_RUN}: it is not on the PATH", None
    else:
        # Without torch's pool each tensor is its own allocation, so an overrun has nowhere to hide.
        output = commands.run(["compute-sanitizer", *command], {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}).output
        summary = output.splitlines()[-1].strip("= ")
        yield "compute-sanitizer", summary, summary.endswith(" 0 errors")
