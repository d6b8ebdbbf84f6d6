"""Stored runs."""

from pathlib import Path

from nerfstudio.pipelines.base_pipeline import Pipeline
from nerfstudio.utils.eval_utils import eval_setup

from radnerf_ns.common.errors import InputError


def config_file(run: Path | str) -> Path:
    """A run's config.yml, given that or its folder."""
    path = Path(run).expanduser().resolve()
    file = path / "config.yml" if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"{file}: no such file. Give a run's folder, which holds its config.yml.")
    return file


def open_pipeline(run: Path | str) -> Pipeline:
    return eval_setup(config_file(run))[1]
