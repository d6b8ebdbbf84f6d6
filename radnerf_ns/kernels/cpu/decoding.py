"""One decoder's MLPs, forward and backward, on one sample of each of BLOCK rays.

Where the CPU is fast at it, operands are rounded to bfloat16 and multiplied in pairs. Sums are always float32.
"""

from typing import Any, NamedTuple

import numpy as np

from radnerf_ns.common.cpu.jit import inline, leaf, outlined, serial
from radnerf_ns.common.cpu.matmul import ADD, PLAIN, RELU, RELU_GRADIENT, aligned_zeros, make_product
from radnerf_ns.common.cpu.simd import LANES, exp, if_above, load, maximum, minimum, store, total, zeros
from radnerf_ns.common.cpu.tiles import HAS_FAST_PAIRS, paired
from radnerf_ns.kernels.cpu.columns import BLOCK, clear, row_of, transpose
from radnerf_ns.kernels.interface import GEOMETRY, Decoders

DENSITY_IN, DENSITY_OUT, GEOMETRY_IN, RAY_IN, COLOUR_HIDDEN, COLOUR_OUT = np.arange(6)
"""The layers. `Decoders.colour_in` is split, so that its part for the ray runs once for all samples."""
_WEIGHTS, _TRANSPOSED, _GRADIENT = range(3)
HIDDEN, _SHAPE, FIRST, SECOND, COLOUR, RAY, RAY_TERM, D_RAY_TERM, _D_DENSITY_ROW, _WORDS = range(10)
"""The activations of the colour's layers, from HIDDEN on. The backward pass overwrites them with their gradients."""

_PER_WORD = 2 if HAS_FAST_PAIRS else 1
_product = make_product(of_pairs=HAS_FAST_PAIRS)


class Network(NamedTuple):
    """Every matrix is padded to `side`, the widest layer's width."""

    matrices: np.ndarray
    """[K, layers, 3, side, side]: weights [inputs, outputs] and their transpose as operands, and its gradient."""
    sizes: np.ndarray
    """[layers, 2]: inputs and outputs."""
    density_rows: np.ndarray
    """[K, H], the weights that give the log density."""
    x: np.ndarray
    """[activations, side, BLOCK]"""
    spare: np.ndarray
    """[BLOCK, side]"""


@leaf
def _pair_rows(source: np.ndarray, rows: int, width: int, words: np.ndarray) -> None:
    """Each two rows of `source`, read as [rows, width], into one of `words`."""
    for row in range((rows + 1) // 2):
        for column in range(0, width, LANES):
            at = 2 * row * width + column
            store(words, row * width + column, paired(load(source, at, LANES), load(source, at + width, LANES)))


@leaf
def _operand(source: np.ndarray, rows: int, width: int, words: np.ndarray) -> np.ndarray:
    if HAS_FAST_PAIRS:
        _pair_rows(source, rows, width, words)
        return words
    return source


@outlined
def _set_layer(network: Network, layer: int, weights: np.ndarray, first: int, last: int) -> None:
    """From rows `first` to `last` of `weights` [K, inputs, outputs]."""
    side = network.matrices.shape[-1]
    network.sizes[layer, 0], network.sizes[layer, 1] = last - first, weights.shape[2]
    for k in range(len(weights)):
        plain, transposed = network.matrices[k, layer, _WEIGHTS], network.matrices[k, layer, _TRANSPOSED]
        for i in range(last - first):
            for j in range(weights.shape[2]):
                plain[i, j] = transposed[j, i] = weights[k, first + i, j]
        _operand(plain, side, side, plain)
        _operand(transposed, side, side, transposed)


@serial
def new_network(decoders: Decoders) -> Network:
    (count, inputs, width), colour_inputs = decoders.density_in.shape, decoders.colour_in.shape[1]
    side = max(inputs, width, colour_inputs - GEOMETRY)
    network = Network(
        aligned_zeros(count * 6 * 3 * side, side).reshape(count, 6, 3, side, side),
        np.zeros((6, 2), np.intp),
        np.zeros((count, width), np.float32),
        aligned_zeros((_WORDS + 1) * side, BLOCK).reshape(_WORDS + 1, side, BLOCK),
        aligned_zeros(BLOCK, side),
    )
    for k in range(count):
        for i in range(width):
            network.density_rows[k, i] = decoders.density_out[k, i, 0]
    zero, geometry = np.intp(0), np.intp(GEOMETRY)
    _set_layer(network, DENSITY_IN, decoders.density_in, zero, inputs)
    _set_layer(network, DENSITY_OUT, decoders.density_out, zero, width)
    _set_layer(network, GEOMETRY_IN, decoders.colour_in, zero, geometry)
    _set_layer(network, RAY_IN, decoders.colour_in, geometry, colour_inputs)
    _set_layer(network, COLOUR_HIDDEN, decoders.colour_hidden, zero, width)
    _set_layer(network, COLOUR_OUT, decoders.colour_out, zero, width)
    return network


@leaf
def write_gradients(network: Network, into: np.ndarray) -> None:
    """Into [K, parameters], in the order and shapes of `Decoders`."""
    for k in range(len(into)):
        at = 0
        for layer in range(len(network.sizes)):
            for i in range(network.sizes[layer, 0]):
                for j in range(network.sizes[layer, 1]):
                    into[k, at] = network.matrices[k, layer, _GRADIENT, j, i]
                    at += 1


@outlined
def _forward(network: Network, k: int, layer: int, x: np.ndarray, y: np.ndarray, finish: int) -> None:
    inputs, outputs, weights = network.sizes[layer, 0], network.sizes[layer, 1], network.matrices[k, layer, _WEIGHTS]
    words = _operand(x, inputs, BLOCK, network.x[_WORDS])
    _product(weights, (1, len(weights)), words, y, (outputs, BLOCK, inputs // _PER_WORD), finish)


@outlined
def _backward(network: Network, k: int, layer: int, x: np.ndarray, d_y: np.ndarray, finish: int) -> None:
    """Adds to the layer's gradient, and turns x into its own."""
    inputs, outputs, matrices = network.sizes[layer, 0], network.sizes[layer, 1], network.matrices[k, layer]
    words, depth = network.x[_WORDS], BLOCK // _PER_WORD
    # For the weights the sum runs over the lanes, so a row's two halves pair up.
    transpose(_operand(x, 2 * inputs, LANES, words), inputs, depth, network.spare)
    rows = _operand(d_y, 2 * outputs, LANES, words)
    _product(rows, (depth, 1), network.spare, matrices[_GRADIENT], (outputs, inputs, depth), ADD)
    columns, depth = _operand(d_y, outputs, BLOCK, words), (outputs + _PER_WORD - 1) // _PER_WORD
    _product(matrices[_TRANSPOSED], (1, matrices.shape[1]), columns, x, (inputs, BLOCK, depth), finish)


@leaf
def run_ray(network: Network, k: int) -> None:
    _forward(network, k, RAY_IN, network.x[RAY], network.x[RAY_TERM], PLAIN)


@leaf
def run_hidden(network: Network, k: int, features: np.ndarray, hidden: np.ndarray) -> None:
    _forward(network, k, DENSITY_IN, features, hidden, RELU)


@inline
def log_density(network: Network, k: int, hidden: np.ndarray) -> Any:
    """Before its bias. The rest of the geometry is computed only with a colour."""
    result = zeros(BLOCK)
    for i in range(network.density_rows.shape[1]):
        result += row_of(hidden, i) * network.density_rows[k, i]
    return result


@inline
def set_hidden(network: Network, hidden: np.ndarray, scale: Any) -> None:
    """HIDDEN = scale * hidden"""
    for i in range(network.density_rows.shape[1]):
        store(network.x[HIDDEN], i * BLOCK, row_of(hidden, i) * scale)


@inline
def dot_with_hidden(network: Network, hidden: np.ndarray) -> Any:
    result = zeros(BLOCK)
    for i in range(network.density_rows.shape[1]):
        result += row_of(network.x[HIDDEN], i) * row_of(hidden, i)
    return result


@outlined
def run_colour(network: Network, k: int) -> None:
    """From HIDDEN to COLOUR."""
    first, second, colour, ray_term = network.x[FIRST], network.x[SECOND], network.x[COLOUR], network.x[RAY_TERM]
    _forward(network, k, DENSITY_OUT, network.x[HIDDEN], network.x[_SHAPE], PLAIN)
    _forward(network, k, GEOMETRY_IN, network.x[_SHAPE], first, PLAIN)
    for at in range(0, network.sizes[GEOMETRY_IN, 1] * BLOCK, BLOCK):
        store(first, at, maximum(load(first, at, BLOCK) + load(ray_term, at, BLOCK), 0.0))
    _forward(network, k, COLOUR_HIDDEN, first, second, RELU)
    _forward(network, k, COLOUR_OUT, second, colour, PLAIN)
    for at in range(0, 3 * BLOCK, BLOCK):
        store(colour, at, 1.0 / (1.0 + exp(minimum(0.0 - load(colour, at, BLOCK), 80.0))))


@outlined
def run_colour_backward(network: Network, k: int) -> None:
    """From the gradient of the logits, in COLOUR, to that of HIDDEN. Adds to D_RAY_TERM."""
    first, d_ray_term = network.x[FIRST], network.x[D_RAY_TERM]
    _backward(network, k, COLOUR_OUT, network.x[SECOND], network.x[COLOUR], RELU_GRADIENT)
    _backward(network, k, COLOUR_HIDDEN, first, network.x[SECOND], RELU_GRADIENT)
    _backward(network, k, GEOMETRY_IN, network.x[_SHAPE], first, PLAIN)
    _backward(network, k, DENSITY_OUT, network.x[HIDDEN], network.x[_SHAPE], PLAIN)
    for at in range(0, network.sizes[GEOMETRY_IN, 1] * BLOCK, BLOCK):
        store(d_ray_term, at, load(d_ray_term, at, BLOCK) + load(first, at, BLOCK))


@inline
def run_hidden_backward(
    network: Network, k: int, features: np.ndarray, hidden: np.ndarray, share: Any, d_log_density: Any
) -> None:
    """From a `share` of the gradient in HIDDEN, and that of the log density, to that of `features`."""
    d_row = network.x[_D_DENSITY_ROW]
    for i in range(network.density_rows.shape[1]):
        value, d_value = row_of(hidden, i), row_of(network.x[HIDDEN], i) * share
        store(d_row, i * BLOCK, row_of(d_row, i) + value * d_log_density)
        store(hidden, i * BLOCK, if_above(value, 0.0, d_value + d_log_density * network.density_rows[k, i], 0.0))
    _backward(network, k, DENSITY_IN, features, hidden, PLAIN)


@leaf
def finish_decoder(network: Network, k: int) -> None:
    """Sums over the lanes what `run_hidden_backward` has gathered, and clears it."""
    for i in range(network.density_rows.shape[1]):
        network.matrices[k, DENSITY_OUT, _GRADIENT, 0, i] += total(row_of(network.x[_D_DENSITY_ROW], i))
    clear(network.x[_D_DENSITY_ROW])


@leaf
def run_ray_backward(network: Network, k: int) -> None:
    """From D_RAY_TERM, which it clears, to the gradient of RAY."""
    _backward(network, k, RAY_IN, network.x[RAY], network.x[D_RAY_TERM], PLAIN)
    clear(network.x[D_RAY_TERM])
