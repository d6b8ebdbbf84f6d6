"""The field's shape: as the user leaves it open, and as it is built."""

from dataclasses import dataclass, field
from typing import Literal

from radnerf_ns.field.routing import RoutingName
from radnerf_ns.gate import GateConfig

Background = Literal["scene", "blank", "transparent"]
Form = Literal["sparse", "published"]
PriorName = Literal["auto", "sensor", "stereo", "none"]


@dataclass
class FieldConfig:
    """The field's shape. What is None is chosen from the capture when training starts, and stored with the run."""

    num_decoders: int | None = None
    """K, the number of decoders that share the hash grid. Follows the length of the cameras' path, from 2."""
    form: Form | None = None
    """sparse, the default, runs about one decoder and one colour for a ray, and draws pixels by their error. published
    runs every decoder on every sample, under a soft gate. A resumed run keeps its own."""
    own_levels: Literal[0, 2, 4] | None = None
    """How many of the hash grid's finest levels each decoder has to itself, in the sparse form. Follows the path."""
    routing: RoutingName = "ray"
    """What is divided among the K. All but ray are the paper's baselines: the gate for whole images; Switch-NGP, with
    K feature MLPs before one decoder; and Block-NGP, with K colour MLPs for clusters of cameras."""
    appearance: bool = True
    """Learn an embedding for each photograph, which absorbs its exposure. A run that has none resumes without."""
    hidden_width: Literal[16, 32, 64, 128] = 32
    """Width of the decoders' hidden layers."""
    log2_rows: int | None = None
    """Each level of the hash grid has at most 2 to this many rows. Follows the number of pixels."""
    finest_resolution: int | None = None
    """Cells across the finest level. Follows the size of a pixel on the scene's surfaces."""
    num_samples: int | None = None
    """Samples a ray. Follows the device and the budget."""
    sampler_resolution: int | None = None
    """Cells across the grid that places the samples, once it has grown."""
    background: Background | None = None
    """What lies behind the subject: more of the scene, one flat colour, or alpha. Follows the photographs."""
    gate: GateConfig = field(default_factory=GateConfig)


@dataclass(frozen=True, kw_only=True)
class FieldSizes:
    """What a `FieldConfig` may leave open, under the same names."""

    num_decoders: int
    form: Form
    own_levels: int
    log2_rows: int
    finest_resolution: int
    num_samples: int
    sampler_resolution: int
    background: Background
    appearance: bool
