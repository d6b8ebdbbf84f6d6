"""How numba kernels are launched and cached."""

import shutil

import numpy as np
import pytest

from radnerf_ns.common.cpu.caching import NO_CACHE
from radnerf_ns.common.cpu.jit import kernel, own_share
from radnerf_ns.common.cpu.launch import on_tensors
from tests.support.interpreter import ROOT, python

DROP = """
import torch
from gnt_pretrain_ns.kernels.cpu import dropout

def drop(size=16):
    assert dropout(torch.ones(size), 0.5).max() == 2
"""


@kernel
def add_thread_numbers(thread, scratch_size, sums):
    first, last = own_share(len(sums), thread)
    scratch = np.empty(scratch_size if thread.number == thread.team_size - 1 else 1)
    scratch[0] = thread.number + 1
    for i in range(first, last):
        sums[i] += scratch[0]


@pytest.mark.parametrize("team_size", [1, 2, 3, 12])
def test_each_thread_of_a_team_runs_once_whatever_the_size_of_the_pool(team_size):
    sums = np.zeros(12)
    add_thread_numbers(team_size, 1, sums)
    assert sums.tolist() == np.arange(1, team_size + 1).repeat(12 // team_size).tolist()


def test_a_thread_that_runs_out_of_memory_is_reported():
    with pytest.raises(RuntimeError, match="add_thread_numbers failed"):
        on_tensors(add_thread_numbers)(2**58, np.zeros(12))


@pytest.mark.slow
def test_a_second_process_loads_a_kernel_from_the_cache(tmp_path):
    code = f"""{DROP}
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    drop()
print(len(recorder.buffer))
"""
    first, second = (python("-c", code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert int(first.stdout) > 0 == int(second.stdout)
    assert NO_CACHE not in first.stderr


@pytest.mark.slow
def test_kernels_run_with_no_writable_cache_folder(tmp_path):
    """Files stand where the folders would go, since permissions do not stop root."""
    for package in "radnerf_ns", "gnt_pretrain_ns":
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__", "weights"))
    for module in list(tmp_path.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    (tmp_path / "file").touch()
    code = f"""{DROP}
import numpy as np
import radnerf_ns.kernels.cpu
from radnerf_ns.common.synth import geometry, texture
drop()
assert 0 <= texture.cloud_cover(np.eye(3, dtype=np.float32)).min() <= 1
"""
    folders = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(tmp_path / "file" / "folder"))
    assert python("-c", code, root=tmp_path, **folders).stderr.count(NO_CACHE) == 1


@pytest.mark.slow
def test_the_pool_of_a_mac_survives_two_callers_and_the_viewers_interruptions():
    """The viewer interrupts by raising from a trace function, at any line."""
    code = f"""{DROP}
import faulthandler, itertools, sys, numba
from concurrent.futures import ThreadPoolExecutor

drop()
assert numba.threading_layer() == "workqueue"
faulthandler.dump_traceback_later(120, exit=True)  # a lock that stays taken would hang
with ThreadPoolExecutor(2) as pool:
    list(pool.map(drop, [2**18] * 200))

def interrupt(frame, kind, _):
    if kind == "line" and "common/cpu" in frame.f_code.co_filename and next(lines) == last_line:
        raise InterruptedError
    return interrupt

for last_line in itertools.count():
    lines = itertools.count()
    sys.settrace(interrupt)
    try:
        drop()
        break
    except InterruptedError:
        drop()
assert last_line > 5
"""
    python("-c", code, NUMBA_THREADING_LAYER="workqueue")
