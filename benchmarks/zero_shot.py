"""GNT weights on captures that they have never seen, from all training views and from three."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import torch
import tyro

from benchmarks.few_views import spread_split
from gnt_pretrain_ns.methods import nerf_finetune
from tests.support import trainers


def zero_shot(
    captures: tyro.conf.Positional[tuple[Path, ...]], weights: str = "packaged", most_tests: int = 100, few: int = 3
) -> None:
    """Prints each capture's PSNR on every eighth view and the seconds that took, and then the means.

    Args:
        captures: Their folders.
        weights: As `--pretrained` takes them.
        most_tests: Of more test views, so many evenly spread ones are scored.
        few: The evenly spaced training views of the second row.
    """
    for views in (None, few):
        results = [_score(capture, weights, views, most_tests) for capture in captures]
        psnr, seconds = np.mean(results, 0)
        each = ", ".join(f"{capture.name} {result[0]:.2f}" for capture, result in zip(captures, results, strict=True))
        print(f"PSNR from {views or 'all'} views: {each}; mean {psnr:.2f}, in {seconds:.1f} s a capture", flush=True)


def _score(capture: Path, weights: str, views: int | None, most_tests: int) -> tuple[float, float]:
    train, tests = spread_split(capture, views, most_tests)
    options: dict[str, object] = {"pipeline.datamanager.train_views": train, "pipeline.datamanager.test_views": tests}
    options |= {"pretrained": weights, "machine.device_type": "cuda" if torch.cuda.is_available() else "cpu"}
    with TemporaryDirectory() as folder, mock.patch("radnerf_ns.common.metrics.images.load_lpips", return_value=None):
        pipeline = trainers.set_up(nerf_finetune, capture, 0, Path(folder), options).pipeline
        start = time.perf_counter()
        return pipeline.get_average_eval_image_metrics()["psnr"], time.perf_counter() - start


if __name__ == "__main__":
    tyro.cli(zero_shot)
