"""Hardness-aware source views (Cong et al., "NeRF as Pretraining at Scale"): fewer, further and irregular."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

_PAPER_STEPS, _PAPER_START, _PAPER_INTERVAL = 250_000, 50_000, 20_000
_LAST_STAGE = 8
_MIXED_PACE = 4
_EASIEST_SHARE = 0.3
"""Of a mixed schedule's batches. They have the sources that rendering has, so a run ends well."""


@dataclass
class CurriculumConfig:
    """How view prediction gets harder as training goes on."""

    schedule: Literal["mixed", "published"] = "published"
    """published stays at each stage until the next. mixed reaches them four times as soon, and draws each batch's
    difficulty up to the stage reached."""
    fewer_sources: bool = True
    """One source fewer at each stage, down to min-sources."""
    distance: bool = True
    """One more of the nearest views is excluded at each stage, up to 8."""
    irregular: bool = True
    """From the start step on, most batches draw their sources at random from the nearest that remain."""
    start_step: int | None = None
    """The sources are the nearest until this step. By default, 20% of a published run."""
    interval_steps: int | None = None
    """Steps in a stage. By default, 8% of a published run."""
    min_sources: int = 2
    """The fewest sources."""
    pool_size: int = 20
    """Irregular sources come from this many nearest views, after the exclusion."""
    irregular_share: float = 0.8
    """The share of batches whose sources are irregular."""


@dataclass(frozen=True)
class Stage:
    """How hard a batch is."""

    sources: int
    excluded: int = 0
    """The paper's k."""
    irregular_share: float = 0.0
    pool_size: int = 0
    most_sources: int | None = None
    """If set, this stage is only the hardest that a batch can have, and the easiest has so many."""


def stage_at(config: CurriculumConfig, sources: int, step: int, progress: float) -> Stage:
    """The stage at `step`, which is `progress` from 0 to 1 through a run that starts with this many `sources`."""
    is_mixed = config.schedule == "mixed"
    # Rounded, so that 70,000 / 250,000 is on its boundary.
    paper_step = round(progress * _PAPER_STEPS * (_MIXED_PACE if is_mixed else 1), 3)
    steps_per_paper_step = step / paper_step if step and paper_step else 1.0
    if config.start_step is None and config.interval_steps is None:
        stages = (paper_step - _PAPER_START) / _PAPER_INTERVAL
    else:
        start = _PAPER_START * steps_per_paper_step if config.start_step is None else config.start_step
        stages = (step - start) / (config.interval_steps or _PAPER_INTERVAL * steps_per_paper_step)
    number = max(0, int(stages))
    return Stage(
        sources=max(min(config.min_sources, sources), sources - number) if config.fewer_sources else sources,
        excluded=min(number, _LAST_STAGE) if config.distance else 0,
        irregular_share=config.irregular_share if config.irregular and stages >= 0 else 0.0,
        pool_size=config.pool_size,
        most_sources=sources if is_mixed else None,
    )


def eased(stage: Stage, rng: np.random.Generator) -> Stage:
    """That of one batch."""
    if stage.most_sources is None:
        return stage
    if rng.random() < _EASIEST_SHARE:
        return Stage(stage.most_sources)
    sources = int(rng.integers(stage.sources, stage.most_sources + 1))
    excluded = int((stage.excluded + 1) * rng.random() ** 3)  # an irregular draw already passes over most near views
    return Stage(sources, excluded, stage.irregular_share, int(rng.integers(stage.pool_size + 1)))


def remaining(candidates: np.ndarray, stage: Stage) -> np.ndarray:
    """Without the excluded. With too few candidates, k shrinks first and then the count."""
    return candidates[min(stage.excluded, max(0, len(candidates) - stage.sources)) :]


def choose_sources(candidates: np.ndarray, stage: Stage, rng: np.random.Generator) -> np.ndarray:
    """The sources among `candidates`, nearest first in both."""
    pool = remaining(candidates, stage)[: max(stage.pool_size, stage.sources)]
    if rng.random() >= stage.irregular_share:
        return pool[: stage.sources]
    return pool[np.sort(rng.permutation(len(pool))[: stage.sources])]
