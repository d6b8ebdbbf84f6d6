"""The digest that the kernels' cache and the corpus's index are keyed by."""

import pytest

from radnerf_ns.common import sources


@pytest.mark.parametrize(
    ("module", "edited", "matters"),
    [
        ("radnerf_ns.kernels.cpu.render_backward", "radnerf_ns.common.cpu.tiles", True),
        ("radnerf_ns.kernels.cpu.render_backward", "radnerf_ns.kernels.interface", True),
        ("radnerf_ns.kernels.cpu.render_backward", "radnerf_ns.learner", False),
        ("gnt_pretrain_ns.kernels.view_attention", "gnt_pretrain_ns.kernels.dropout", True),
        ("gnt_pretrain_ns.corpus.scene", "radnerf_ns.common.captures.layouts.colmap_files", True),
        ("gnt_pretrain_ns.corpus.scene", "radnerf_ns.common.captures.triangulation", True),
        ("gnt_pretrain_ns.corpus.scene", "gnt_pretrain_ns.geometry.cameras", True),
    ],
)
def test_a_digest_follows_all_that_its_module_imports(monkeypatch, module, edited, matters):
    before, read = sources.source_digest(module), sources._source
    monkeypatch.setattr(sources, "_source", lambda name: read(name) + b"\n" * (name == edited))
    assert (sources.source_digest.__wrapped__(module) != before) == matters


def test_a_module_that_is_not_there_is_an_error():
    with pytest.raises(ModuleNotFoundError):
        sources.source_digest("radnerf_ns.moved_away")
