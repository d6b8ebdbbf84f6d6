import torch
from torch import nn

from gnt_pretrain_ns.training.muon import WEIGHT_DECAY, Muon

SHAPES = [(16, 8, 3, 3), (40, 12), (40, 12), (9, 9)]


def test_it_steps_as_torchs_does_to_bfloat16s_precision():
    torch.manual_seed(0)
    starts = [0.1 * torch.randn(shape) for shape in SHAPES]
    ours = [nn.Parameter(start.clone()) for start in starts]
    theirs = [nn.Parameter(start.flatten(1).clone()) for start in starts]
    optimizers = Muon([ours]), torch.optim.Muon(theirs, weight_decay=WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw")
    for _ in range(4):
        for weight, matrix in zip(ours, theirs, strict=True):
            weight.grad = torch.randn_like(weight)
            matrix.grad = weight.grad.flatten(1).clone()
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = 0.3
            optimizer.step()
    for start, weight, matrix in zip(starts, ours, theirs, strict=True):
        assert (weight.flatten(1) - matrix).norm() < 0.05 * (matrix - start.flatten(1)).norm()


def test_a_weight_without_a_gradient_stays():
    idle, used = nn.Parameter(torch.ones(8, 8)), nn.Parameter(torch.ones(8, 8))
    used.grad = torch.eye(8)
    optimizer = Muon([[idle, used]])
    optimizer.param_groups[0]["lr"] = 0.1
    optimizer.step()
    assert (idle == 1).all()
    assert (used.diagonal() < 0.97).all()
