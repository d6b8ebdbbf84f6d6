"""`radnerf relocate`: mends a run after it or its captures have moved."""

from pathlib import Path
from typing import Any

from radnerf_ns.common.dataparser import CaptureParserConfig
from radnerf_ns.common.errors import InputError
from radnerf_ns.common.posing.capture import check_posed
from radnerf_ns.common.runs.config_file import config_file, read_config


def relocate(run: Path, data: Path | None, eval_data: Path | None) -> None:
    """Points a run's config.yml at the folder that it is in now, and at captures that have moved."""
    file = config_file(run)
    config = read_config(file)
    manager: Any = config.pipeline.datamanager
    if data is not None:
        if isinstance(manager.dataparser, CaptureParserConfig):
            check_posed(data.expanduser())
        config.data = manager.data = manager.dataparser.data = data.expanduser().resolve()
    if eval_data is not None:
        if not getattr(manager, "eval_data", None):
            raise InputError(f"{file} has no eval-data. Leave that option out.")
        manager.eval_data = eval_data.expanduser().resolve()
    config.check_paths()
    config.write()
    print(f"{file} opens again.")
