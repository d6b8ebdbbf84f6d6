"""Rad-NeRF for nerfstudio. Every `ns-*` command imports this package early, so it imports next to nothing itself."""

import warnings

# What torch says of nerfstudio 1.1.5's code, at a page's length. Users can do nothing about it.
warnings.filterwarnings(
    "ignore", r"`torch\.cuda\.amp\.\w+\(args\.\.\.\)` is deprecated", FutureWarning, r"nerfstudio\."
)
warnings.filterwarnings("ignore", r"`torch\.jit\.script` is (not supported|deprecated)", FutureWarning)
warnings.filterwarnings("ignore", "Using a non-tuple sequence", module=r"nerfstudio\.")
