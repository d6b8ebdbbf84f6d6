"""Stored runs: opening them, and mending them after a move."""

from pathlib import Path
from typing import Any

import yaml
from nerfstudio.engine.trainer import TrainerConfig
from nerfstudio.utils.eval_utils import eval_setup

from radnerf_ns.common.captures.files import parsing
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.pipeline import SteppingPipeline
from radnerf_ns.common.trainer import BudgetTrainerConfig


def config_file(run: Path | str) -> Path:
    """A run's config.yml, given that or its folder."""
    path = Path(run).expanduser().resolve()
    file = path / "config.yml" if path.is_dir() else path
    if not file.is_file() or file.suffix != ".yml":
        raise InputError(f"{file}: is no run's config. Give a run's folder, which holds its config.yml.")
    return file


def open_run(run: Path | str) -> tuple[TrainerConfig, SteppingPipeline, Path]:
    """Its config, its pipeline with the weights loaded, and the checkpoint that they came from."""
    config, pipeline, checkpoint, _ = eval_setup(config_file(run))
    if not isinstance(pipeline, SteppingPipeline):
        raise InputError(f"{run} is a run of {config.method_name}, which is not a radnerf-ns method.")
    return config, pipeline, checkpoint


def relocate(run: Path, data: Path | None, eval_data: Path | None) -> None:
    """Points a run's config.yml at the folder that it is in now, and at captures that have moved."""
    file = config_file(run)
    with parsing(file, "a run's config"):
        config = yaml.load(file.read_text(encoding="utf-8"), Loader=yaml.Loader)
    if not isinstance(config, BudgetTrainerConfig):
        raise InputError(f"{file} is not of a radnerf-ns method.")
    config.run_dir = file.parent
    manager: Any = config.pipeline.datamanager
    if data is not None:
        config.data = manager.data = manager.dataparser.data = data.expanduser().resolve()
    if eval_data is not None:
        if not getattr(manager, "eval_data", None):
            raise InputError(f"{file} has no eval-data. Leave that option out.")
        manager.eval_data = eval_data.expanduser().resolve()
    config.get_checkpoint_dir()
    config.write()
