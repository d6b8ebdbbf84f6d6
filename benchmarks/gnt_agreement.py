"""GNT's kernels on a device against the reference on the CPU, forward and backward, at odd sizes."""

import sys
from collections.abc import Callable
from types import ModuleType

import torch
from torch import Tensor

from gnt_pretrain_ns.kernels import kernels_for, reference

TOLERANCE = 1e-3
_SIZES = ((3, 37, 32), (10, 19, 64), (1, 3, 16))
"""Views, samples and width."""
_NARROW = 16


def _results(kernels: ModuleType, device: str, views: int, samples: int, width: int) -> dict[str, Tensor]:
    """Each kernel's outputs, and its gradients under a random upstream gradient."""
    torch.manual_seed(0)
    results = {}

    def learned(*shape: int) -> Tensor:
        return (0.3 * torch.randn(shape)).to(device).requires_grad_()

    def record(name: str, call: Callable[..., Tensor], *inputs: Tensor) -> None:
        output = call(*inputs)
        gradients = torch.autograd.grad(output, inputs, torch.randn(output.shape).to(device))
        results.update({f"{name} {index}": x.detach().cpu() for index, x in enumerate((output, *gradients))})

    grid, differences = (3 * torch.rand(views, 2, samples) - 1.5).to(device), torch.randn(views, 4, samples).to(device)
    seen = (torch.rand(views, samples) < 0.7).float().to(device)
    weights = torch.nn.functional.normalize(seen, p=1, dim=0)

    def attend(features: Tensor, queries: Tensor, *folded: Tensor) -> Tensor:
        return kernels.attend(features, differences, seen, queries, reference.Folded(*folded), 0.0)

    record("lookup", lambda maps: kernels.lookup(maps, grid, False), learned(views, width, 7, 5))
    record("moments", lambda maps: torch.cat(kernels.moments(maps, grid, weights)), learned(views, width, 7, 5))
    folded = learned(5, _NARROW), learned(width + _NARROW, width + _NARROW), learned(_NARROW, width)
    record("attend", attend, learned(views, samples, width), learned(samples, _NARROW), *folded)
    return results


def worst_errors(device: str) -> dict[str, float]:
    """Each kernel's largest relative error. NaN if any result is."""
    errors: dict[str, list[Tensor]] = {}
    for sizes in _SIZES:
        found = _results(kernels_for(torch.device(device)), device, *sizes)
        for name, expected in _results(reference, "cpu", *sizes).items():
            # With one view some gradients are 0, and have no relative error.
            error = (found[name] - expected).norm() / expected.norm().clamp(min=1e-2)
            errors.setdefault(name.split()[0], []).append(error)
    return {kernel: float(torch.stack(values).max()) for kernel, values in errors.items()}


if __name__ == "__main__":
    worst = worst_errors(sys.argv[1])
    if not all(error <= TOLERANCE for error in worst.values()):
        sys.exit(f"Relative errors: {worst}")
