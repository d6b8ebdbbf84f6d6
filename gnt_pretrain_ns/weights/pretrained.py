"""Weights to start from: a run of ours, a file that we wrote, or the GNT authors' checkpoint. None runs any code."""

import json
import pickle
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from gnt_pretrain_ns.network.config import NetworkConfig
from gnt_pretrain_ns.weights.authors import from_authors
from radnerf_ns.common.checkpoints.files import checkpoints_in
from radnerf_ns.common.checkpoints.migration import FORMAT_VERSION, migrate
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.whole_files import write_whole

PACKAGED = Path(__file__).parent / "nerf-pretrain-small.safetensors"


@dataclass(frozen=True)
class Pretrained:
    network: NetworkConfig
    weights: dict[str, Tensor]
    """The network's state dict."""
    sampling: dict[str, int] = field(default_factory=dict)
    """The model options that it was trained with."""
    task: str = "rgb"
    classes: tuple[str, ...] = ()
    backbone: str = "none"
    lends_labels: bool = False
    head: dict[str, Tensor] = field(default_factory=dict)
    """The state dict of the task's head."""
    is_trained: bool = True
    """False for a run that has had no step and started from nothing."""
    had_parent: bool = False
    """Whether its own run started from trained weights."""
    trained_paths: frozenset[str] = frozenset()
    """The captures that it, or a run before it, was trained on, as far as is known."""
    view_split: dict[str, Any] | None = None
    """Which of their views its own run held out."""


def load_pretrained(path: Path) -> Pretrained:
    """From a run's folder, its config.yml, a checkpoint, or a safetensors file."""
    file = _weights_file(path)
    try:
        is_safetensors = file.suffix == ".safetensors"
        stored = _as_checkpoint(file) if is_safetensors else torch.load(file, map_location="cpu", weights_only=True)
        if "net_coarse" in stored:
            return Pretrained(*from_authors(stored, file))
        return pretrained_of(migrate({"step": stored["step"], "pipeline": stored["pipeline"]}), file)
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
        raise _no_gnt(file) from None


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
        "backbone": pretrained.backbone,
        "lends_labels": pretrained.lends_labels,
    }
    parts = {"network": pretrained.weights, "head": pretrained.head}
    weights = {f"{part}.{name}": value.contiguous() for part, state in parts.items() for name, value in state.items()}
    write_whole(file, lambda partial: partial.write_bytes(save(weights, {"radnerf-ns": json.dumps(description)})))


def _weights_file(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path}: no such run or file. Give --pretrained a run's folder, a file of weights, or none.")
    if path.is_file() and path.suffix != ".yml":
        return path
    run = path if path.is_dir() else path.parent
    if not (checkpoints := checkpoints_in(run) or checkpoints_in(run / "nerfstudio_models")):
        raise InputError(f"{run} holds no checkpoint. Give --pretrained the folder that holds a run's config.yml.")
    return checkpoints[max(checkpoints)]


def pretrained_of(checkpoint: Mapping[str, Any], file: Path) -> Pretrained:
    """From a checkpoint in the current format."""
    state = checkpoint["pipeline"]
    if (description := state.get("_model._extra_state")) is None:
        raise _no_gnt(file)
    network, head = (
        {name.removeprefix(part): value for name, value in state.items() if name.startswith(part)}
        for part in ("_model.network.", "_model.head.")
    )
    return Pretrained(
        network=NetworkConfig(**description["network"]),
        weights=network,
        sampling=description["sampling"],
        task=description["task"],
        classes=tuple(description["classes"]),
        backbone=description["backbone"],
        lends_labels=description["lends_labels"],
        head=head,
        is_trained=description["is_pretrained"] or checkpoint["step"] >= 0,
        had_parent=description["is_pretrained"],
        trained_paths=frozenset(state["_extra_state"]["trained_paths"]),
        view_split=state["_extra_state"].get("view_split"),
    )


def _as_checkpoint(file: Path) -> dict[str, Any]:
    """A safetensors file of ours, in the shape of the checkpoint of a trained run of which no more is known."""
    with safe_open(file, "pt") as opened:
        description = {"is_pretrained": False, **json.loads(opened.metadata()["radnerf-ns"])}
    extra: dict[str, Any] = {"format_version": description.get("format_version"), "trained_paths": []}
    weights = {f"_model.{name}": value for name, value in load_file(file).items()}
    return {"step": 0, "pipeline": {**weights, "_model._extra_state": description, "_extra_state": extra}}


def _no_gnt(file: Path) -> InputError:
    return InputError(
        f"{file}: is damaged, or holds no GNT as plain tensors. Give --pretrained a run of nerf-pretrain or "
        "nerf-finetune, or a checkpoint of the GNT authors' code."
    )
