"""The losses, the contraction and the harmonics, against closed forms."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import normalize

from radnerf_ns.common.training.budget import Budget
from radnerf_ns.field import harmonics
from radnerf_ns.field.contraction import FAR, contract, t_from_u, u_from_t
from radnerf_ns.field.routing import fuse
from radnerf_ns.field.sampler import GridSampler
from radnerf_ns.gate import Gate, GateConfig
from radnerf_ns.kernels import load_backend
from radnerf_ns.training import losses
from radnerf_ns.training.pixels import golden_stride


def test_fusion_weighs_each_rays_renderings():
    scores, values = torch.tensor([[0.25, 1.0], [0.75, 0.0]]), torch.tensor([[[4.0], [1.0]], [[8.0], [9.0]]])
    assert fuse(scores, values).tolist() == [[7.0], [1.0]]


def test_colour_loss():
    assert losses.colour_loss(torch.tensor([[0.5, 0.0, 1.0]]), torch.zeros(1, 3)) == pytest.approx(1.25 / 3)


def test_depth_mutual_loss_does_not_move_the_fused_depth():
    depths, scores = (
        torch.tensor([[1.0], [5.0]], requires_grad=True),
        torch.tensor([[0.75], [0.25]], requires_grad=True),
    )
    loss = losses.depth_mutual_loss(depths, (scores * depths).sum(0), scores > 0)
    loss.backward()
    assert loss.item() == (1 + 9) / 2
    assert depths.grad.tolist() == [[-1], [3]] and scores.grad is None
    assert losses.depth_mutual_loss(depths, torch.tensor([2.0]), torch.tensor([[True], [False]])) == 1


@pytest.mark.parametrize(
    ("load", "expected"), [([7], 0), ([3, 3, 3], 0), ([1, 3], 2 / 4), ([8, 0], 2), ([1, 2, 6], 7 / 9)]
)
def test_cv_loss_uses_the_unbiased_variance(load, expected):
    assert losses.cv_loss(torch.tensor(load, dtype=torch.float32)) == pytest.approx(expected)


def test_contraction_keeps_the_box_and_bounds_the_rest():
    points = torch.tensor([[0.0, 0, 0], [1, -0.5, 0], [4, 2, 0], [-1e9, 0, 0]])
    expected = torch.tensor([[0.0, 0, 0], [1, -0.5, 0], [1.75, 0.875, 0], [-2, 0, 0]])
    assert torch.allclose(contract(points), expected / 4 + 0.5)


def test_contracted_distance_rises_and_inverts():
    torch.manual_seed(0)
    origins, directions = 4 * torch.randn(50, 3).double(), normalize(torch.randn(50, 3).double())
    t = torch.logspace(-2, math.log10(FAR), 40).double().expand(50, -1)
    u = u_from_t(origins, directions, t)
    assert (u.diff() > 0).all() and u.abs().max() < 2
    assert torch.allclose(t_from_u(origins, directions, u), t)


def test_harmonics_are_orthonormal():
    index = torch.arange(20000) + 0.5
    z, turn = 1 - 2 * index / len(index), index.double() * math.pi * (1 + 5**0.5)
    directions = torch.stack([(1 - z**2).sqrt() * turn.cos().float(), (1 - z**2).sqrt() * turn.sin().float(), z], -1)
    values = harmonics.Harmonics()(directions)
    assert torch.allclose(values.T @ values * 4 * math.pi / len(values), torch.eye(16), atol=1e-3)


@pytest.mark.parametrize("count", [1, 2, 12, 1000, 4096])
def test_pixels_are_drawn_without_replacement(count):
    assert len({i * golden_stride(count) % count for i in range(count)}) == count


def test_progress_follows_whichever_limit_is_further_along():
    assert [Budget(100, 10).progress(*spent) for spent in ((50, 1), (10, 8), (5, 11))] == [0.5, 0.8, 1]
    assert Budget(None, 10).progress(10**9, 5) == 0.5
    assert Budget(0, None).progress(0, 0) == 1


def test_the_gate_does_not_depend_on_the_captures_origin_or_unit():
    torch.manual_seed(0)
    cameras, directions, scores = torch.randn(20, 3), normalize(torch.randn(20, 3)), []
    for positions in cameras, cameras * 64 + 8:
        torch.manual_seed(0)
        gate = Gate(GateConfig(), 3)
        gate.fit_cameras(positions)
        scores.append(gate(positions, directions))
    assert torch.allclose(*scores, atol=1e-3) and torch.allclose(scores[0].sum(0), torch.ones(20))


def test_the_gate_takes_cameras_that_share_one_place():
    gate = Gate(GateConfig(), 2)
    gate.fit_cameras(torch.ones(5, 3))
    assert gate(torch.ones(4, 3), normalize(torch.randn(4, 3))).isfinite().all()


def test_the_published_gate_is_reachable():
    layers = Gate(GateConfig(width=64, layers=4, waves=0), 2).mlp[::2]
    assert [layer.in_features for layer in layers] == [6, 64, 64, 64, 64]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    st.integers(0, 2**31),
    st.integers(2, 70),
    st.floats(0, 1),
    st.floats(1e-3, 1e3),
    st.sampled_from(["torch", "numba"]),
)
def test_the_samplers_intervals_ascend_within_the_limits(seed, samples, occupied, scale, backend):
    torch.manual_seed(seed)
    sampler = GridSampler(load_backend(backend, torch.device("cpu")), samples=samples, side=16, floor=0.1)
    sampler.grid.copy_(4 * (torch.rand(16, 16, 16) < occupied))
    origins, directions = torch.randn(9, 3), normalize(torch.randn(9, 3), dim=-1)
    limits = (scale * (0.01 + torch.rand(9, 2)).cumsum(-1)).clamp(max=FAR)
    found = sampler(origins, directions, limits, torch.rand(9))
    near, far = u_from_t(origins, directions, limits).unbind(-1)
    assert found.edges.shape == (9, samples + 1) and (found.edges.diff() >= -1e-5).all()
    assert (found.edges[:, 0] >= near - 1e-4).all() and (found.edges[:, -1] <= far + 1e-4).all()
    assert ((found.points >= 0) & (found.points <= 1)).all()
