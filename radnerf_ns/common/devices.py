"""What a device can run, and hold."""

import importlib.util
import math
from functools import cache
from subprocess import CalledProcessError
from tempfile import TemporaryDirectory

import torch

from radnerf_ns.common.errors import note_once

_EMPTY_MODULE = """
#include <Python.h>
static PyModuleDef probe = {PyModuleDef_HEAD_INIT, "probe"};
PyMODINIT_FUNC PyInit_probe(void) { return PyModule_Create(&probe); }
"""


def free_bytes(device: torch.device) -> float:
    """What a card has left, beside other programs. Any other device shares the host's memory, and adds no limit."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else math.inf


def has_fast_bfloat16(device: torch.device) -> bool:
    """Elsewhere torch emulates it, ten times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    is_allowed = torch.backends.cpu.get_cpu_capability() == "AVX512"  # which follows ATEN_CPU_CAPABILITY
    return device.type == "cpu" and is_allowed and torch.cpu._is_avx512_bf16_supported()


def runs_triton(device: torch.device) -> bool:
    """Also whether `torch.compile` does, which writes Triton. On a card that cannot, it says once why."""
    if device.type != "cuda":
        return False
    if obstacle := triton_obstacle(device):
        note_once(f"Using plain torch, which is slower. {obstacle}")
    return obstacle is None


def triton_obstacle(card: torch.device) -> str | None:
    """What keeps Triton from running on a card, and its remedy."""
    if torch.cuda.get_device_capability(card) < (7, 5):
        return "Triton needs a Turing card or a later one."
    if importlib.util.find_spec("triton") is None:
        return "Triton is not installed. Run: pip install triton (on Windows, triton-windows)"
    if not _triton_builds_launchers():
        return (
            "Triton needs a C compiler (gcc, clang or $CC) and Python's headers. "
            "On Debian or Ubuntu, run: sudo apt install build-essential python3-dev"
        )
    return None


@cache
def _triton_builds_launchers() -> bool:
    """Triton launches kernels through C modules that it builds. Only it knows which compiler and headers it takes."""
    from triton import knobs
    from triton.runtime.build import compile_module_from_src

    # A cached module would prove nothing: Triton 3.6 builds another for each kernel's signature.
    with TemporaryDirectory(ignore_cleanup_errors=True) as empty, knobs.cache.scope():
        knobs.cache.dir = empty
        try:
            compile_module_from_src(_EMPTY_MODULE, "probe")
        except (RuntimeError, OSError, CalledProcessError):  # no compiler, a wrong $CC, no headers
            return False
        except ImportError:  # it was built, but the temporary folder is mounted noexec
            pass
    return True
