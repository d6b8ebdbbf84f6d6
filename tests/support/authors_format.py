"""A checkpoint in the GNT authors' format and a capture in LLFF's, both made by formula."""

import zlib

import numpy as np
import torch
from PIL import Image

WIDTH, HEIGHT, VIEWS = 56, 42, 12


def _normed(conv, norm, inputs, outputs, kernel, bias=False):
    biases = {f"{conv}.bias": (outputs,)} if bias else {}
    return {f"{conv}.weight": (outputs, inputs, kernel, kernel), **biases, **_norm(norm, outputs)}


def _norm(name, width):
    return {f"{name}.weight": (width,), f"{name}.bias": (width,)}


def _linear(name, inputs, outputs):
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def _mlp(name, inputs, hidden, outputs):
    return _linear(f"{name}.0", inputs, hidden) | _linear(f"{name}.2", hidden, outputs)


def _encoder_shapes():
    shapes = _normed("conv1", "bn1", 3, 64, 7) | {"out_conv.weight": (32, 32, 1, 1), "out_conv.bias": (32,)}
    for layer, (inputs, outputs, blocks) in enumerate([(64, 64, 3), (64, 128, 4), (128, 256, 6)], 1):
        shapes |= _normed(f"layer{layer}.0.downsample.0", f"layer{layer}.0.downsample.1", inputs, outputs, 1)
        for block in range(blocks):
            name = f"layer{layer}.{block}"
            shapes |= _normed(f"{name}.conv1", f"{name}.bn1", outputs if block else inputs, outputs, 3)
            shapes |= _normed(f"{name}.conv2", f"{name}.bn2", outputs, outputs, 3)
    decoder = {"upconv3.conv": (256, 128), "iconv3": (256, 128), "upconv2.conv": (128, 64), "iconv2": (128, 32)}
    for name, widths in decoder.items():
        shapes |= _normed(f"{name}.conv", f"{name}.bn", *widths, 3, bias=True)
    return shapes


def _transformer_shapes(blocks):
    shapes = _mlp("rgbfeat_fc", 35, 64, 64) | _norm("norm", 64) | _linear("rgb_fc", 64, 3)
    for block in range(blocks):
        across = f"view_crosstrans.{block}"
        shapes |= _mlp(f"{across}.attn.pos_fc", 4, 8, 64) | _mlp(f"{across}.attn.attn_fc", 64, 8, 64)
        shapes |= {} if block % 2 else _mlp(f"q_fcs.{block}", 190, 64, 64)
        for name in (across, f"view_selftrans.{block}"):
            shapes |= _norm(f"{name}.attn_norm", 64) | _norm(f"{name}.ff_norm", 64)
            shapes |= _linear(f"{name}.ff.fc1", 64, 256) | _linear(f"{name}.ff.fc2", 256, 64)
            shapes |= {f"{name}.attn.{part}_fc.weight": (64, 64) for part in "qkv"}
            shapes |= _linear(f"{name}.attn.out_fc", 64, 64)
    return shapes


def _weight(name, shape):
    noise = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    if len(shape) > 1:
        return noise * (0.5 if name == "rgb_fc.weight" else 2) / np.sqrt(np.prod(shape[1:]))
    return 0.1 * noise + (1 if name.endswith("weight") else 0.75 if name == "rgb_fc.bias" else 0)


def checkpoint():
    parts = {"feature_net": _encoder_shapes(), "net_coarse": _transformer_shapes(blocks=3)}
    return {
        part: {name: torch.tensor(_weight(name, shape), dtype=torch.float32) for name, shape in shapes.items()}
        for part, shapes in parts.items()
    }


def write_llff(folder):
    (folder / "images").mkdir(parents=True)
    rng, rows = np.random.RandomState(0), []
    y, x = np.mgrid[:HEIGHT, :WIDTH, :1][:2]
    for view in range(VIEWS):
        pixels = 127 + 60 * np.sin(x * [0.3, 0.5, 0.2] + view) + 60 * np.cos(y * [0.4, 0.1, 0.6] - view)
        Image.fromarray(pixels.round().astype(np.uint8)).save(folder / "images" / f"{view:02d}.png")
        axes, signs = np.linalg.qr(np.eye(3) + 0.04 * rng.randn(3, 3))
        pose = np.column_stack(
            [axes * np.sign(signs.diagonal()), rng.uniform(1, 3, 3) * [1, 1, 0.2], [HEIGHT, WIDTH, 50]]
        )
        rows.append([*pose.ravel(), 6 + rng.rand(), 30 + rng.rand()])
    np.save(folder / "poses_bounds.npy", np.array(rows))
    return folder
