"""What a GNT's trainer asks for besides a budget: the weights to start from, and the task."""

from dataclasses import dataclass

from gnt_pretrain_ns.weights.pretrained import Pretrained
from radnerf_ns.common.training.request import TrainingRequest


@dataclass(frozen=True, kw_only=True)
class GntRequest(TrainingRequest):
    pretrained: Pretrained | None = None
    """Gives the network, its first weights, and the sampling that the user has left open."""
    origin: str = "random weights"
    """Those weights, in words."""
    is_pretrained: bool = False
    """Whether this run, or the one that it resumes, starts from trained weights."""
    task: str = "rgb"
    backbone: str = "none"
    lends_labels: bool = False
    keeps_head: bool = False
    """Whether the pretrained head is of this task, and reads this backbone."""
    classes: tuple[str, ...] = ()
    """Those that the task's head has learned so far."""
    scores_every_scene: bool = False
