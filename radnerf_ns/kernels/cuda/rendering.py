"""Decoding and compositing, fused. A tile is a few whole rays of one decoder, with each ray padded to a power of two.

Products take fp16 operands, which every card from Turing on has, and sum in fp32. The backward pass recomputes the
activations, and scales its gradients so that fp16 neither overflows nor flushes them.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from radnerf_ns.common.errors import InputError
from radnerf_ns.kernels import interface
from radnerf_ns.kernels.cuda.encoding import FEATURES
from radnerf_ns.kernels.fused import Queue
from radnerf_ns.kernels.interface import Decoders, Style

GEOMETRY, CHANNELS = tl.constexpr(interface.GEOMETRY), tl.constexpr(interface.CHANNELS)
OPACITY, DEPTH, DISTORTION = (
    tl.constexpr(interface.OPACITY),
    tl.constexpr(interface.DEPTH),
    tl.constexpr(interface.DISTORTION),
)
MAX_LOG_DENSITY, MAX_OPTICAL_DEPTH = tl.constexpr(interface.MAX_LOG_DENSITY), tl.constexpr(interface.MAX_OPTICAL_DEPTH)
LOG_DENSITY_BIAS, LEAST_OPACITY = tl.constexpr(interface.LOG_DENSITY_BIAS), tl.constexpr(interface.LEAST_OPACITY)
LOGITS = tl.constexpr(16)
"""The three colours, padded to the narrowest matrix that `tl.dot` takes."""

_LARGEST_UPSTREAM = 64.0
"""Leaves a factor of 1,000 below fp16's largest number for the layers to amplify by."""

_FORWARD_WARPS, _BACKWARD_WARPS = 16, 8
"""Warps of each kernel that a multiprocessor's registers hold."""


@triton.jit
def _matrix(ROWS: tl.constexpr, COLUMNS: tl.constexpr, STRIDE: tl.constexpr):
    return tl.arange(0, ROWS)[:, None] * STRIDE + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def _layer_addresses(decoders, k, INPUTS: tl.constexpr, VIEW: tl.constexpr, WIDTH: tl.constexpr):
    """Decoder k's matrices, with the first colour layer split into its rows for the geometry and for the ray."""
    colour_in = decoders[2] + k * (GEOMETRY + VIEW) * WIDTH
    return (
        decoders[0] + k * INPUTS * WIDTH + _matrix(INPUTS, WIDTH, WIDTH),
        decoders[1] + k * WIDTH * GEOMETRY + _matrix(WIDTH, GEOMETRY, GEOMETRY),
        colour_in + _matrix(GEOMETRY, WIDTH, WIDTH),
        colour_in + GEOMETRY * WIDTH + _matrix(VIEW, WIDTH, WIDTH),
        decoders[3] + k * WIDTH * WIDTH + _matrix(WIDTH, WIDTH, WIDTH),
        decoders[4] + k * WIDTH * 3 + _matrix(WIDTH, LOGITS, 3),
    )


@triton.jit
def _load_layers(decoders, k, INPUTS: tl.constexpr, VIEW: tl.constexpr, WIDTH: tl.constexpr):
    a, b, c, d, e, f = _layer_addresses(decoders, k, INPUTS, VIEW, WIDTH)
    last = tl.load(f, tl.arange(0, LOGITS)[None, :] < 3, 0)
    return _half(tl.load(a)), _half(tl.load(b)), _half(tl.load(c)), _half(tl.load(d)), _half(tl.load(e)), _half(last)


@triton.jit
def _half(x):
    return x.to(tl.float16)


@triton.jit
def _relu(x):
    return _half(tl.maximum(x, 0.0))


@triton.jit
def _jobs(queue, first, last, ROWS: tl.constexpr, EACH: tl.constexpr):
    """For ROWS rows, of which EACH go to a job, from place `first` in the queue: their jobs, and which have one."""
    place = first + tl.arange(0, ROWS)[:, None] // EACH
    return tl.load(queue[0] + place, place < last, 0), place < last


@triton.jit
def _rows(
    queue, first, last, rays, RAYS: tl.constexpr, PADDED: tl.constexpr, SAMPLES: tl.constexpr, INPUTS: tl.constexpr
):
    """For each row of a tile: its job, whether it exists, and where its features lie."""
    job, is_job = _jobs(queue, first, last, RAYS * PADDED, PADDED)
    sample, column = tl.arange(0, RAYS * PADDED)[:, None] % PADDED, tl.arange(0, INPUTS)[None, :]
    slots = (((column // FEATURES).to(tl.int64) * rays + job % rays) * SAMPLES + sample) * FEATURES + column % FEATURES
    return job, is_job & (sample < SAMPLES), tl.max_contiguous(tl.multiple_of(slots, [1, 4]), [1, 4])


@triton.jit
def _ray_sums(x, RAYS: tl.constexpr, PADDED: tl.constexpr):
    """Each row of x becomes the sum of its ray's rows."""
    sums = tl.sum(tl.reshape(x, (RAYS, PADDED, x.shape[1])), 1)
    return tl.reshape(tl.broadcast_to(sums[:, None, :], (RAYS, PADDED, x.shape[1])), (RAYS * PADDED, x.shape[1]))


@triton.jit
def _as_column(x):
    return tl.reshape(x, (x.shape[0] * x.shape[1],))[:, None]


@triton.jit
def _shaded_geometry(geometry, weight, DEFERRED: tl.constexpr):
    """What the colour MLP reads. A deferred ray's rows all get its mean, as `tl.dot` takes no fewer rows."""
    if DEFERRED:
        shares = _as_column(weight / (tl.sum(weight, 1)[:, None] + LEAST_OPACITY))
        geometry = _ray_sums(geometry * shares, weight.shape[0], weight.shape[1])
    return geometry


@triton.jit
def _run_density(features, layers, RAYS: tl.constexpr, PADDED: tl.constexpr):
    hidden = _relu(tl.dot(features, layers[0]))
    geometry = tl.dot(hidden, layers[1])
    log_density = tl.sum(tl.where(tl.arange(0, GEOMETRY)[None, :] == 0, geometry, 0.0), 1) + LOG_DENSITY_BIAS
    return hidden, geometry, tl.exp(tl.minimum(tl.reshape(log_density, (RAYS, PADDED)), MAX_LOG_DENSITY))


@triton.jit
def _run_colour(geometry, view, layers):
    first = _relu(tl.dot(geometry, layers[2], tl.dot(view, layers[3])))
    second = _relu(tl.dot(first, layers[4]))
    return first, second, tl.sigmoid(tl.dot(second, layers[5]))


@triton.jit
def _before(x):
    return tl.cumsum(x, 1) - x


@triton.jit
def _weigh(density, edges, ray, is_sample, cutoff, SAMPLES: tl.constexpr, OPAQUE_END: tl.constexpr):
    """Each [RAYS, PADDED]: weights, midpoints, steps, optical depths, and the transmittance behind each sample."""
    sample = tl.arange(0, density.shape[1])[None, :]
    at = edges + ray * (SAMPLES + 1) + sample
    start, end = tl.load(at, is_sample, 0), tl.load(at + 1, is_sample, 0)
    optical_depth = tl.minimum(density * (end - start), MAX_OPTICAL_DEPTH)
    if OPAQUE_END:
        optical_depth = tl.where(sample == SAMPLES - 1, MAX_OPTICAL_DEPTH, optical_depth)
    one_minus_alpha = tl.exp(-optical_depth)
    is_kept = tl.exp(-_before(optical_depth)) * (1 - one_minus_alpha) > cutoff
    optical_depth, one_minus_alpha = tl.where(is_kept, optical_depth, 0.0), tl.where(is_kept, one_minus_alpha, 1.0)
    transmittance = tl.exp(-_before(optical_depth))
    return (
        transmittance * (1 - one_minus_alpha),
        (start + end) / 2,
        end - start,
        optical_depth,
        transmittance * one_minus_alpha,
    )


@triton.jit(do_not_specialize=["rays"])
def _forward(
    features, ray_features, edges, cutoffs, queue, decoders, rendered, densities, rays,
    INPUTS: tl.constexpr, VIEW: tl.constexpr, WIDTH: tl.constexpr,
    SAMPLES: tl.constexpr, PADDED: tl.constexpr, RAYS: tl.constexpr, OPAQUE_END: tl.constexpr, DEFERRED: tl.constexpr,
):  # fmt: skip
    k = tl.program_id(0).to(tl.int64)
    layers = _load_layers(decoders, k, INPUTS, VIEW, WIDTH)
    sample, channel = tl.arange(0, PADDED)[None, :], tl.arange(0, LOGITS)[None, :]
    first_job, last_job = tl.load(queue[1] + k) + tl.program_id(1) * RAYS, tl.load(queue[1] + k + 1)
    while first_job < last_job:
        job, is_job = _jobs(queue, first_job, last_job, RAYS, 1)
        is_sample = is_job & (sample < SAMPLES)
        row_job, is_row, slots = _rows(queue, first_job, last_job, rays, RAYS, PADDED, SAMPLES, INPUTS)
        _hidden, geometry, density = _run_density(_half(tl.load(features + slots, is_row, 0)), layers, RAYS, PADDED)
        weight, middle, step, _optical_depth, _transmittance = _weigh(
            density, edges, job % rays, is_sample, tl.load(cutoffs + job, is_job, 1), SAMPLES, OPAQUE_END
        )
        tl.store(densities + job * SAMPLES + sample, density, is_sample)
        if tl.max(weight) > 0:
            view = _half(tl.load(ray_features + row_job % rays * VIEW + tl.arange(0, VIEW)[None, :], is_row, 0))
            _first, _second, rgb = _run_colour(_half(_shaded_geometry(geometry, weight, DEFERRED)), view, layers)
            result = tl.sum(tl.reshape(rgb * _as_column(weight), (RAYS, PADDED, LOGITS)), 1)
            moment = weight * middle
            distortion = 2 * (moment * _before(weight) - weight * _before(moment)) + weight * weight * step / 3
            result = tl.where(channel == OPACITY, tl.sum(weight, 1)[:, None], result)
            result = tl.where(channel == DEPTH, tl.sum(moment, 1)[:, None], result)
            result = tl.where(channel == DISTORTION, tl.sum(distortion, 1)[:, None], result)
            tl.store(rendered + job * CHANNELS + channel, result, is_job & (channel < CHANNELS))
        first_job += tl.num_programs(1) * RAYS


@triton.jit
def _back_through(d_output, layer, activation):
    return _half(tl.where(activation > 0, tl.dot(d_output, tl.trans(layer)), 0.0))


@triton.jit(do_not_specialize=["rays"])
def _backward(
    features, ray_features, edges, cutoffs, queue, decoders, d_rendered, gradient_scale,
    d_features, d_ray_features, d_decoders, rays,
    INPUTS: tl.constexpr, VIEW: tl.constexpr, WIDTH: tl.constexpr,
    SAMPLES: tl.constexpr, PADDED: tl.constexpr, RAYS: tl.constexpr, OPAQUE_END: tl.constexpr, DEFERRED: tl.constexpr,
    WANTS_RAYS: tl.constexpr,
):  # fmt: skip
    k, scale = tl.program_id(0).to(tl.int64), tl.load(gradient_scale)
    layers = _load_layers(decoders, k, INPUTS, VIEW, WIDTH)
    d_density_in, d_density_out = tl.zeros((INPUTS, WIDTH), tl.float32), tl.zeros((WIDTH, GEOMETRY), tl.float32)
    d_geometry_in, d_view_in = tl.zeros((GEOMETRY, WIDTH), tl.float32), tl.zeros((VIEW, WIDTH), tl.float32)
    d_colour_hidden, d_colour_out = tl.zeros((WIDTH, WIDTH), tl.float32), tl.zeros((WIDTH, LOGITS), tl.float32)
    sample, channel = tl.arange(0, PADDED)[None, :], tl.arange(0, LOGITS)[None, :]
    first_job, last_job = tl.load(queue[1] + k) + tl.program_id(1) * RAYS, tl.load(queue[1] + k + 1)
    while first_job < last_job:
        job, is_job = _jobs(queue, first_job, last_job, RAYS, 1)
        row_job, is_row, slots = _rows(queue, first_job, last_job, rays, RAYS, PADDED, SAMPLES, INPUTS)
        view_slots = row_job % rays * VIEW + tl.arange(0, VIEW)[None, :]
        inputs, view = _half(tl.load(features + slots, is_row, 0)), _half(tl.load(ray_features + view_slots, is_row, 0))
        hidden, geometry, density = _run_density(inputs, layers, RAYS, PADDED)
        cutoff = tl.load(cutoffs + job, is_job, 1)
        weight, middle, step, optical_depth, transmittance = _weigh(
            density, edges, job % rays, is_job & (sample < SAMPLES), cutoff, SAMPLES, OPAQUE_END
        )
        shaded, row_weight = _shaded_geometry(geometry, weight, DEFERRED), _as_column(weight)
        first, second, rgb = _run_colour(_half(shaded), view, layers)

        d_rgb = tl.load(d_rendered + row_job * CHANNELS + channel, is_row & (channel < 3), 0) * scale
        d_logits = _half(d_rgb * row_weight * rgb * (1 - rgb))
        d_colour_out = tl.dot(tl.trans(second), d_logits, d_colour_out)
        d_second = _back_through(d_logits, layers[5], second)
        d_colour_hidden = tl.dot(tl.trans(first), d_second, d_colour_hidden)
        d_first = _back_through(d_second, layers[4], first)
        d_geometry_in = tl.dot(tl.trans(_half(shaded)), d_first, d_geometry_in)
        d_view_in = tl.dot(tl.trans(view), d_first, d_view_in)
        if WANTS_RAYS:
            d_view = tl.sum(tl.reshape(tl.dot(d_first, tl.trans(layers[3])), (RAYS, PADDED, VIEW)), 1) / scale
            at = job % rays * VIEW + tl.arange(0, VIEW)[None, :]
            tl.atomic_add(d_ray_features + at, d_view, is_job & (at >= 0), sem="relaxed")
        d_geometry, d_row_weight = tl.dot(d_first, tl.trans(layers[2])), tl.sum(d_rgb * rgb, 1)
        if DEFERRED:
            d_sum = _ray_sums(d_geometry, RAYS, PADDED) / (_ray_sums(row_weight, RAYS, PADDED) + LEAST_OPACITY)
            d_geometry, d_row_weight = d_sum * row_weight, d_row_weight + tl.sum(d_sum * (geometry - shaded), 1)

        upstream, moment = d_rendered + job * CHANNELS, weight * middle
        distance = (
            middle * (2 * _before(weight) - tl.sum(weight, 1)[:, None])
            + tl.sum(moment, 1)[:, None]
            - 2 * _before(moment)
        )
        d_weight = tl.load(upstream + OPACITY, is_job, 0) + tl.load(upstream + DEPTH, is_job, 0) * middle
        d_weight += tl.load(upstream + DISTORTION, is_job, 0) * 2 * (distance + weight * step / 3)
        d_weight = d_weight * scale + tl.reshape(d_row_weight, (RAYS, PADDED))
        d_behind = tl.sum(weight * d_weight, 1)[:, None] - tl.cumsum(weight * d_weight, 1)
        d_log_density = tl.where(
            optical_depth < MAX_OPTICAL_DEPTH, optical_depth * (transmittance * d_weight - d_behind), 0.0
        )
        d_geometry = _half(d_geometry + tl.where(tl.arange(0, GEOMETRY)[None, :] == 0, _as_column(d_log_density), 0.0))
        d_density_out = tl.dot(tl.trans(hidden), d_geometry, d_density_out)
        d_hidden = _back_through(d_geometry, layers[1], hidden)
        d_density_in = tl.dot(tl.trans(inputs), d_hidden, d_density_in)
        d_inputs = tl.dot(d_hidden, tl.trans(layers[0])) * (1 / scale)
        tl.atomic_add(d_features + slots, d_inputs, is_row & (row_weight > 0), sem="relaxed")
        first_job += tl.num_programs(1) * RAYS

    sums, into = (
        (d_density_in, d_density_out, d_geometry_in, d_view_in, d_colour_hidden),
        _layer_addresses(d_decoders, k, INPUTS, VIEW, WIDTH),
    )
    for layer in tl.static_range(5):
        tl.atomic_add(into[layer], sums[layer] / scale, sem="relaxed")
    tl.atomic_add(into[5], d_colour_out / scale, channel < 3, sem="relaxed")


def _launch(kernel: Any, resident_warps: float, arguments: tuple[Any, ...], *flags: bool) -> None:
    """Starts `resident_warps` warps for each decoder and multiprocessor, whose programs then loop over its jobs."""
    features, ray_features, _, _, _, (density_in, *_), *_ = arguments
    rays, (count, inputs, width) = len(ray_features), density_in.shape
    samples = features.shape[1] // rays
    padded = triton.next_power_of_2(samples)
    # A narrow decoder's tile fits in one warp, which then needs no barriers.
    least_rows, rows_per_warp = (32, 32) if width <= 32 else (64, 16)
    rows = max(padded, least_rows)
    warps = min(rows // rows_per_warp, 8)
    processors = torch.cuda.get_device_properties(features.device).multi_processor_count if features.is_cuda else 1
    programs = min(triton.cdiv(rays * padded, rows), math.ceil(processors * resident_warps / warps))
    sizes = rays, inputs, ray_features.shape[1], width, samples, padded, rows // padded
    try:
        kernel[count, programs](*arguments, *sizes, *flags, num_warps=warps, num_stages=1)
    except triton.OutOfResources as error:
        raise InputError(
            f"This card has too little shared memory for decoders of width {width} with {samples} samples a ray. "
            "Lower --pipeline.model.hidden-width or num-samples, or use --pipeline.model.backend torch."
        ) from error


def render(
    features: Tensor,
    ray_features: Tensor,
    edges: Tensor,
    cutoffs: Tensor,
    queue: Queue,
    decoders: Decoders,
    style: Style,
    rendered: Tensor,
    density: Tensor,
) -> None:
    arguments = features, ray_features, edges, cutoffs, tuple(queue), tuple(decoders), rendered, density
    _launch(_forward, _FORWARD_WARPS, arguments, *style)  # a picture's rays may all go to one decoder


def render_gradients(
    features: Tensor,
    ray_features: Tensor,
    edges: Tensor,
    cutoffs: Tensor,
    queue: Queue,
    decoders: Decoders,
    style: Style,
    rendered: Tensor,
    density: Tensor,
    d_rendered: Tensor,
    d_features: Tensor,
    d_ray_features: Tensor,
    d_decoders: Decoders,
) -> None:
    scale = _LARGEST_UPSTREAM / d_rendered.abs().max().clamp(min=1e-30)
    inputs = features, ray_features, edges, cutoffs, tuple(queue), tuple(decoders), d_rendered, scale
    outputs = d_features, d_ray_features, tuple(d_decoders)
    _launch(_backward, _BACKWARD_WARPS / len(decoders.density_in), inputs + outputs, *style, len(d_ray_features) > 0)
