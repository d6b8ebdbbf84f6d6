import ctypes
import os
import sys
import time
from pathlib import Path

import joblib
import pytest
import torch

from radnerf_ns.common.cpu import threads

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses GNU OpenMP and /proc")


@pytest.mark.parametrize(("cores", "quota", "expected"), [(64, 2, 2), (4, 8, 4)])
def test_threads_stay_within_a_containers_quota(monkeypatch, cores, quota, expected):
    told = []
    monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
    monkeypatch.setattr(torch, "set_num_threads", told.append)
    monkeypatch.setattr(joblib, "cpu_count", lambda: quota)
    assert [threads.thread_count.__wrapped__()] == told == [expected]


@on_linux
def test_the_idle_team_outnumbers_the_cpus_and_then_ends():
    def await_true(condition):
        assert any(condition() or time.sleep(0.01) for _ in range(3000))

    def tasks():
        return {task.name for task in Path("/proc/self/task").iterdir()}

    before = tasks()
    with threads.sleeping_at_barriers():
        await_true(lambda: len(tasks() - before) > len(os.sched_getaffinity(0)))
        team = tasks() - before
    await_true(lambda: len(team - tasks()) > len(os.sched_getaffinity(0)))


@on_linux
def test_the_team_is_in_the_runtime_that_torch_uses():
    assert ctypes.CDLL(None).omp_get_max_threads() == torch.get_num_threads()
    count = torch.get_num_threads()
    try:
        torch.set_num_threads(count + 5)
        assert ctypes.CDLL(None).omp_get_max_threads() == count + 5
    finally:
        torch.set_num_threads(count)
