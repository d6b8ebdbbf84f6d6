"""A pool that does not fit on its device stays on the host, and gives the same batches."""

import math

import numpy as np
import pytest
import torch

from radnerf_ns import pipeline
from radnerf_ns.training.pixels import PixelDraw, PixelPool

CPU = torch.device("cpu")


def random_pool(*, masked):
    pool, random = PixelPool(torch.tensor([[30, 20], [20, 40]])), np.random.default_rng(0)
    for image in pool.images():
        image[:] = random.integers(256, size=image.shape)
    pool.hide([random.random((20, 30)) < 0.5 if masked else None, None])
    return pool


@pytest.mark.parametrize(
    ("masked", "free", "place"), [(False, 12_000, "meta"), (False, 11_000, "cpu"), (True, 12_000, "cpu")]
)
def test_the_pixels_and_the_masks_indices_take_half_of_the_free_memory_at_most(masked, free, place):
    pool = random_pool(masked=masked)
    pool.place(torch.device("meta"), free)
    assert pool.rgba.device.type == place
    assert pool.sizes.is_meta and pool.starts.is_meta


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("free", [0, math.inf])
def test_the_draw_is_the_same_wherever_the_pool_is(masked, free):
    pool, offsets = random_pool(masked=masked), torch.arange(64) * 37
    pool.place(CPU, free)
    draw = PixelDraw(pool, offsets)
    for first in (3, len(pool) - 1):
        draw.choose(first)
        torch.testing.assert_close(draw.pixels(), pool((first + offsets) % len(pool)), rtol=0, atol=0)


def test_a_step_reads_nothing_from_the_host():
    pool = random_pool(masked=True)
    pool.place(CPU, 0)
    draw = PixelDraw(pool, torch.arange(64))
    draw.choose(3)
    expected = draw.pixels()
    pool.rgba = pool.usable = None
    torch.testing.assert_close(draw.pixels(), expected)


@pytest.mark.slow
def test_training_is_the_same_from_the_host_and_says_so(make_trainer, capture, monkeypatch, capsys):
    tables = []
    for free in (math.inf, 0):
        monkeypatch.setattr(pipeline, "free_bytes", lambda _, free=free: free)
        trained = make_trainer(capture, 3, {"pipeline.model.backend": "torch"}).pipeline
        assert capsys.readouterr().out.count("do not fit on the card") == (free == 0)
        for step in range(3):
            trained.train_step(step, 0)
        tables.append(trained.model.field.table)
    assert torch.equal(*tables)
