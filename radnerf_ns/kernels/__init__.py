"""The inner loops of Rad-NeRF. `interface` says what they compute, and each back end loads on first use."""

import importlib
from typing import Literal

import torch

from radnerf_ns.common.devices import runs_triton, triton_obstacle
from radnerf_ns.common.errors import InputError
from radnerf_ns.kernels.interface import Backend

BackendName = Literal["auto", "torch", "numba", "triton", "tcnn"]

# Name: the module that holds its `BACKEND`, the device it needs, and how to get the package that it imports.
_BACKENDS = {
    "torch": ("reference", None, "pip install nerfacc"),
    "numba": ("cpu", "cpu", "pip install numba"),
    "triton": ("cuda", "cuda", "pip install triton"),
    "tcnn": ("tcnn", "cuda", "pip install git+https://github.com/NVlabs/tiny-cuda-nn#subdirectory=bindings/torch"),
}


def load_backend(name: BackendName, device: torch.device) -> Backend:
    """The named back end, or for `auto` the fastest on the device."""
    if name == "auto":
        name = "numba" if device.type == "cpu" else "triton" if runs_triton(device) else "torch"
    module, device_type, remedy = _BACKENDS[name]
    if device_type not in (None, device.type):
        raise InputError(
            f"The {name} back end needs a {device_type} device, and this run is on {device.type}. "
            "Use --pipeline.model.backend auto, or choose the device with --machine.device-type."
        )
    if name == "triton" and (obstacle := triton_obstacle(device)):
        raise InputError(f"The triton back end cannot run. {obstacle}\nOr use --pipeline.model.backend auto.")
    try:
        return importlib.import_module(f"{__name__}.{module}").BACKEND
    except ModuleNotFoundError as error:
        raise InputError(f"The {name} back end needs {error.name}, which is not installed. Run: {remedy}") from error


def backend_for(trained_with: BackendName, device: torch.device) -> BackendName:
    """The back end to open a stored run with: its own, unless this machine cannot run that."""
    try:
        load_backend(trained_with, device)
    except InputError:
        return "auto"
    return trained_with
