"""The decoders' MLPs, on a tile of samples that stays in a core's cache."""

from typing import NamedTuple

import numpy as np

from radnerf_ns.common.cpu.matmul import add_outer, aligned_zeros, linear, linear_relu, linear_through_relu
from radnerf_ns.common.cpu.simd import LANES, exp, inline, load, minimum, serial, store
from radnerf_ns.kernels.hash_layout import FEATURES
from radnerf_ns.kernels.interface import GEOMETRY, Decoders


class Layers(NamedTuple):
    """One decoder's matrices, or their gradients, in the order of `Decoders`."""

    density_in: np.ndarray
    density_out: np.ndarray
    colour_in: np.ndarray
    colour_hidden: np.ndarray
    colour_out: np.ndarray


class Tile(NamedTuple):
    """Each layer's activations, a row for each sample. The backward pass overwrites them with their gradients."""

    features: np.ndarray
    density_hidden: np.ndarray
    geometry: np.ndarray
    colour_input: np.ndarray
    colour_first: np.ndarray
    colour_second: np.ndarray
    colour: np.ndarray


@serial
def _padded(matrix: np.ndarray) -> np.ndarray:
    rows, columns = matrix.shape
    result = aligned_zeros(rows, (columns + LANES - 1) // LANES * LANES)
    for i in range(rows):
        for j in range(columns):
            result[i, j] = matrix[i, j]
    return result


@serial
def layers_of(decoders: Decoders, k: int) -> Layers:
    a, b, c, d, e = decoders
    return Layers(_padded(a[k]), _padded(b[k]), _padded(c[k]), _padded(d[k]), _padded(e[k]))


@serial
def transposed_layers_of(decoders: Decoders, k: int) -> Layers:
    a, b, c, d, e = decoders
    return Layers(_padded(a[k].T), _padded(b[k].T), _padded(c[k].T), _padded(d[k].T), _padded(e[k].T))


@serial
def new_tile(rows: int, layers: Layers) -> Tile:
    rows += LANES
    inputs, width = layers.density_in.shape
    return Tile(
        aligned_zeros(rows, inputs),
        aligned_zeros(rows, width),
        aligned_zeros(rows, GEOMETRY),
        aligned_zeros(rows, len(layers.colour_in)),
        aligned_zeros(rows, width),
        aligned_zeros(rows, width),
        aligned_zeros(rows, LANES),
    )


@inline
def read_features(features: np.ndarray, sample: int, into: np.ndarray, row: int) -> None:
    levels, count, _ = features.shape
    for level in range(levels):
        store(into, (row * levels + level) * FEATURES, load(features, (level * count + sample) * FEATURES, FEATURES))


@inline
def join_colour_input(
    geometry: np.ndarray, geometry_row: int, ray_features: np.ndarray, ray: int, into: np.ndarray, row: int
) -> None:
    store(into, row * into.shape[1], load(geometry, geometry_row * GEOMETRY, GEOMETRY))
    for i in range(0, ray_features.shape[1], LANES):
        store(into, row * into.shape[1] + GEOMETRY + i, load(ray_features, ray * ray_features.shape[1] + i, LANES))


@serial
def run_density(layers: Layers, tile: Tile, count: int) -> None:
    linear_relu(tile.features, layers.density_in, tile.density_hidden, count)
    linear(tile.density_hidden, layers.density_out, tile.geometry, count)


@serial
def run_colour(layers: Layers, tile: Tile, count: int) -> None:
    linear_relu(tile.colour_input, layers.colour_in, tile.colour_first, count)
    linear_relu(tile.colour_first, layers.colour_hidden, tile.colour_second, count)
    linear(tile.colour_second, layers.colour_out, tile.colour, count)
    colour = tile.colour
    for at in range(0, count * LANES, LANES):
        store(colour, at, 1.0 / (1.0 + exp(minimum(0.0 - load(colour, at, 4), 80.0))))


@serial
def run_colour_backward(transposed: Layers, tile: Tile, count: int, gradients: Layers) -> None:
    """From the gradient of the logits, in `tile.colour`, to that of `tile.colour_input`."""
    add_outer(tile.colour_second, tile.colour, gradients.colour_out, count)
    linear_through_relu(tile.colour, transposed.colour_out, tile.colour_second, count)
    add_outer(tile.colour_first, tile.colour_second, gradients.colour_hidden, count)
    linear_through_relu(tile.colour_second, transposed.colour_hidden, tile.colour_first, count)
    add_outer(tile.colour_input, tile.colour_first, gradients.colour_in, count)
    linear(tile.colour_first, transposed.colour_in, tile.colour_input, count)


@serial
def run_density_backward(transposed: Layers, tile: Tile, count: int, gradients: Layers) -> None:
    """From the gradient of `tile.geometry` to that of `tile.features`."""
    add_outer(tile.density_hidden, tile.geometry, gradients.density_out, count)
    linear_through_relu(tile.geometry, transposed.density_out, tile.density_hidden, count)
    add_outer(tile.features, tile.density_hidden, gradients.density_in, count)
    linear(tile.density_hidden, transposed.density_in, tile.features, count)
