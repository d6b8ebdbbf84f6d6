"""The sparse form: which decoders run, what each has of its own, and which pixels are drawn."""

import math

import pytest
import torch
from nerfstudio.utils.eval_utils import eval_setup

from radnerf_ns.common.errors import InputError
from radnerf_ns.field.assignment import best_two
from radnerf_ns.field.config import FieldConfig, FieldSizes
from radnerf_ns.field.field import Field
from radnerf_ns.field.rays import Rays
from radnerf_ns.field.sampler import GridSampler
from radnerf_ns.gate import GateConfig, RegionalGate
from radnerf_ns.kernels import reference
from radnerf_ns.training.importance import CANDIDATES, PixelErrors
from radnerf_ns.training.pixels import PixelBatch
from radnerf_ns.training.sizing import is_long_path

pytestmark = pytest.mark.usefixtures("without_lpips")
PATH = torch.linspace(0, 8, 161)[:, None] * torch.tensor([1.0, 0, 0])
AHEAD = torch.tensor([0.0, 1, 0]).expand_as(PATH)


def dense(assignment, count):
    return torch.zeros(count, assignment.weights.shape[1]).scatter(0, assignment.choices, assignment.weights)


def test_weights_pass_from_one_decoder_to_the_next_without_a_seam():
    logits = torch.linspace(-6, 6, 1201)
    assignment = best_two(torch.stack([logits, torch.full_like(logits, -20), -logits]).softmax(0), None)
    weights = dense(assignment, 3)
    assert weights[:, 0].tolist() == [0, 0, 1] and weights[:, -1].tolist() == [1, 0, 0]
    assert weights.diff().abs().max() < 0.01 and torch.allclose(weights.sum(0), torch.ones(()))
    assert assignment.paired.equal((weights.amax(0) < 1).nonzero()[:, 0])


def test_training_pairs_a_fixed_share_and_draws_the_rest_by_their_weights():
    torch.manual_seed(0)
    scores = torch.tensor([[0.1], [0.6], [0.3]]).expand(-1, 6410)
    training, rendering = best_two(scores, torch.rand(6410)), best_two(scores, None)
    assert len(training.paired) == 200 == training.runs()[1].sum()
    assert dense(training, 3).mean(1).tolist() == pytest.approx(dense(rendering, 3)[:, 0].tolist(), abs=0.02)


def test_the_gate_starts_with_a_stretch_of_the_path_for_each_decoder():
    gate = RegionalGate(GateConfig(), 4)
    gate.fit_cameras(PATH * 100 + 7)
    assignment = best_two(gate(PATH * 100 + 7, AHEAD), None)
    decoders, counts = assignment.choices[0].unique_consecutive(return_counts=True)
    assert sorted(decoders.tolist()) == [0, 1, 2, 3] and counts.min() > 30 and 0 < len(assignment.paired) < 30
    gate.fit_cameras(torch.ones(5, 3))  # a tripod
    assert gate(torch.ones(5, 3), AHEAD[:5]).isfinite().all()


def test_a_path_is_told_from_an_orbit_and_a_turn_on_the_spot():
    turn = torch.linspace(0, 2 * math.pi, 50)
    outward = torch.stack([turn.cos(), turn.sin(), 0 * turn], 1)
    assert is_long_path(PATH, AHEAD, 1.0) and not is_long_path(PATH, AHEAD, 5.0)
    assert not is_long_path(4 * outward, -outward, 3.0) and not is_long_path(0.3 * outward, outward, 1.0)


def field_on_the_path():
    torch.manual_seed(0)
    sizes = {"log2_rows": 14, "finest_resolution": 256, "num_samples": 8, "sampler_resolution": 16, "appearance": False}
    field = Field(
        FieldConfig(),
        FieldSizes(num_decoders=4, form="sparse", own_levels=2, background="scene", **sizes),
        reference.BACKEND,
    )
    field.fit(PATH, centre=PATH.mean(0), radius=4, near=0.1, background=torch.ones(3))
    for weights in field.parameters():
        weights.data += 0.2 * torch.randn_like(weights) * (weights.ndim == 3 or weights.shape[-1] == 4)
    return field


def test_a_ray_trains_only_its_own_decoder():
    field = field_on_the_path()
    rendering = field(Rays(PATH[:5], AHEAD[:5]), noise=torch.rand(field.noise_rows, 5))
    rendering.fused.sum().backward()
    (own,) = rendering.assignment.choices[0].unique().tolist()
    for layer in field.decoders.values():
        assert layer.grad.flatten(1).any(1).tolist() == [k == own for k in range(4)]


def test_a_second_choice_renders_as_it_would_as_the_first(monkeypatch):
    field, rays, renderings = field_on_the_path(), Rays(PATH, AHEAD), []
    for scores in [0.6, 0, 0.4, 0], [0.4, 0, 0.6, 0]:
        monkeypatch.setattr(field.routing, "scores", lambda _, x=scores: torch.tensor(x)[:, None].expand(-1, len(PATH)))
        renderings.append(field(rays).rendered)
    torch.testing.assert_close(renderings[0], renderings[1].flip(0))
    assert not torch.allclose(*renderings[0], atol=1e-2)


def test_decoders_read_other_rows_for_one_point():
    own, point, rows = field_on_the_path().own_levels, torch.rand(1, 1, 3), []
    for decoder in range(4):
        (gradient,) = torch.autograd.grad(own(point, torch.tensor([decoder]), learns=True).sum(), own.table)
        rows += gradient[:, 0].nonzero()[:, 0].tolist()
    assert len(set(rows)) == len(rows) == 4 * 2 * 8


def test_the_samplers_grid_grows_with_the_rays_and_keeps_what_it_knows():
    sampler = GridSampler(reference.BACKEND, samples=8, side=100, floor=0.1)
    sampler.grid[:16] = 0
    grown = [(sampler.refine(rays), len(sampler.grid)) for rays in (0, 20_000, 30_000, 40_000, 10**6, 10**9)]
    assert grown == [(False, 32), (False, 32), (True, 64), (False, 64), (True, 100), (False, 100)]
    assert not sampler.grid[:45].any() and torch.allclose(sampler.grid[55:], torch.ones(()))


def test_pixels_are_drawn_by_their_error_and_the_mean_stays_that_of_all():
    torch.manual_seed(0)
    errors, count = PixelErrors(torch.tensor([[48, 24], [24, 60]])), 1000 * CANDIDATES

    def draw():
        candidates = PixelBatch(torch.randint(2, [count]), torch.rand(count, 2), torch.zeros(count, 4))
        batch = errors.choose(candidates, torch.rand(()), slice(None))
        return batch, torch.where((batch.views == 1) & (batch.xy[:, 0] > 0.5), 0.04, 0.0)

    batch, squared = draw()
    assert len(batch.views) == 1000 and (squared > 0).float().mean() == pytest.approx(0.25, abs=0.05)
    errors.update(batch.tiles, squared)
    batch, squared = draw()
    assert (squared > 0).float().mean() == pytest.approx((0.25 + 0.1 / 16) / (0.25 + 0.1 / 4), abs=0.03)
    assert batch.mean_over_pixels(squared) == pytest.approx(0.01, rel=0.2)


def test_the_draw_survives_errors_that_are_all_zero_or_not_finite():
    errors = PixelErrors(torch.tensor([[24, 12]]))
    errors.update(torch.tensor([0, 1]), torch.tensor([0, math.nan]))
    candidates = PixelBatch(torch.zeros(64).long(), torch.rand(64, 2), torch.zeros(64, 4))
    assert len(errors.choose(candidates, torch.tensor(0.5), slice(None)).xy.unique(dim=0)) == 16


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"num_decoders": 4, "own_levels": 2}, {"form": "published"}], ids=str)
def test_each_form_learns_and_opens_again(make_trainer, capture, options):
    trainer = make_trainer(capture, 150, {f"pipeline.model.{name}": value for name, value in options.items()})
    before = trainer.pipeline.get_average_eval_image_metrics()["psnr"]
    trainer.train()
    after = trainer.pipeline.get_average_eval_image_metrics()["psnr"]
    pipeline = eval_setup(trainer.base_dir / "config.yml")[1]
    assert after > before + 3 and pipeline.get_average_eval_image_metrics()["psnr"] == pytest.approx(after, abs=1e-3)
    assert all(table.abs().max() > 0.1 for table, _ in pipeline.model.field.tables().values())
    outputs = pipeline.model.get_outputs_for_camera(pipeline.datamanager.eval_dataset.cameras[:1])
    assert all(values.isfinite().all() for values in outputs.values())
    gates = torch.stack([outputs[f"gate_{k}"] for k in range(pipeline.sizes.num_decoders)])
    assert (gates > 0).all() if "form" in options else (gates > 0).sum(0).max() <= 2


def test_own_levels_need_decoders_to_own_them(make_trainer, capture):
    with pytest.raises(InputError, match="own-levels needs"):
        make_trainer(capture, 1, {"pipeline.model.own_levels": 2, "pipeline.model.form": "published"})


def test_a_run_is_not_resumed_in_another_form(make_trainer, capture, trained):
    with pytest.raises(InputError, match="has the sparse form"):
        make_trainer(capture, 700, {"load_dir": trained.base_dir, "pipeline.model.form": "published"})
