"""Opening a run: from the folder given, whatever else lies there, and without running code from it."""

import errno
import resource
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest
import yaml
from nerfstudio.configs.dataparser_configs import all_dataparsers
from nerfstudio.data.datamanagers.base_datamanager import variable_res_collate
from nerfstudio.scripts.viewer import run_viewer
from nerfstudio.utils.eval_utils import eval_setup

from radnerf_ns import cli
from radnerf_ns.api import Run
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.runs.config_file import read_config
from tests.support import commands

STORED = Path(__file__).parents[1] / "stored"
CHECKPOINT = "nerfstudio_models/step-000000039.ckpt"
pytestmark = pytest.mark.usefixtures("without_lpips")
both_methods = pytest.mark.parametrize("run", ["rad-nerf-1", "nerf-finetune-1"], indirect=True)


@pytest.fixture
def run(request, tmp_path):
    folder = shutil.copytree(STORED / getattr(request, "param", "rad-nerf-1"), tmp_path / "run")
    cli.relocate(folder, data=STORED / "capture")
    return folder


@contextmanager
def full_disk():
    """No file can grow past 300 bytes. The system's error for that stands in for a full disk's."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("radnerf_ns.common.errors._FULL", (errno.EFBIG,))
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.slow
@both_methods
def test_a_copy_opens_from_its_own_folder_and_is_not_written_to(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    before = contents(copy)
    (run / CHECKPOINT).write_bytes(b"")
    assert Run(copy).pipeline.rays_trained > 0
    shutil.rmtree(run)
    cli.report([copy / "config.yml"], tmp_path / "report.html")
    assert (tmp_path / "report.html").exists() and contents(copy) == before
    cli.relocate(copy)
    assert eval_setup(copy / "config.yml")[2] == copy / CHECKPOINT


def test_captures_that_have_moved_are_named_with_the_folder_given():
    with pytest.raises(ValueError, match=r"radnerf relocate .*stored/rad-nerf-1'? --data NEW"):
        Run(STORED / "rad-nerf-1")


@pytest.mark.parametrize("file", sorted(STORED.glob("*/config.yml")), ids=lambda file: file.parent.name)
def test_a_config_reads_as_nerfstudio_reads_it(file):
    expected = yaml.load(file.read_text(), yaml.Loader)
    expected.run_dir = file.parent
    assert read_config(file) == expected


@pytest.mark.parametrize("parser", all_dataparsers)
def test_a_config_may_hold_any_stock_parser(run, parser):
    config = read_config(run / "config.yml")
    config.pipeline.datamanager.dataparser = all_dataparsers[parser]
    config.pipeline.datamanager.collate_fn = variable_res_collate  # which nerfstudio sets for images of several sizes
    config.write()
    assert read_config(run / "config.yml") == config
    if parser == "minimal-parser":
        with pytest.raises(ValueError, match="can run code"):
            Run(run)


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("prompt: null", "prompt: !!python/object/apply:os.mkdir [ran]", "os.mkdir"),
        ("prompt: null", "prompt: !!python/object/new:tuple []", "new:tuple"),
        ("prompt: null", "prompt: !!python/module:stranger ''", "stranger"),
        ("prompt: null", "prompt: [!!python/name:radnerf_ns.model.RadNerfModel '']", "RadNerfModel"),
        ("prompt: null", "setup: 1", "setup"),
        ("prompt: null", "__class__: 1", "__class__"),
        ("radnerf_ns.model.RadNerfModel ", "stranger.Model ", "stranger.Model"),
        ("radnerf_ns.model.RadNerfModel ", "radnerf_ns.common.trainer.BudgetTrainer ", "BudgetTrainer"),
        ("nerfstudio_collate.nerfstudio_collate", "nerfstudio_collate.torch", "nerfstudio_collate.torch"),
        ("radnerf_ns.model.RadNerfModelConfig", "nerfstudio.scripts.eval.ComputePSNR", "ComputePSNR"),
        ("radnerf_ns.common.trainer.BudgetTrainerConfig", "nerfstudio.engine.trainer.TrainerConfig", "TrainerConfig"),
    ],
)
def test_anything_else_in_a_config_is_refused_by_name(run, tmp_path, monkeypatch, old, new, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "stranger.py").write_text("open('ran', 'w')")
    (run / "config.yml").write_text((run / "config.yml").read_text().replace(old, new))
    for command in Run, cli.relocate, lambda run: cli.report([run]), lambda run: cli.predict(run, Path("out")):
        with pytest.raises((InputError, ValueError), match=rf"holds \S*{name} in line \d+"):
            command(run)
    assert not (tmp_path / "ran").exists()


@both_methods
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.9])
def test_a_config_that_is_cut_short_is_refused(run, share):
    text = (run / "config.yml").read_text()
    (run / "config.yml").write_text(text[: int(share * len(text))])
    with pytest.raises(InputError, match=r"config\.yml"):
        cli.relocate(run)


@both_methods
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_checkpoint_that_is_cut_short_is_refused_and_kept(run, make_trainer, tmp_path, share):
    whole = (run / CHECKPOINT).read_bytes()
    (run / CHECKPOINT).write_bytes(whole[: int(share * len(whole))])
    before = contents(run)
    for command in (
        lambda: eval_setup(run / "config.yml"),
        lambda: cli.report([run], tmp_path / "report.html"),
        lambda: cli.weights(run, tmp_path / "weights.safetensors"),
        lambda: make_trainer(STORED / "capture", 50, {"load_dir": run}),
    ):
        with pytest.raises(InputError, match=r"step-000000039\.ckpt: is .*damaged"):
            command()
    assert contents(run) == before


@pytest.mark.slow
def test_stray_files_among_the_checkpoints_do_not_matter(run):
    names = ".DS_Store", "._step-000000099.ckpt", "step-000000099 copy.ckpt", "step-99.ckpt", "notes"
    strays = [run / "nerfstudio_models" / name for name in names]
    for stray in strays:
        stray.touch()
    assert eval_setup(run / "config.yml")[3] == 39 and Run(run).pipeline.rays_trained > 0
    config = read_config(run / "config.yml")
    config.load_dir, config.max_num_iterations = run, 41
    trainer = config.setup()
    trainer.setup()
    trainer.train()
    assert all(stray.exists() for stray in strays) and read_config(run / "config.yml").load_step is None
    (run / "nerfstudio_models/step-000000040.ckpt").unlink()
    with pytest.raises(InputError, match="holds no checkpoint"):
        eval_setup(run / "config.yml")


def test_a_stock_command_follows_a_run_that_saves_while_it_sets_up(run):
    config = yaml.load((run / "config.yml").read_text(), yaml.Loader)
    folder = config.get_checkpoint_dir()
    (run / CHECKPOINT).rename(folder / "step-000000050.ckpt")
    assert config.load_step == 50


@pytest.mark.slow
def test_ns_viewer_listens_on_loopback_alone(run):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = "--load-config", run / "config.yml", "--viewer.websocket-port", port
    command = [*commands.module(run_viewer.__name__), *options]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as viewer:
        try:
            process, deadline = psutil.Process(viewer.pid), time.monotonic() + 300
            while not (listening := {each.laddr for each in process.net_connections() if each.status == "LISTEN"}):
                assert viewer.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
        finally:
            viewer.kill()
    assert listening == {("127.0.0.1", port)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "options", "host"),
    [
        ("nerf-finetune-1", [], "127.0.0.1"),
        ("rad-nerf-1", ["--viewer.websocket-host", "0.0.0.0"], "0.0.0.0"),
        ("rad-nerf-1", ["--viewer.websocket_host=0.0.0.0"], "0.0.0.0"),
        ("rad-nerf-1", ["--viewer.websocket-host", "::1"], "::1"),
    ],
    indirect=["run"],
)
def test_a_host_that_was_typed_stands(run, monkeypatch, options, host):
    hosts = []
    monkeypatch.setattr(run_viewer, "_start_viewer", lambda config, *_: hosts.append(config.viewer.websocket_host))
    monkeypatch.setattr(sys, "argv", ["ns-viewer", "--load-config", str(run / "config.yml"), *options])
    run_viewer.entrypoint()
    assert hosts == [host]


@pytest.mark.parametrize(
    "typed", ["ns-eval --output-path", "ns-eval --render-output-path", "ns-render spiral --output-path"]
)
def test_a_stock_commands_unwritable_output_is_refused_before_its_work(run, tmp_path, monkeypatch, typed):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [*f"bin/{typed}".split(), str(run / "config.yml/out.json")])
    with pytest.raises(InputError, match=f"not a directory. Choose another {typed.split()[-1]}"):
        eval_setup(run / "config.yml")


def test_our_commands_unwritable_outputs_are_refused_before_their_work(tmp_path):
    (file := tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        cli.predict(tmp_path / "no run", file / "out")
    with pytest.raises(InputError, match="in a folder that exists"):
        cli.report([tmp_path / "no run"], file / "report.html")


@pytest.mark.slow
@pytest.mark.parametrize("run", ["nerf-finetune-1"], indirect=True)
def test_a_full_disk_is_named_and_spoils_no_earlier_file(run, tmp_path, capsys):  # capsys keeps the output off the disk
    cli.report([run], tmp_path / "report.html")
    config = read_config(run / "config.yml")
    config.load_dir, config.max_num_iterations = run, 41
    trainer = config.setup()
    trainer.setup()
    before = contents(tmp_path)
    for command in (
        lambda: cli.report([run], tmp_path / "report.html"),
        lambda: cli.relocate(run),
        lambda: cli.weights(run, tmp_path / "weights.safetensors"),
        lambda: trainer.save_checkpoint(40),
    ):
        with full_disk(), pytest.raises(InputError, match="the disk is full"):
            command()
        assert contents(tmp_path) == before


@pytest.mark.slow
@pytest.mark.parametrize("run", ["nerf-finetune-1"], indirect=True)
def test_a_disk_that_fills_with_predictions_is_named(run, tmp_path, monkeypatch):
    monkeypatch.setattr("numpy.save", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    with pytest.raises(InputError, match="out/0000: the disk is full"):
        cli.predict(run, tmp_path / "out")


def test_a_stock_command_opens_the_copy_that_it_was_given(tmp_path, monkeypatch):
    original = shutil.copytree(STORED / "appearance-1", tmp_path / "original")
    cli.relocate(original, data=STORED / "capture")
    copy = shutil.copytree(original, tmp_path / "copy")
    monkeypatch.setattr(sys, "argv", ["bin/ns-viewer", "--load-config", str(copy / "config.yml")])
    assert eval_setup(copy / "config.yml")[2].is_relative_to(copy)
