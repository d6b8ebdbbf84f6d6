"""The recipes that `ns-train` offers. Every `ns-*` command imports this, so it must not import numba or Triton."""

from nerfstudio.plugins.types import MethodSpecification

from radnerf_ns.common.trainer import BudgetTrainerConfig, quiet_defaults
from radnerf_ns.pipeline import RadNerfPipelineConfig

rad_nerf = MethodSpecification(
    config=BudgetTrainerConfig(
        method_name="rad-nerf",
        pipeline=RadNerfPipelineConfig(),
        steps_per_save=5000,
        steps_per_eval_batch=500,
        steps_per_eval_image=2000,
        steps_per_eval_all_images=0,
        **quiet_defaults(),
    ),
    description="Rad-NeRF: K decoders on one hash grid, gated by ray. Fast on CPUs and GPUs, with nothing to tune.",
)
