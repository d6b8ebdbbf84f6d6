"""The published options against what the authors' code (VITA-Group/GNT) gave for the inputs of `authors_format`."""

import os

import pytest
import torch

from gnt_pretrain_ns.methods import nerf_finetune
from gnt_pretrain_ns.weights.pretrained import load_pretrained
from radnerf_ns.common.errors import InputError
from tests.support import authors_format

# By row and column of view 8, from 4 sources and 16 samples: the colour, and z-depth in their loader's frame.
THEIRS = {
    (0, 0): (0.84808, 0.69776, 0.55157, 2.6724),
    (41, 55): (0.42935, 0.78501, 0.43332, 3.0712),
    (20, 28): (0.69148, 0.86477, 0.10198, 3.08499),
    (5, 50): (0.66068, 0.68937, 0.34702, 3.11416),
    (37, 9): (0.58427, 0.70837, 0.08514, 3.17628),
    (12, 13): (0.61136, 0.85435, 0.38509, 2.92262),
}


def test_an_authors_checkpoint_renders_what_their_code_does(make_gnt, tmp_path):
    torch.save(authors_format.checkpoint(), tmp_path / "model.pth")
    options = {"pretrained": str(tmp_path / "model.pth"), "pipeline.model.eval_num_samples": 16}
    pipeline = make_gnt(authors_format.write_llff(tmp_path / "llff"), 0, options, nerf_finetune).pipeline
    camera = pipeline.datamanager.eval_dataset.cameras[1:2]
    outputs = pipeline.model.get_outputs_for_camera(camera)
    unit = pipeline.model.network.conventions.reference_frame(pipeline.model.scene, None, None).transform.unit
    for (row, column), expected in THEIRS.items():
        length = torch.tensor([(column - 28) / 50, (row - 21) / 50, 1]).norm()
        depth = outputs["depth"][row, column] / length / unit
        assert [*outputs["rgb"][row, column].tolist(), float(depth)] == pytest.approx(expected, abs=1e-4)


def test_loading_weights_runs_no_code(tmp_path, pretrained):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"net_coarse": Planted()}, tmp_path / "model.pth")
    with pytest.raises(InputError, match="plain tensors"):
        load_pretrained(tmp_path / "model.pth")
    (tmp_path / "nerfstudio_models").symlink_to(pretrained.checkpoint_dir)
    (tmp_path / "config.yml").write_text(f"!!python/object/apply:os.mkdir [{tmp_path / 'ran'}]")
    assert load_pretrained(tmp_path / "config.yml").network.matching
    assert not (tmp_path / "ran").exists()
