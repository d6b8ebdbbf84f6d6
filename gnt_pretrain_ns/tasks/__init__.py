"""What finetuning can add to view synthesis. To add a task, subclass `Task` and name it here."""

from typing import Literal

from gnt_pretrain_ns.tasks.depth import Depth
from gnt_pretrain_ns.tasks.semantic import Semantic
from gnt_pretrain_ns.tasks.task import Task

TaskName = Literal["rgb", "semantic", "depth"]
TASKS: dict[str, type[Task]] = {"semantic": Semantic, "depth": Depth}
