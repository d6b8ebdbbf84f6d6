"""A card on a machine where Triton cannot build its launchers. Only the card is pretended: the builds are real."""

import os
import sysconfig

import pytest
import torch

from gnt_pretrain_ns.kernels import kernels_for, reference
from radnerf_ns.common import devices
from radnerf_ns.common.errors import InputError, note_once
from radnerf_ns.kernels import backend_for, load_backend

build = pytest.importorskip("triton.runtime.build")
CARD = torch.device("cuda")
REMEDY = "apt install build-essential python3-dev"


def forget():
    for remembering in (devices._triton_builds_launchers, kernels_for, note_once):
        remembering.cache_clear()
    if hasattr(build, "_find_compiler"):
        build._find_compiler.cache_clear()


@pytest.fixture(autouse=True)
def ampere(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 0))
    forget()
    yield
    forget()


@pytest.fixture(params=["no compiler", "a wrong CC", "no headers"])
def lacking(request, monkeypatch, tmp_path):
    assert devices.runs_triton(CARD)  # and what this built must not hide what follows
    forget()
    if request.param == "no compiler":
        monkeypatch.delenv("CC", raising=False)
        monkeypatch.setenv("PATH", str(tmp_path))
    elif request.param == "a wrong CC":
        monkeypatch.setenv("CC", str(tmp_path / "cc"))
    else:
        monkeypatch.setattr(sysconfig, "get_paths", lambda **_: {"include": str(tmp_path)})


def test_both_methods_fall_back_and_the_remedy_is_given_once(lacking, capsys):
    assert load_backend("auto", CARD).name == "torch"
    assert kernels_for(CARD) is reference
    assert backend_for("triton", CARD) == "auto"
    assert capsys.readouterr().out.count(REMEDY) == 1
    with pytest.raises(InputError, match=REMEDY):
        load_backend("triton", CARD)


def test_with_a_compiler_nothing_is_said_and_tritons_cache_stays_where_it_was(capsys):
    from triton import knobs

    before = knobs.cache.dir, os.environ.get("TRITON_CACHE_DIR")
    assert load_backend("auto", CARD).name == "triton"
    assert (knobs.cache.dir, os.environ.get("TRITON_CACHE_DIR")) == before
    assert not devices.runs_triton(torch.device("cpu"))
    assert not capsys.readouterr().out


def test_an_old_card_is_refused_triton(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (6, 1))
    with pytest.raises(InputError, match="Turing"):
        load_backend("triton", CARD)
