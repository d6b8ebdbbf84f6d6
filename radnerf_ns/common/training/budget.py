"""How long a run trains, and how far along it is."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    """A run ends at whichever limit it reaches first. At least one is set."""

    steps: int | None
    seconds: float | None

    def progress(self, steps: int, seconds: float) -> float:
        """The larger of the fractions spent: 0 at the start, and 1 once the run is over."""
        spent = ((steps, self.steps), (seconds, self.seconds))
        return max(1.0 if used >= limit else used / limit for used, limit in spent if limit is not None)

    def __str__(self) -> str:
        limits = ((self.steps, "{:,} steps"), (self.seconds, "{:g} seconds"))
        return " or ".join(form.format(limit) for limit, form in limits if limit is not None)
