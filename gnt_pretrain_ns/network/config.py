"""What a network is. These fields are stored with its weights."""

from dataclasses import dataclass
from typing import Literal


@dataclass
class NetworkConfig:
    """The architecture. A run with --pretrained takes it from there."""

    width: int = 64
    """Channels of the transformers."""
    blocks: int = 8
    """Pairs of a view transformer and a ray transformer."""
    heads: int = 4
    """Heads of the ray attention."""
    frequencies: int = 10
    """Octaves that position and direction are encoded in."""
    dropout: float = 0.0
    """0.1 as published."""
    encoder: Literal["resunet", "light"] = "resunet"
    """The published ResUNet, with features at a quarter of the image's size, or a light U-Net with them at half."""
    encoder_width: int = 64
    """Channels of the encoder's first stage."""
    features: int = 32
    """Channels that the encoder gives a pixel: a multiple of 16."""
    encoder_pixels: int = 800_000
    """Larger images are reduced to this many pixels for the encoder, and for training."""
    published: bool = False
    """Work as the authors' code does: in its loaders' world frame, with rays through integer pixel coordinates."""
    matching: bool = False
    """Place the fine samples by a cost volume of learned features, and not by the transformers' own first pass."""
    statistics: bool = False
    """Give the transformers the mean and variance across views, in place of the maximum."""
    blending: bool = False
    """Colour is a blend of the sources' colours plus a residual, and not decoded from the transformers alone."""


@dataclass(frozen=True)
class Sampling:
    """How many samples a ray takes."""

    coarse: int
    """Evenly spaced in inverse depth."""
    fine: int
    """Where the coarse pass found surfaces."""
