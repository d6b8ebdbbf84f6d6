"""The recipes that `ns-train` offers. Every `ns-*` command imports this, so it must not import numba or Triton."""

from dataclasses import replace

from nerfstudio.plugins.types import MethodSpecification

from gnt_pretrain_ns.corpus.curriculum import CurriculumConfig
from gnt_pretrain_ns.datamanager import CorpusDataManagerConfig
from gnt_pretrain_ns.learner import LearningConfig
from gnt_pretrain_ns.model import GntModelConfig
from gnt_pretrain_ns.network import presets
from gnt_pretrain_ns.network.config import NetworkConfig
from gnt_pretrain_ns.pipeline import GntPipelineConfig
from gnt_pretrain_ns.trainer import FinetuneTrainerConfig, PretrainTrainerConfig
from radnerf_ns.common.training.config import quiet_defaults


def _method(name: str, network: NetworkConfig, steps: int, description: str) -> MethodSpecification:
    is_finetuning = name == "nerf-finetune"
    hardens = not is_finetuning
    curriculum = CurriculumConfig(schedule="mixed", fewer_sources=hardens, distance=hardens, irregular=hardens)
    learning = LearningConfig(depth_weight=0.004 if hardens and network.matching else 0.0)
    config = (FinetuneTrainerConfig if is_finetuning else PretrainTrainerConfig)(
        method_name=name,
        pipeline=GntPipelineConfig(
            datamanager=CorpusDataManagerConfig(curriculum=curriculum),
            model=GntModelConfig(network=replace(network), learning=learning),
            default_steps=steps,
        ),
        steps_per_save=1000,
        steps_per_eval_batch=0,
        steps_per_eval_image=0,
        steps_per_eval_all_images=2000,
        **quiet_defaults(),
    )
    return MethodSpecification(config, description)


nerf_pretrain = _method(
    "nerf-pretrain", presets.STANDARD, 250_000, "A generalizable GNT at the published size, over a folder of captures."
)
nerf_pretrain_small = _method(
    "nerf-pretrain-small", presets.SMALL, 15_000, "A small generalizable GNT that learns in minutes on a CPU."
)
nerf_pretrain_big = _method("nerf-pretrain-big", presets.BIG, 250_000, "nerf-pretrain, wider and deeper.")
nerf_finetune = _method(
    "nerf-finetune",
    presets.SMALL,
    2000,
    "Adapts a pretrained GNT to a few captures, or with no steps just renders one.",
)
