"""The command that compares decoders and routings."""

import json

import pytest
from nerfstudio.utils.eval_utils import eval_setup

from benchmarks import gain, records
from radnerf_ns.common.synth import write_scene


@pytest.mark.slow
def test_the_comparison_tabulates_and_plots_what_was_scored(tmp_path, capsys, monkeypatch):
    capture = write_scene(tmp_path / "scene", views=16, width=48, height=36)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    gain.gain([capture], steps=10, seeds=1, rows=("k1-wider",), interference=False, output=tmp_path)
    run = tmp_path / "scene_k1-wider_0/rad-nerf/run"
    row = next(line for line in capsys.readouterr().out.splitlines() if "│ k1-wider" in line)
    model = eval_setup(run / "config.yml")[1].model
    assert (model.config.num_decoders, model.config.hidden_width) == (1, 64)
    assert f"{json.loads((run / 'scores.json').read_text())['psnr']:.2f}" in row
    assert f"{sum(weight.numel() for weight in model.parameters()):,}" in row
    assert (tmp_path / "gain.png").stat().st_size > 5000
    with pytest.raises(SystemExit, match="other options"):
        records.scored_run(capture, tmp_path, "scene_k1-wider_0", "--max-num-iterations", 11)


def test_the_interference_runs_share_their_test_views_and_train_on_none(tmp_path):
    (tmp_path / "transforms.json").touch()
    sides = {}
    for job in gain._interference_jobs(tmp_path, 1, 100):
        trains, tests = (words.split()[1:] for words in " ".join(job.options).split("--")[1:3])
        assert tests == ["0000", "0008", "0016", "0024", "0032", "0040"] and not set(tests) & set(trains)
        sides[job.row] = len(trains), job.steps
    assert list(sides.values()) == [(42, 100), (42, 50), (84, 100), (84, 100)]
