"""However a run is stopped, it loses little or nothing."""

import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from nerfstudio.utils.eval_utils import eval_setup

from radnerf_ns.common import ranks
from radnerf_ns.common.checkpoints.files import checkpoints_in
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.training.budget import Budget
from radnerf_ns.common.training.loop import Loop
from radnerf_ns.common.training.signals import deferred_signals
from tests.support import commands

CAPTURE = Path(__file__).parents[1] / "stored/capture"


@pytest.mark.slow
def test_ctrl_c_saves_and_resuming_gives_the_unbroken_runs_weights(make_trainer, capture):
    unbroken, broken = make_trainer(capture, 25), make_trainer(capture, 25)
    unbroken.train()
    step = broken.pipeline.train_step

    def interrupted_step(number, progress):
        if number == 3:
            os.kill(os.getpid(), signal.SIGINT)
        return step(number, progress)

    broken.pipeline.train_step = interrupted_step
    with pytest.raises(SystemExit, match="130"):
        broken.train()
    resumed = make_trainer(capture, 25, {"load_dir": broken.checkpoint_dir})
    resumed.train()
    assert (broken.step, resumed.step) == (4, 25)
    torch.testing.assert_close(
        resumed.pipeline.model.state_dict(), unbroken.pipeline.model.state_dict(), rtol=0, atol=0
    )


class Killed(BaseException):
    """Like kill -9, it lets no handler of errors tidy up."""


@pytest.mark.slow
@pytest.mark.parametrize("fault", [Killed, OSError("No space left on device")])
@pytest.mark.parametrize(
    ("owner", "name"), [(torch, "save"), (os, "fsync"), (Path, "replace"), (Path, "unlink")], ids=str
)
def test_a_fault_at_any_step_of_saving_leaves_a_run_that_opens_and_resumes(
    make_trainer, monkeypatch, owner, name, fault
):
    trainer = make_trainer(CAPTURE, 4, {"steps_per_save": 2, "logging.steps_per_log": 2})
    save, saved = trainer.save_checkpoint, []

    def fail(*arguments, **_):
        if name == "save":
            arguments[1].write(b"half")
        raise fault

    def save_with_fault(step):
        with monkeypatch.context() as patch:
            if saved:
                patch.setattr(owner, name, fail)
            saved.append(save(step))

    trainer.save_checkpoint = save_with_fault
    with pytest.raises(Killed if fault is Killed else OSError if name == "unlink" else InputError):
        trainer.train()
    assert eval_setup(trainer.base_dir / "config.yml")[3] == (3 if name == "unlink" else 1)
    (trainer.checkpoint_dir / ".DS_Store").touch()
    resumed = make_trainer(CAPTURE, None, {"load_dir": trainer.base_dir})
    resumed.train()
    assert resumed.step == 4


@pytest.mark.slow
@pytest.mark.parametrize("method", ["rad-nerf", "gnt"])
def test_slow_steps_are_saved_by_the_clock_and_resume_exactly(make_trainer, make_gnt, monkeypatch, method):
    make, keep = make_gnt if method == "gnt" else make_trainer, {"save_only_latest_checkpoint": False}
    unbroken, killed = make(CAPTURE, 9), make(CAPTURE, 9, keep | {"steps_per_save": 3, "logging.steps_per_log": 3})
    unbroken.train()
    step, clock, on_disk = killed.pipeline.train_step, [0.0], []

    def slow_step(number, progress):
        clock[0] += 35
        on_disk.append(sorted(checkpoints_in(killed.checkpoint_dir)))
        if number == 5:
            raise Killed
        return step(number, progress)

    killed.pipeline.train_step = slow_step
    monkeypatch.setattr("radnerf_ns.common.trainer.monotonic", lambda: clock[0])
    with pytest.raises(Killed):
        killed.train()
    # Step 2's was asked for, and stays. Those of the clock do not pile up.
    assert on_disk == [[], [], [1], [2], [2], [2, 4]]
    resumed = make(CAPTURE, None, {"load_dir": killed.base_dir})
    resumed.train()
    weights = (list(trainer.pipeline.model.parameters()) for trainer in (resumed, unbroken))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize(("seconds", "lengths"), [(0.25, [1, 9, 10]), (4, [1, 2, 2]), (50, [1, 1, 1])])
def test_ranks_end_their_stretches_by_the_first_ranks_clock(monkeypatch, seconds, lengths):
    class Steps:
        budget, seconds_trained, rays_trained, unshared = Budget(100, None), 0.0, 0, 0

        def train_step(self, step, progress):
            self.unshared += 1
            return {"psnr": torch.ones(()), "skipped": torch.zeros(())}

        def rays_per_step(self):
            return 1

    def after_the_first_ranks(own):
        first, steps.unshared = torch.tensor([[seconds * steps.unshared, 0.0]]), 0
        return torch.cat([first, own])

    monkeypatch.setattr(ranks, "count", lambda: 2)
    monkeypatch.setattr(ranks, "average", lambda tensors: None)
    monkeypatch.setattr(ranks, "gathered", after_the_first_ranks)
    loop = Loop(steps := Steps(), steps_per_log=10)
    stretches = [loop.run_stretch(wants_stop=lambda: False, wants_break=lambda: True) for _ in lengths]
    assert [len(stretch.counts) for stretch in stretches] == lengths


@pytest.mark.slow
def test_closing_the_terminal_saves(tmp_path):
    window, terminal = pty.openpty()
    # A session's leader takes the first terminal that it opens, and gets SIGHUP when that closes.
    login = (
        "import os, signal, sys; os.open(os.ttyname(0), os.O_RDWR); signal.signal(signal.SIGHUP, signal.SIG_DFL); "
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    options = "--data", CAPTURE, "--output-dir", tmp_path, "--max-num-iterations", 10**6, "--vis", "tensorboard"
    command = [sys.executable, "-c", login, *commands.module("nerfstudio.scripts.train"), "rad-nerf", *options]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(list(map(str, command)), **streams, env=environment, start_new_session=True) as training:
        try:
            os.close(terminal)
            shown = b""
            while b"rays/s" not in shown:
                shown += os.read(window, 4096)
            os.close(window)
            assert training.wait(120) == 128 + signal.SIGHUP
        finally:
            training.kill()
    (checkpoint,) = tmp_path.rglob("*.ckpt")
    assert 9 <= torch.load(checkpoint)["step"] < 10**6 - 1


def test_an_ignored_hangup_stays_ignored():
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with deferred_signals() as received:
            signal.raise_signal(signal.SIGHUP)
            signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGHUP, previous)
    assert received == [signal.SIGTERM]


@pytest.mark.slow
def test_a_run_goes_on_to_its_end_when_nothing_reads_its_output(make_trainer, monkeypatch):
    trainer, (reader, writer) = make_trainer(CAPTURE, 12), os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        trainer.train()
    assert list(checkpoints_in(trainer.checkpoint_dir)) == [11]
