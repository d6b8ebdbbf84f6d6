"""Weights to start from: a run of ours, a file that we wrote, or the GNT authors' checkpoint. None runs any code."""

import json
import pickle
import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from gnt_pretrain_ns.network.config import NetworkConfig
from gnt_pretrain_ns.presets import PUBLISHED
from radnerf_ns.common.checkpoints import checkpoints_in
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.pipeline import FORMAT_VERSION, check_format

PACKAGED = Path(__file__).parent / "weights" / "nerf-pretrain-small.safetensors"

# The authors' parameter names become ours by these substitutions, in order.
_AUTHORS_ENCODER = (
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
_AUTHORS_TRANSFORMERS = (
    (r"q_fcs\.(\d+)", lambda match: f"positionings.{int(match[1]) // 2}.mlp"),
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


@dataclass(frozen=True)
class Pretrained:
    network: NetworkConfig
    weights: dict[str, Tensor]
    """The network's state dict."""
    sampling: dict[str, int] = field(default_factory=dict)
    """The model options that it was trained with."""
    task: str = "rgb"
    classes: tuple[str, ...] = ()
    head: dict[str, Tensor] = field(default_factory=dict)
    """The state dict of the task's head."""
    is_trained: bool = True
    """False for a run that has had no step and started from nothing."""
    had_parent: bool = False
    """Whether its own run started from trained weights."""
    trained_paths: frozenset[str] = frozenset()
    """The captures that it, or a run before it, was trained on, as far as is known."""


def load_pretrained(path: Path) -> Pretrained:
    """From a run's folder, its config.yml, a checkpoint, or a safetensors file."""
    file = _weights_file(path)
    try:
        if file.suffix == ".safetensors":
            with safe_open(file, "pt") as opened:
                description = json.loads(opened.metadata()["radnerf-ns"])
            check_format(description)
            return _ours(description, load_file(file))
        stored = torch.load(file, map_location="cpu", weights_only=True)
        if "net_coarse" in stored:
            return _authors(stored, file)
        state = stored["pipeline"]
        check_format(state["_extra_state"])
        weights = {name.removeprefix("_model."): value for name, value in state.items()}
        description = state["_model._extra_state"]
        had_parent = description.get("is_pretrained", False)
        paths = frozenset(state["_extra_state"].get("trained_paths", ()))
        return replace(
            _ours(description, weights),
            is_trained=had_parent or stored["step"] >= 0,
            had_parent=had_parent,
            trained_paths=paths,
        )
    except (
        pickle.UnpicklingError,
        SafetensorError,
        OSError,
        EOFError,
        RuntimeError,
        LookupError,
        TypeError,
        ValueError,
    ):
        raise InputError(
            f"{file}: is damaged, or holds no GNT as plain tensors. Give --pretrained a run of nerf-pretrain or "
            "nerf-finetune, or a checkpoint of the GNT authors' code."
        ) from None


def save_pretrained(pretrained: Pretrained, file: Path) -> None:
    """One safetensors file, without the optimiser's state."""
    if file.suffix != ".safetensors" or file.exists() or not file.parent.is_dir():
        raise InputError(f"{file}: give a new file named *.safetensors, in a folder that exists.")
    description = {
        "format_version": FORMAT_VERSION,
        "network": asdict(pretrained.network),
        "sampling": pretrained.sampling,
        "task": pretrained.task,
        "classes": pretrained.classes,
    }
    parts = {"network": pretrained.weights, "head": pretrained.head}
    weights = {f"{part}.{name}": value.contiguous() for part, state in parts.items() for name, value in state.items()}
    save_file(weights, file, {"radnerf-ns": json.dumps(description)})


def _weights_file(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path}: no such run or file. Give --pretrained a run's folder, a file of weights, or none.")
    if path.is_file() and path.suffix != ".yml":
        return path
    run = path if path.is_dir() else path.parent
    if not (checkpoints := checkpoints_in(run) or checkpoints_in(run / "nerfstudio_models")):
        raise InputError(f"{run} holds no checkpoint. Give --pretrained the folder that holds a run's config.yml.")
    return checkpoints[max(checkpoints)]


def _ours(description: dict[str, Any], weights: dict[str, Tensor]) -> Pretrained:
    network, head = (
        {name.removeprefix(part): value for name, value in weights.items() if name.startswith(part)}
        for part in ("network.", "head.")
    )
    task, classes = description.get("task", "rgb"), tuple(description.get("classes", ()))
    return Pretrained(NetworkConfig(**description["network"]), network, description["sampling"], task, classes, head)


def _authors(stored: dict[str, Any], file: Path) -> Pretrained:
    if "net_fine" in stored:
        raise InputError(f"{file}: has separate coarse and fine networks. Only those trained with single_net load.")
    weights = _renamed(stored["feature_net"], _AUTHORS_ENCODER) | _renamed(stored["net_coarse"], _AUTHORS_TRANSFORMERS)
    blocks = sum(name.endswith("attention.score.0.bias") for name in weights)
    for block in range(blocks):
        prefix = f"ray_transformers.{block}.attention"
        parts = [weights.pop(f"{prefix}.{name}.weight") for name in ("query", "key", "value")]
        weights[f"{prefix}.query_key_value.weight"] = torch.cat(parts)
    width, features = len(weights["norm.bias"]), len(weights["encoder.out.bias"])
    return Pretrained(replace(PUBLISHED, width=width, blocks=blocks, features=features), weights)


def _renamed(state: dict[str, Tensor], rules: tuple[tuple[str, Any], ...]) -> dict[str, Tensor]:
    for pattern, replacement in rules:
        state = {re.sub(pattern, replacement, name): value for name, value in state.items()}
    return state
