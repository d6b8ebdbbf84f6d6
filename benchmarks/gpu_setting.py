"""Where the GPU checklist runs and at what sizes: on a card, or as a rehearsal on the CPU."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import mkdtemp
from typing import Literal

from benchmarks.checklist import NOT_RUN
from benchmarks.records import Row

NO_TCNN: Row = "tiny-cuda-nn", f"{NOT_RUN}: it needs a card and the tinycudann package", None


@dataclass(frozen=True, kw_only=True)
class Scale:
    device: Literal["cuda", "cpu"]
    backend: Literal["triton", "numba"]
    """The device's default."""
    photograph: tuple[int, int]
    """Width and height in the runs that must learn."""
    steps: int
    """Enough for such a run to gain and reach the next two, in dB, and for a timed field to have space to skip."""
    least_gain: float
    least_psnr: float
    rays: int
    """In a timed step of rad-nerf, like the next two."""
    samples: int
    log2_rows: int
    timed_steps: int
    frame: int
    """The side of rad-nerf's timed picture."""
    gnt_photograph: tuple[int, int]
    gnt_rays: int
    gnt_samples: int | None
    """None leaves each preset its own, as the next does."""
    gnt_sources: int | None


CARD = Scale(
    device="cuda",
    backend="triton",
    photograph=(128, 96),
    steps=300,
    least_gain=1,
    least_psnr=18,
    rays=8192,
    samples=32,
    log2_rows=19,
    timed_steps=100,
    frame=800,
    gnt_photograph=(504, 378),
    gnt_rays=4096,
    gnt_samples=None,
    gnt_sources=None,
)
REHEARSAL = Scale(
    device="cpu",
    backend="numba",
    photograph=(48, 36),
    steps=40,
    least_gain=0.3,
    least_psnr=17,
    rays=128,
    samples=8,
    log2_rows=12,
    timed_steps=2,
    frame=16,
    gnt_photograph=(48, 36),
    gnt_rays=16,
    gnt_samples=8,
    gnt_sources=3,
)


@dataclass(frozen=True, kw_only=True)
class Setting:
    scale: Scale
    scratch: Path

    def new_folder(self) -> Path:
        return Path(mkdtemp(dir=self.scratch))

    def procedural(self, size: tuple[int, int] | None = None, kind: str | None = None, views: int = 16) -> Path:
        from radnerf_ns.common.synth import write_scene  # which the checklist's own process does without

        width, height = size or self.scale.photograph
        return write_scene(self.new_folder() / "procedural", views=views, width=width, height=height, kind=kind)

    def has_tcnn(self) -> bool:
        return self.scale.device == "cuda" and find_spec("tinycudann") is not None

    def against_target(self, target: str, *, is_met: bool) -> str:
        """To follow a speed. Targets are for an H100, so a miss fails nothing."""
        outcome = "not judged" if self.scale.device == "cpu" else "met" if is_met else "missed"
        return f" (target {target}: {outcome})"
