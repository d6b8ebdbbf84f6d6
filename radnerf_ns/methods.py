"""The recipes that `ns-train` offers. Every `ns-*` command imports this, so it must not import numba or Triton."""

from nerfstudio.plugins.types import MethodSpecification

from radnerf_ns.common.trainer import BudgetTrainerConfig
from radnerf_ns.common.training.config import quiet_defaults
from radnerf_ns.model import RadNerfModelConfig
from radnerf_ns.pipeline import RadNerfPipelineConfig


def _recipe(name: str, model: RadNerfModelConfig, description: str) -> MethodSpecification:
    config = BudgetTrainerConfig(
        method_name=name,
        pipeline=RadNerfPipelineConfig(model=model),
        steps_per_save=5000,
        steps_per_eval_batch=500,
        steps_per_eval_image=2000,
        steps_per_eval_all_images=0,
        **quiet_defaults(),
    )
    return MethodSpecification(config=config, description=description)


rad_nerf = _recipe(
    "rad-nerf",
    RadNerfModelConfig(),
    "Rad-NeRF: K decoders on one hash grid, gated by ray. Fast on CPUs and GPUs, with nothing to tune.",
)
rad_nerf_big = _recipe(
    "rad-nerf-big",
    RadNerfModelConfig(num_decoders=4, hidden_width=64, enlarge=2),
    "Rad-NeRF with four wider decoders, and twice the table and the training. For a GPU.",
)
