"""`reference.attend`, a few samples at a time, so that nothing of the size of `features` leaves a core's cache.

A tile's rows are (sample, view) pairs. The gradient makes each tile again.
"""

from typing import Any, NamedTuple

import numpy as np

from gnt_pretrain_ns.kernels.dropout import keep_factors
from gnt_pretrain_ns.kernels.reference import UNSEEN_LOGIT, Folded
from radnerf_ns.common.cpu.jit import inline, kernel, own_share, serial
from radnerf_ns.common.cpu.matmul import add_outer, aligned_zeros, linear, linear_through_relu
from radnerf_ns.common.cpu.pool import Thread
from radnerf_ns.common.cpu.simd import LANES, exp, if_above, load, maximum, store, zeros

_SAMPLES = 8


class Inputs(NamedTuple):
    features: np.ndarray
    differences: np.ndarray
    seen: np.ndarray
    queries: np.ndarray


class _Tile(NamedTuple):
    given: np.ndarray
    """[rows, W + H]: features, then angles."""
    mixed: np.ndarray
    """[rows, W + H]: values, then keys."""
    hidden: np.ndarray
    """[rows, H]"""
    weights: np.ndarray
    """[rows, W]: logits, and then their softmax."""


@inline
def _new_tile(views: int, width: int, narrow: int) -> _Tile:
    rows, both = _SAMPLES * views, width + narrow
    return _Tile(
        aligned_zeros(rows, both), aligned_zeros(rows, both), aligned_zeros(rows, narrow), aligned_zeros(rows, width)
    )


@serial
def _fill(tile: _Tile, inputs: Inputs, folded: Folded, first: int, count: int) -> None:
    (views, samples, width), narrow = inputs.features.shape, inputs.queries.shape[1]
    given, mixed, hidden, weights = tile
    both, rows = width + narrow, count * views
    for view in range(views):
        for sample in range(count):
            row, source = sample * views + view, view * samples + first + sample
            for channel in range(0, width, LANES):
                store(given, row * both + channel, load(inputs.features, source * width + channel, LANES))
            for channel in range(0, narrow, LANES):
                angles = load(folded.angles, 4 * narrow + channel, LANES)
                for axis in range(4):
                    difference = inputs.differences[view, axis, first + sample]
                    angles += difference * load(folded.angles, axis * narrow + channel, LANES)
                store(given, row * both + width + channel, maximum(angles, 0.0))
    linear(given, folded.mix, mixed, rows)
    for sample in range(count):
        for channel in range(0, narrow, LANES):
            query = load(inputs.queries, (first + sample) * narrow + channel, LANES)
            for view in range(views):
                row = sample * views + view
                active = maximum(load(mixed, row * both + width + channel, LANES) - query, 0.0)
                store(hidden, row * narrow + channel, active * inputs.seen[view, first + sample])
    linear(hidden, folded.widen, weights, rows)
    for sample in range(count):
        for channel in range(0, width, LANES):
            start, greatest, total = sample * views * width + channel, zeros(LANES) - np.inf, zeros(LANES)
            for view in range(views):
                penalty = np.float32(UNSEEN_LOGIT) * (np.float32(1) - inputs.seen[view, first + sample])
                logit = load(weights, start + view * width, LANES) + penalty
                store(weights, start + view * width, logit)
                greatest = maximum(logit, greatest)
            for view in range(views):
                # Limited, so that no product of it is a denormal number, which is slow.
                power = exp(maximum(load(weights, start + view * width, LANES) - greatest, -30.0))
                store(weights, start + view * width, power)
                total += power
            scale = 1.0 / total
            for view in range(views):
                store(weights, start + view * width, load(weights, start + view * width, LANES) * scale)


@inline
def _kept(values: Any, seed: int, at: int, rate: float) -> Any:
    return values * keep_factors(seed, at, rate) if rate else values


@inline
def _attended(
    tile: _Tile, shape: tuple[int, int, int], first: int, sample: int, channel: int, seed: int, rate: float
) -> Any:
    (views, samples, width), total = shape, zeros(LANES)
    for view in range(views):
        row = sample * views + view
        value = load(tile.mixed, row * tile.mixed.shape[1] + channel, LANES)
        weight = load(tile.weights, row * width + channel, LANES)
        total += value * _kept(weight, seed, (view * samples + first + sample) * width + channel, rate)
    return total


@serial
def _attend_range(
    start: int, stop: int, inputs: Inputs, folded: Folded, seed: int, rate: float, out: np.ndarray
) -> None:
    shape = views, _, width = inputs.features.shape
    tile = _new_tile(views, width, inputs.queries.shape[1])
    for first in range(start, stop, _SAMPLES):
        count = min(_SAMPLES, stop - first)
        _fill(tile, inputs, folded, first, count)
        for sample in range(count):
            for channel in range(0, width, LANES):
                store(
                    out, (first + sample) * width + channel, _attended(tile, shape, first, sample, channel, seed, rate)
                )


@serial
def _gradient_range(
    start: int,
    stop: int,
    inputs: Inputs,
    folded: Folded,
    transposed: Folded,
    seed: int,
    rate: float,
    upstream: np.ndarray,
    d_features: np.ndarray,
    d_queries: np.ndarray,
    d_folded: Folded,
) -> None:
    shape = views, samples, width = inputs.features.shape
    narrow = inputs.queries.shape[1]
    tile, d_given, both = (
        _new_tile(views, width, narrow),
        aligned_zeros(_SAMPLES * views, width + narrow),
        width + narrow,
    )
    given, mixed, hidden, weights = tile
    for first in range(start, stop, _SAMPLES):
        count = min(_SAMPLES, stop - first)
        rows = count * views
        _fill(tile, inputs, folded, first, count)
        # From here on, `mixed`, `weights` and `hidden` turn into their own gradients.
        for sample in range(count):
            for channel in range(0, width, LANES):
                d_out = load(upstream, (first + sample) * width + channel, LANES)
                baseline = d_out * _attended(tile, shape, first, sample, channel, seed, rate)
                for view in range(views):
                    row = sample * views + view
                    d_kept = _kept(d_out, seed, (view * samples + first + sample) * width + channel, rate)
                    value, weight = (
                        load(mixed, row * both + channel, LANES),
                        load(weights, row * width + channel, LANES),
                    )
                    store(mixed, row * both + channel, weight * d_kept)
                    store(weights, row * width + channel, weight * (d_kept * value - baseline))
        add_outer(hidden, weights, d_folded.widen, rows)
        linear_through_relu(weights, transposed.widen, hidden, rows)
        for sample in range(count):
            for channel in range(0, narrow, LANES):
                d_query = zeros(LANES)
                for row in range(sample * views, (sample + 1) * views):
                    d_key = load(hidden, row * narrow + channel, LANES)
                    store(mixed, row * both + width + channel, d_key)
                    d_query = d_query - d_key
                store(d_queries, (first + sample) * narrow + channel, d_query)
        add_outer(given, mixed, d_folded.mix, rows)
        linear(mixed, transposed.mix, d_given, rows)
        for view in range(views):
            for sample in range(count):
                at, source = (sample * views + view) * both, view * samples + first + sample
                for channel in range(0, width, LANES):
                    store(d_features, source * width + channel, load(d_given, at + channel, LANES))
                for channel in range(0, narrow, LANES):
                    angles = at + width + channel
                    d_angles = if_above(load(given, angles, LANES), 0.0, load(d_given, angles, LANES), 0.0)
                    for axis in range(5):
                        factor = inputs.differences[view, axis, first + sample] if axis < 4 else np.float32(1)
                        to = axis * narrow + channel
                        store(d_folded.angles, to, load(d_folded.angles, to, LANES) + factor * d_angles)


@kernel
def attend(thread: Thread, inputs: Inputs, folded: Folded, seed: int, rate: float, out: np.ndarray) -> None:
    _attend_range(*own_share(len(out), thread), inputs, folded, seed, rate, out)


@kernel
def attend_gradients(
    thread: Thread,
    inputs: Inputs,
    folded: Folded,
    transposed: Folded,
    seed: int,
    rate: float,
    upstream: np.ndarray,
    d_features: np.ndarray,
    d_queries: np.ndarray,
    d_folded: Folded,
) -> None:
    """`transposed` is padded to whole vectors. `d_folded` has its shapes, transposed back, for each thread."""
    start, stop = own_share(len(upstream), thread)
    own = Folded(d_folded.angles[thread.number], d_folded.mix[thread.number], d_folded.widen[thread.number])
    _gradient_range(start, stop, inputs, folded, transposed, seed, rate, upstream, d_features, d_queries, own)
