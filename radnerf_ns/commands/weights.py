"""`radnerf weights`: a GNT run's weights as one file."""

from pathlib import Path

from gnt_pretrain_ns.weights.pretrained import load_pretrained, save_pretrained


def write_weights(run: Path, file: Path) -> None:
    save_pretrained(load_pretrained(run), file)
