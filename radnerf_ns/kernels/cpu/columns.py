"""Moving data between rows and columns. The decoders work on BLOCK rays at once, one in each lane of a vector."""

from typing import Any

import numpy as np

from radnerf_ns.common.cpu.jit import inline, leaf
from radnerf_ns.common.cpu.simd import LANES, evens, join, load, odds, prefetch, store, zeros, zip_high, zip_low
from radnerf_ns.kernels.hash_levels import FEATURES

BLOCK = 2 * LANES


@inline
def row_of(columns: np.ndarray, row: int) -> Any:
    return load(columns, row * BLOCK, BLOCK)


@inline
def add_scaled(columns: np.ndarray, scale: Any, into: np.ndarray) -> None:
    for row in range(len(columns)):
        store(into, row * BLOCK, row_of(into, row) + row_of(columns, row) * scale)


@inline
def clear(columns: np.ndarray) -> None:
    for row in range(len(columns)):
        store(columns, row * BLOCK, zeros(BLOCK))


@inline
def _deal(a: Any, b: Any, c: Any, d: Any) -> Any:
    """Deals the lanes of four vectors out in turn to four others."""
    even, odd = (evens(a, b), evens(c, d)), (odds(a, b), odds(c, d))
    return evens(even[0], even[1]), evens(odd[0], odd[1]), odds(even[0], even[1]), odds(odd[0], odd[1])


@inline
def _deal_rows(source: np.ndarray, at: int, step: int) -> Any:
    a, b = load(source, at, LANES), load(source, at + step, LANES)
    return _deal(a, b, load(source, at + 2 * step, LANES), load(source, at + 3 * step, LANES))


@leaf
def transpose(source: np.ndarray, rows: int, columns: int, into: np.ndarray) -> None:
    """into[:columns, :rows] = the transpose of `source` read as [rows, columns]. Both are multiples of LANES."""
    for row in range(0, rows, LANES):
        for column in range(0, columns, LANES):
            at = row * columns + column
            a, b = _deal_rows(source, at, columns), _deal_rows(source, at + 4 * columns, columns)
            c, d = _deal_rows(source, at + 8 * columns, columns), _deal_rows(source, at + 12 * columns, columns)
            for i in range(4):
                dealt = _deal(a[i], b[i], c[i], d[i])
                for j in range(4):
                    store(into, (column + i + 4 * j) * into.shape[1] + row, dealt[j])


@leaf
def read_columns(rows: np.ndarray, picks: np.ndarray, into: np.ndarray) -> None:
    """into[:, lane] = rows[picks[lane]], where all but the last dimension of `rows` count as one."""
    width = rows.shape[-1]
    for lane in range(BLOCK):
        for i in range(width):
            into[i, lane] = rows.flat[np.uintp(picks[lane] * width + i)]


@leaf
def write_columns(columns: np.ndarray, picks: np.ndarray, rows: np.ndarray) -> None:
    """The other way round, for as many lanes as there are `picks`."""
    width = rows.shape[-1]
    for lane in range(len(picks)):
        for i in range(width):
            rows.flat[np.uintp(picks[lane] * width + i)] = columns[i, lane]


@inline
def fetch_features(features: np.ndarray, first: int, count: int) -> None:
    """Starts to bring `count` samples of features [L, N, 4] into the cache."""
    for level in range(len(features)):
        for at in range(0, count * FEATURES, LANES):
            prefetch(features, (level * features.shape[1] + first) * FEATURES + at)


@inline
def _four_samples(features: np.ndarray, start: int, samples: np.ndarray, at: int) -> Any:
    a = load(features, start + samples.flat[np.uintp(at)] * FEATURES, FEATURES)
    b = load(features, start + samples.flat[np.uintp(at + 1)] * FEATURES, FEATURES)
    c = load(features, start + samples.flat[np.uintp(at + 2)] * FEATURES, FEATURES)
    d = load(features, start + samples.flat[np.uintp(at + 3)] * FEATURES, FEATURES)
    return join(join(a, b), join(c, d))


@leaf
def read_features(features: np.ndarray, samples: np.ndarray, slots: int, into: np.ndarray) -> None:
    """From features [L, N, 4], those of `samples` [slots, BLOCK] into [slots, 4 * L, BLOCK]."""
    levels, count, _ = features.shape
    for level in range(levels):
        start = level * count * FEATURES
        for slot in range(slots):
            for lane in range(0, BLOCK, LANES):
                i = slot * BLOCK + lane
                a, b = _four_samples(features, start, samples, i), _four_samples(features, start, samples, i + 4)
                c, d = _four_samples(features, start, samples, i + 8), _four_samples(features, start, samples, i + 12)
                dealt = _deal(a, b, c, d)
                for j in range(FEATURES):
                    store(into, ((slot * levels + level) * FEATURES + j) * BLOCK + lane, dealt[j])


@leaf
def add_features(columns: np.ndarray, samples: np.ndarray, slots: int, features: np.ndarray, spare: np.ndarray) -> None:
    """The other way round from `read_features`, and adding."""
    levels, count, _ = features.shape
    for level in range(levels):
        for slot in range(slots):
            for lane in range(0, BLOCK, LANES):
                i = (slot * levels + level) * FEATURES * BLOCK + lane
                a, b = load(columns, i, LANES), load(columns, i + BLOCK, LANES)
                c, d = load(columns, i + 2 * BLOCK, LANES), load(columns, i + 3 * BLOCK, LANES)
                low, high = (zip_low(a, c), zip_low(b, d)), (zip_high(a, c), zip_high(b, d))
                store(spare, lane * FEATURES, zip_low(low[0], low[1]))
                store(spare, lane * FEATURES + LANES, zip_high(low[0], low[1]))
                store(spare, lane * FEATURES + 2 * LANES, zip_low(high[0], high[1]))
                store(spare, lane * FEATURES + 3 * LANES, zip_high(high[0], high[1]))
            for lane in range(BLOCK):
                at = (level * count + samples[slot, lane]) * FEATURES
                store(features, at, load(features, at, FEATURES) + load(spare, lane * FEATURES, FEATURES))
