"""Checks both methods' numba kernels in a process with an empty cache, and then compiles them for 64-bit Arm.

With NUMBA_CPU_NAME=generic the kernels take the shape that they have there. Prints each one's name.
"""

import re
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from llvmlite import binding
from numba.core import event

from tests.support import agreement

_TRIPLE = "aarch64-unknown-linux-gnu"
_GNT_TESTS = Path(__file__).parents[1] / "gnt" / "test_kernels.py"


def aarch64_object(llvm_ir: str) -> bytes:
    module = binding.parse_assembly(llvm_ir)
    for function in module.functions:
        if function.is_declaration:
            continue
        if function.name == "NRT_decref":  # numba's own, into which assembling for the host has put an x86 intrinsic
            function.linkage = "available_externally"
        elif foreign := set(re.findall(r"llvm\.x86\.[\w.]+", str(function))):
            raise ValueError(f"Only x86 has {foreign}, which {function.name} calls")
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(_TRIPLE).create_target_machine(features="+neon", opt=1)
    module.triple, module.data_layout = _TRIPLE, str(machine.target_data)
    return machine.emit_object(module)


def main() -> None:
    with event.install_recorder("numba:compile") as recorder, redirect_stdout(sys.stderr):
        agreement.main("cpu")
        if pytest.main(["-q", "--noconftest", "-p", "no:cacheprovider", "-m", "not slow", str(_GNT_TESTS)]):
            sys.exit("GNT's kernels disagree with the reference")
    for dispatcher in dict.fromkeys(compilation.data["dispatcher"] for _, compilation in recorder.buffer):
        if dispatcher.stats.cache_path:  # entry points alone have one
            for llvm_ir in dispatcher.inspect_llvm().values():
                aarch64_object(llvm_ir)
            name = dispatcher.py_func.__qualname__.rpartition(".")[2].rpartition("_")[0]  # less its source's digest
            print(f"{dispatcher.py_func.__module__}.{name}")


if __name__ == "__main__":
    main()
