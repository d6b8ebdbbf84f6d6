"""The table's optimiser, whose large levels wait several steps between updates."""

import copy

import torch

from radnerf_ns.kernels import reference
from radnerf_ns.kernels.hash_levels import HashLevels
from radnerf_ns.training.optimizer import TableRMSprop

LEVELS = HashLevels(count=4, log2_rows=12, coarsest=4, finest=64)


def new_optimizer():
    table = torch.zeros(LEVELS.rows, 4)
    optimizer = TableRMSprop(table, LEVELS, reference.BACKEND, samples=256, decay=0.99, eps=1e-15)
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
