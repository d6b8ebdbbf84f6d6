"""Opening a stored run."""

from pathlib import Path
from typing import Any

import torch
from nerfstudio.data.dataparsers.minimal_dataparser import MinimalDataParserConfig

from radnerf_ns.common.errors import InputError
from radnerf_ns.common.pipeline import SteppingPipeline
from radnerf_ns.common.runs.config_file import config_file, read_config
from radnerf_ns.common.training.config import RunConfig


def open_run(run: Path | str, scene: str | None = None) -> tuple[RunConfig, SteppingPipeline, dict[str, Any]]:
    """Its config, its pipeline with the weights loaded, and their checkpoint. All come from the folder given."""
    config = read_config(file := config_file(run))
    manager: Any = config.pipeline.datamanager
    if isinstance(manager.dataparser, MinimalDataParserConfig):
        raise InputError(
            f"{file}: names nerfstudio's minimal-parser, which can run code from its capture. "
            "If you trust the run, open it with the stock ns-* commands."
        )
    if scene is not None:
        if not hasattr(manager, "scene"):
            raise InputError(f"{file}: this run has one capture, so there is no scene to choose.")
        manager.scene = scene
    config.check_paths()
    checkpoint = config.read_latest_checkpoint()
    pipeline = config.pipeline.setup(device="cuda" if torch.cuda.is_available() else "cpu", test_mode="test")
    pipeline.eval()
    pipeline.load_pipeline(checkpoint["pipeline"], checkpoint["step"])
    return config, pipeline, checkpoint
