"""All that this release knows of what earlier ones stored. The rest of the code sees only the current format.

Format 1 is that of releases 0.1.0 to 0.3.0, each of which added entries to it. Format 2 renames weights, stores a gate
only if it is used, and holds rad-nerf's sizes by name and how the captures were read. Format 3 adds to those
sizes the number of decoders, their form and their own levels, and its sampler's grid may still be growing. A GNT's head
says which backbone it reads, and whether views lend it labels.
"""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from nerfstudio.cameras.camera_optimizers import CameraOptimizerConfig

from radnerf_ns.common.errors import InputError

FORMAT_VERSION = 3

_RENAMED_IN_2 = {
    "field.ground": "field.background_colour",
    "field.layout.": "field.levels.",
    "field.gate.centres": "field.routing.centres",
    "field.gate.": "field.routing.gate.",
    "field.switch.": "field.routing.",
    "drift.appearance": "appearance_embedding.vectors",
    "drift.poses.": "pose_refinement.camera_optimizer.",
    "network.matcher.": "network.cost_volume_net.",
    "network.from_findings.": "network.from_cost_features.",
    "network.positionings.": "network.positional_mlps.",
    "head.surroundings.": "head.context_net.",
}
"""The starts of the model's names. The first that fits counts."""

_READING_1 = {"check_cameras": False, "find_masks": False, "correction": {"colmap_model": "0"}}
"""Cameras and pixels were taken as they were, and from COLMAP's first model."""
_FORM_BEFORE_3 = {"form": "published", "own_levels": 0}
_HEAD_BEFORE_3 = {"backbone": "none", "lends_labels": False}


def migrate(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint in the current format. It needs only its `pipeline`, which is all that stock commands hand over."""
    extra = checkpoint.get("pipeline", {}).get("_extra_state", {})
    if (version := extra.get("format_version")) is None:
        raise InputError("This checkpoint was not written by radnerf-ns. Name one from a run of this method.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"This checkpoint has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade radnerf-ns."
        )
    checkpoint = dict(checkpoint)
    for step in (_to_format_2, _to_format_3)[version - 1 :]:
        checkpoint = step(checkpoint)
    return checkpoint


def _to_format_3(checkpoint: dict[str, Any]) -> dict[str, Any]:
    state = checkpoint["pipeline"]
    extra = state["_extra_state"] | {"format_version": 3}
    if "_model.field.table" in state:  # rad-nerf
        experts = state.get("_model.field.routing.layers.0", state["_model.field.decoders.colour_out"])
        extra["sizes"] = extra["sizes"] | _FORM_BEFORE_3 | {"num_decoders": len(experts)}
    else:  # a GNT
        state = state | {"_model._extra_state": state["_model._extra_state"] | _HEAD_BEFORE_3}
    return checkpoint | {"pipeline": {**state, "_extra_state": extra}}


def _to_format_2(checkpoint: dict[str, Any]) -> dict[str, Any]:
    state = dict(checkpoint["pipeline"])
    extra = state["_extra_state"]
    optimizers = dict(checkpoint.get("optimizers", {}))
    extra = {**extra, "format_version": 2, "reading": _READING_1}
    if "_model.field.table" in state:  # rad-nerf
        names = "train_num_rays_per_batch", "num_samples", "sampler_resolution"
        sizes = dict(zip(names, extra.get("sizes", ()), strict=False)) | {"appearance": extra.pop("appearance", False)}
        extra["sizes"] = sizes
        if len(state["_model.field.decoders.colour_out"]) == 1:
            state = {name: value for name, value in state.items() if not name.startswith("_model.field.gate.")}
            optimizers.pop("gate", None)
    else:  # a GNT
        extra = {"trained_scenes": [], "trained_paths": [], "view_split": {}, **extra}
        description = state["_model._extra_state"]
        state["_model._extra_state"] = {"task": "rgb", "classes": [], "is_pretrained": False, **description}
    state = {_renamed(name): value for name, value in state.items()} | {"_extra_state": extra}
    return {"budget": None, "history": [], **checkpoint, "pipeline": state, "optimizers": optimizers}


def _renamed(name: str) -> str:
    for old, new in _RENAMED_IN_2.items():
        if name.startswith(f"_model.{old}"):
            return name.replace(old, new, 1)
    return name


def migrate_config(config: Any) -> None:
    """Gives a stored trainer config the fields for which a class's default is wrong, or is no plain value."""
    if "check_cameras" not in (data := vars(config.pipeline.datamanager)):
        data |= deepcopy(_READING_1)
    stored = vars(config.pipeline.model)
    if "num_decoders" in stored and "form" not in stored:
        stored |= _FORM_BEFORE_3
    if "num_decoders" in stored:
        stored.setdefault("depth_prior", "none")
    if config.method_name == "rad-nerf":
        stored.setdefault("appearance", False)
        stored.setdefault("camera_optimizer", CameraOptimizerConfig())
