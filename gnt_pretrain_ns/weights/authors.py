"""Checkpoints of the GNT authors' code (VITA-Group/GNT), under our names."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gnt_pretrain_ns.network.config import NetworkConfig
from gnt_pretrain_ns.network.presets import PUBLISHED
from radnerf_ns.common.errors import InputError

# The authors' parameter names become ours by these substitutions, in order.
_ENCODER = (
    (r"layer(\d)", lambda match: f"stages.{int(match[1]) - 1}"),
    (r"^conv1", "stem.0"),
    (r"^bn1", "stem.1"),
    (r"\.(conv|bn)([12])", lambda match: f".{('first', 'second')[int(match[2]) - 1]}.{int(match[1] == 'bn')}"),
    (r"downsample", "shortcut"),
    (r"^upconv(\d)\.conv", lambda match: f"merges.{3 - int(match[1])}.enlarged"),
    (r"^iconv(\d)", lambda match: f"merges.{3 - int(match[1])}.joined"),
    (r"\.conv\.", ".0."),
    (r"\.bn\.", ".1."),
    (r"^out_conv", "out"),
    (r"^", "encoder."),
)
_TRANSFORMERS = (
    (r"q_fcs\.(\d+)", lambda match: f"positional_mlps.{int(match[1]) // 2}.mlp"),
    (r"(_fc|mlp)\.2\.|(ff)\.fc2\.", r"\1\2.3."),
    (r"\.fc1\.", ".0."),
    (r"^rgbfeat_fc", "embed"),
    (r"^rgb_fc", "colour"),
    (r"view_crosstrans", "view_transformers"),
    (r"view_selftrans", "ray_transformers"),
    (r"attn_fc", "score"),
    (r"attn", "attention"),
    (r"\.ff", ".feed_forward"),
    (r"pos_fc", "position"),
    (r"(q|k|v|out)_fc", lambda match: {"q": "query", "k": "key", "v": "value", "out": "out"}[match[1]]),
)


def from_authors(stored: dict[str, Any], file: Path) -> tuple[NetworkConfig, dict[str, Tensor]]:
    if "net_fine" in stored:
        raise InputError(f"{file}: has separate coarse and fine networks. Only those trained with single_net load.")
    weights = _renamed(stored["feature_net"], _ENCODER) | _renamed(stored["net_coarse"], _TRANSFORMERS)
    blocks = sum(name.endswith("attention.score.0.bias") for name in weights)
    for block in range(blocks):
        prefix = f"ray_transformers.{block}.attention"
        parts = [weights.pop(f"{prefix}.{name}.weight") for name in ("query", "key", "value")]
        weights[f"{prefix}.query_key_value.weight"] = torch.cat(parts)
    width, features = len(weights["norm.bias"]), len(weights["encoder.out.bias"])
    return replace(PUBLISHED, width=width, blocks=blocks, features=features), weights


def _renamed(state: dict[str, Tensor], rules: tuple[tuple[str, Any], ...]) -> dict[str, Tensor]:
    for pattern, replacement in rules:
        state = {re.sub(pattern, replacement, name): value for name, value in state.items()}
    return state
