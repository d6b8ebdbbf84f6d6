"""The networks that the methods start with."""

from gnt_pretrain_ns.network.config import NetworkConfig

STANDARD = NetworkConfig()
BIG = NetworkConfig(width=128, blocks=12, heads=8, encoder_width=96, features=64)
PUBLISHED = NetworkConfig(dropout=0.1, published=True)
SMALL = NetworkConfig(
    width=32,
    blocks=1,
    heads=1,
    frequencies=0,
    encoder="light",
    encoder_width=16,
    features=16,
    encoder_pixels=250_000,
    matching=True,
    statistics=True,
    blending=True,
)
