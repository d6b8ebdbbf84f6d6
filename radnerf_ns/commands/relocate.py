"""`radnerf relocate`: mends a run after it or its captures have moved."""

from pathlib import Path
from typing import Any

import yaml

from radnerf_ns.common.captures.files import parsing
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.runs.opening import config_file
from radnerf_ns.common.trainer import BudgetTrainerConfig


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
    print(f"{file} opens again.")
