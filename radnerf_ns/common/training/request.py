"""What a trainer asks a pipeline to get ready for, and how the answer is recorded."""

from dataclasses import dataclass, fields, replace
from typing import Any

from radnerf_ns.common.training.budget import Budget
from radnerf_ns.common.training.resuming import Resumed


@dataclass(frozen=True, kw_only=True)
class TrainingRequest:
    budget: Budget | None = None
    """None leaves the run's length to the method."""
    seed: int = 0
    resumed: Resumed | None = None


def given_values(record: Any, *configs: Any) -> dict[str, Any]:
    """What these configs have set, of the fields of a class of records that share their names."""
    names = [field.name for field in fields(record)]
    return {name: value for config in configs for name in names if (value := getattr(config, name, None)) is not None}


def with_resolved[Config](config: Config, sizes: Any, **others: Any) -> Config:
    """A copy of a config, in which each field that has a namesake in the record `sizes` has that one's value."""
    own = {field.name for field in fields(config)}  # type: ignore[arg-type]
    resolved = {field.name: getattr(sizes, field.name) for field in fields(sizes) if field.name in own}
    return replace(config, **resolved, **others)  # type: ignore[type-var]
