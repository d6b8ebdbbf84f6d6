"""No two runs share a folder, and refused input leaves none behind."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from gnt_pretrain_ns.methods import nerf_finetune
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.runs.config_file import read_config
from radnerf_ns.common.training.folder import ClaimedFolder
from radnerf_ns.methods import rad_nerf
from tests.support.trainers import configured, set_up

STORED = Path(__file__).parents[1] / "stored"
CAPTURE = STORED / "capture"
both_methods = pytest.mark.parametrize("method", [rad_nerf, nerf_finetune], ids=["rad-nerf", "gnt"])


@pytest.mark.slow
@both_methods
def test_runs_of_the_same_second_get_their_own_folders(method, tmp_path, monkeypatch):
    clock = SimpleNamespace(now=lambda: datetime(2030, 1, 2))
    monkeypatch.setattr("nerfstudio.configs.experiment_config.datetime", clock)
    configs = [configured(method, CAPTURE, 0, tmp_path, {"timestamp": "{timestamp}"}) for _ in range(2)]
    for config in configs:
        config.set_timestamp()  # as ns-train does
    for trainer in [config.setup() for config in configs]:
        trainer.setup()
    stored = {file.parent.name: read_config(file).timestamp for file in tmp_path.rglob("config.yml")}
    assert stored == {name: name for name in ("2030-01-02_000000", "2030-01-02_000000_2")}


def test_claims_at_once_all_differ(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        folders = list(pool.map(lambda _: ClaimedFolder(tmp_path / "a/run", must_be_new=True), range(24)))
    assert len({folder.path for folder in folders}) == 24


@pytest.mark.slow
def test_a_folder_takes_one_live_run_whether_new_or_resumed(tmp_path):
    for steps, options in (1, {}), (2, {"load_dir": tmp_path / "capture/rad-nerf/run"}):
        live = set_up(rad_nerf, CAPTURE, steps, tmp_path, options)
        with pytest.raises(InputError, match="Another process is training"):
            set_up(rad_nerf, CAPTURE, steps, tmp_path, options)
        late = live.config.training_request().resumed
        live.train()
        with pytest.raises(InputError, match="already holds"):  # one that read the checkpoint before the other ended
            live.config.claim_folder(late)


@pytest.mark.slow
@both_methods
def test_refused_input_leaves_nothing_behind(method, tmp_path):
    for data, options in (tmp_path / "missing", {}), (CAPTURE, {"load_dir": STORED / "one-decoder-1"}):
        with pytest.raises(InputError):
            set_up(method, data, 50, tmp_path / "outputs", options)
        assert not list(tmp_path.iterdir())


@both_methods
def test_an_unwritable_output_is_refused_before_the_capture_is_read(method, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"Cannot write .*: not a directory\. Choose another --output-dir"):
        set_up(method, tmp_path / "missing", 1, tmp_path / "file/outputs", {})
