"""Opening a stored run."""

from pathlib import Path

from nerfstudio.engine.trainer import TrainerConfig
from nerfstudio.utils.eval_utils import eval_setup

from radnerf_ns.common.errors import InputError
from radnerf_ns.common.pipeline import SteppingPipeline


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
