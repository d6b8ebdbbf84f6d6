import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gnt_pretrain_ns.corpus.curriculum import CurriculumConfig, Stage, choose_sources, eased, stage_at


def at(step, length=250_000, **options):
    stage = stage_at(CurriculumConfig(**options), 10, step, step / length)
    return stage.sources, stage.excluded, stage.irregular_share


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (0, (10, 0, 0)),
        (49_999, (10, 0, 0)),
        (50_000, (10, 0, 0.8)),
        (69_999, (10, 0, 0.8)),
        (70_000, (9, 1, 0.8)),
        (89_999, (9, 1, 0.8)),
        (90_000, (8, 2, 0.8)),
        (209_999, (3, 7, 0.8)),
        (210_000, (2, 8, 0.8)),
        (249_999, (2, 8, 0.8)),
    ],
)
def test_the_papers_schedule_at_its_boundaries(step, expected):
    assert at(step) == expected
    assert at(step // 100, length=2500) == expected
    assert at(step, length=10**6, start_step=50_000, interval_steps=20_000) == expected


def test_a_mixed_run_ends_with_every_difficulty_and_often_with_the_sources_of_rendering():
    last, rng = stage_at(CurriculumConfig(schedule="mixed"), 8, 999, 0.999), np.random.default_rng(0)
    stages = [eased(last, rng) for _ in range(2000)]
    assert {stage.sources for stage in stages} == set(range(2, 9)) and {s.excluded for s in stages} == set(range(9))
    assert np.mean([stage == Stage(8) for stage in stages]) == pytest.approx(0.3, abs=0.04)
    assert eased(published := stage_at(CurriculumConfig(), 8, 999, 0.999), rng) == published


def test_one_set_count_leaves_the_other_to_scale():
    assert [at(step, 1000, start_step=0)[0] for step in (0, 79, 80)] == [10, 10, 9]
    assert [at(step, 1000, interval_steps=10)[0] for step in (0, 209, 210)] == [10, 10, 9]


def test_each_switch_acts_alone():
    assert at(130_000) == (6, 4, 0.8)
    assert at(130_000, fewer_sources=False) == (10, 4, 0.8)
    assert at(130_000, distance=False) == (6, 0, 0.8)
    assert at(130_000, irregular=False) == (6, 4, 0)


def test_four_draws_in_five_are_uniform_over_the_pool():
    rng, stage = np.random.default_rng(0), Stage(sources=5, excluded=3, irregular_share=0.8, pool_size=20)
    draws = np.array([choose_sources(np.arange(100), stage, rng) for _ in range(5000)])
    is_nearest = (draws == np.arange(3, 8)).all(1)
    assert is_nearest.mean() == pytest.approx(0.2, abs=0.02)
    shares = np.bincount(draws[~is_nearest].ravel(), minlength=100) / (~is_nearest).sum()
    np.testing.assert_allclose(shares[3:23], 5 / 20, atol=0.03)
    assert not shares[:3].any() and not shares[23:].any()


@pytest.mark.parametrize(("views", "expected"), [(9, [4, 5, 6, 7]), (6, [2, 3, 4, 5]), (4, [0, 1, 2, 3]), (1, [0])])
def test_in_a_small_capture_k_shrinks_before_the_count(views, expected):
    assert choose_sources(np.arange(views), Stage(sources=4, excluded=4), np.random.default_rng(0)).tolist() == expected


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 60), st.integers(1, 16), st.floats(0, 1), st.floats(0, 1), st.integers(1, 30))
def test_stages_only_get_harder_and_always_give_sources(views, full, first, second, pool):
    config = CurriculumConfig(pool_size=pool)
    early, late = (stage_at(config, full, int(1000 * progress), progress) for progress in sorted((first, second)))
    assert full >= early.sources >= late.sources >= min(2, full) and early.excluded <= late.excluded <= 8
    chosen = choose_sources(np.arange(views), late, np.random.default_rng(pool))
    assert len(set(chosen)) == len(chosen) == min(views, late.sources)
    assert chosen.min() >= min(late.excluded, views - late.sources)
