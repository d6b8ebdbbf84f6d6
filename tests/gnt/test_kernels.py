"""GNT's kernels against the reference, and the reference against the paper's formula."""

import pytest
import torch

from gnt_pretrain_ns.kernels import cpu, reference
from gnt_pretrain_ns.kernels.reference import Folded
from gnt_pretrain_ns.network import transformers
from gnt_pretrain_ns.network.transformers import ViewAttention, Views


def results(function, inputs):
    """The last output, and its gradients under a random upstream one."""
    torch.manual_seed(1)
    output = function()
    output = output[-1] if isinstance(output, tuple) else output
    upstream = torch.randn(output.shape, generator=torch.Generator().manual_seed(2))
    return output, torch.autograd.grad(output, inputs, upstream, allow_unused=True, materialize_grads=True)


def assert_same(first, second, inputs):
    torch.testing.assert_close(results(first, inputs), results(second, inputs), rtol=1e-3, atol=2e-4)


def attention_inputs(views, samples, width):
    torch.manual_seed(0)
    seen = (torch.rand(views, samples) < 0.7).float()
    seen[:, 0] = 0
    features = torch.randn(views, samples, width, requires_grad=True)
    return Views(features, torch.randn(views, 4, samples), seen), torch.randn(1, samples, width, requires_grad=True)


@pytest.mark.parametrize("align_corners", [False, True])
def test_lookup(align_corners):
    maps, grid = torch.randn(3, 32, 7, 5, requires_grad=True), 3 * torch.rand(3, 2, 101) - 1.5
    grid[0, :, 0] = 1e6
    assert_same(
        lambda: cpu.lookup(maps, grid, align_corners), lambda: reference.lookup(maps, grid, align_corners), [maps]
    )


def test_moments():
    maps, grid = torch.randn(3, 16, 7, 5, requires_grad=True), 3 * torch.rand(3, 2, 101) - 1.5
    weights = torch.nn.functional.normalize(torch.rand(3, 101) * (torch.rand(3, 101) < 0.5), p=1, dim=0)
    assert_same(lambda: cpu.moments(maps, grid, weights), lambda: reference.moments(maps, grid, weights), [maps])
    torch.testing.assert_close(cpu.moments(maps, grid, weights)[0], reference.moments(maps, grid, weights)[0])


@pytest.mark.parametrize("kernels", [cpu, reference])
@pytest.mark.parametrize(("views", "samples", "width"), [(1, 3, 16), (3, 37, 32), (10, 19, 64), (2, 9, 128)])
def test_folded_view_attention_is_the_papers(kernels, views, samples, width, monkeypatch):
    monkeypatch.setattr(transformers, "kernels_for", lambda _: kernels)
    sources, x = attention_inputs(views, samples, width)
    attention = ViewAttention(width, dropout=0)

    def as_written():
        keys, positions = attention.key(sources.features), attention.position(sources.differences.mT)
        logits = attention.score(keys - attention.query(x) + positions).masked_fill(sources.seen[..., None] == 0, -1e9)
        return attention.out((logits.softmax(0) * (attention.value(keys) + positions)).sum(0))[None]

    assert_same(lambda: attention(x, sources), as_written, [x, sources.features, *attention.parameters()])


def folded_inputs():
    sources, _ = attention_inputs(4, 21, 32)
    learned = [(0.3 * torch.randn(shape)).requires_grad_() for shape in ((21, 16), (5, 16), (37, 48), (4, 32))]
    return (*sources, learned[0], Folded(*learned[1:])), [sources.features, *learned]


def test_attention_drops_the_same_weights_in_its_gradient(monkeypatch):
    arguments, inputs = folded_inputs()
    monkeypatch.setattr(reference, "dropout", cpu.dropout)
    assert_same(lambda: cpu.attend(*arguments, 0.3), lambda: reference.attend(*arguments, 0.3), inputs)
    assert not torch.allclose(cpu.attend(*arguments, 0.3), cpu.attend(*arguments, 0.0))


def test_dropout_is_unbiased_and_independent():
    torch.manual_seed(0)
    first, second = (cpu.dropout(torch.ones(4096, 64), 0.1) for _ in range(2))
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.9]) and first.mean() == pytest.approx(1, abs=0.003)
    others = torch.stack([first, second, first.roll(1, 0), first.roll(1, 1)]).flatten(1)
    assert torch.corrcoef(others)[0, 1:].abs().max() < 0.01


@pytest.mark.slow
def test_the_compiled_attention_is_one_graph_and_keeps_no_more_than_its_inputs(monkeypatch):
    compile_with = torch.compile
    monkeypatch.setattr(torch, "compile", lambda f, **kw: compile_with(f, **kw, backend="aot_eager", fullgraph=True))
    from gnt_pretrain_ns.kernels import cuda

    arguments, inputs = folded_inputs()
    assert_same(lambda: cuda.attend(*arguments, 0.0), lambda: reference.attend(*arguments, 0.0), inputs)

    def large_tensors_kept(kernels):
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor) or tensor, lambda x: x):
            kernels.attend(*arguments, 0.0)
        return len({tensor.data_ptr() for tensor in kept if tensor.numel() >= inputs[0].numel()})

    assert large_tensors_kept(cuda) == 1 < large_tensors_kept(reference)
