"""The table's optimiser, whose large levels wait several steps between updates, and that of the decoders."""

import copy

import torch

from radnerf_ns.kernels import reference
from radnerf_ns.kernels.hash_levels import HashLevels
from radnerf_ns.training.optimizer import TableRMSprop
from radnerf_ns.training.soap import SharedSoap

LEVELS = HashLevels(count=4, log2_rows=12, coarsest=4, finest=64)


def new_optimizer():
    table = torch.zeros(LEVELS.rows, 4)
    optimizer = TableRMSprop(table, LEVELS, reference.BACKEND, samples=512, decay=0.99, eps=1e-15)
    optimizer.param_groups[0]["lr"] = 0.1
    return table, optimizer


def step(table, optimizer, gradient):
    table.grad += gradient
    optimizer.step()


def test_small_levels_move_each_step_and_large_ones_in_turn():
    table, optimizer = new_optimizer()
    firsts, moves = LEVELS.extents[:, 0].long(), []
    for _ in range(8):
        before = table[firsts, 0]
        step(table, optimizer, 1.0)
        moves.append(table[firsts, 0] < before)
    assert torch.stack(moves).sum(0).tolist() == [8, 8, 2, 2] and not any(move.all() for move in moves)


def test_a_resumed_optimizer_keeps_the_waiting_gradient():
    (table, optimizer), (resumed_table, resumed) = new_optimizer(), new_optimizer()
    gradients = torch.randn(7, *table.shape)
    for gradient in gradients[:2]:
        step(table, optimizer, gradient)
    resumed_table.copy_(table)
    resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    for gradient in gradients[2:]:
        step(table, optimizer, gradient)
        step(resumed_table, resumed, gradient)
    assert table.equal(resumed_table)


def test_a_skipped_step_leaves_no_bad_gradient_waiting():
    table, optimizer = new_optimizer()
    optimizer.found_inf = torch.ones(())
    step(table, optimizer, torch.nan)
    assert not table.any() and not table.grad.any()


def test_soap_moves_all_copies_alike_and_beats_adam_on_correlated_inputs():
    torch.manual_seed(0)
    inputs = torch.randn(256, 12) * torch.logspace(0, -2, 12) @ torch.linalg.qr(torch.randn(12, 12)).Q
    targets, losses = inputs @ torch.randn(12, 3), {}
    for name in "adam", "soap":
        layer = torch.zeros(2, 12, 3, requires_grad=True)
        optimizer = SharedSoap([layer]) if name == "soap" else torch.optim.Adam([layer])
        for number in range(200):
            optimizer.param_groups[0]["lr"], layer.grad = 0.1 * (1 - number / 200), None
            if name == "soap":
                optimizer.prepare(number)
            losses[name] = (inputs @ layer[0] - targets).square().mean()
            losses[name].backward()
            optimizer.step()
    assert losses["soap"] < 0.1 * losses["adam"] and layer[0].equal(layer[1])


def test_a_skipped_step_leaves_soap_as_it_was():
    layer = torch.zeros(1, 4, 3)
    optimizer, layer.grad = SharedSoap([layer]), torch.full_like(layer, torch.nan)
    before = copy.deepcopy(optimizer.state_dict()["state"])
    optimizer.param_groups[0]["lr"], optimizer.found_inf = 0.1, torch.ones(())
    optimizer.step()
    torch.testing.assert_close(optimizer.state_dict()["state"], before, rtol=0, atol=0)
    assert not layer.any()
