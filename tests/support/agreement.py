"""How far a back end's results lie from the reference's, forward and backward, on random inputs of awkward sizes."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from radnerf_ns.field.contraction import FAR
from radnerf_ns.kernels import reference
from radnerf_ns.kernels.hash_levels import FEATURES, HashLevels
from radnerf_ns.kernels.interface import GEOMETRY, Backend, Decoders, Style


@dataclass(frozen=True, kw_only=True)
class Case:
    rays: int = 37
    samples: int = 21
    decoders: int = 3
    choices: int = 2
    width: int = 32
    ray_features: int = 16
    cutoff: float = 1e-3
    opaque_end: bool = False
    deferred: bool = True


def _cast(backend: Backend, case: Case, device: str) -> dict[str, Tensor]:
    xy = torch.rand(case.rays, 2)
    xy[0] = torch.tensor([0.0, 1.0])
    inputs = (
        torch.rand(2, 5, 5, 3) + 1,
        torch.tensor([1, 0, 1]),
        torch.randn(3, 3, 4),
        torch.randint(3, [case.rays]),
        xy,
    )
    origins, directions = backend.cast(*(x.to(device) for x in inputs))
    return {"origins": origins, "directions": directions}


def _sample(backend: Backend, case: Case, device: str) -> dict[str, Tensor]:
    limits = torch.stack([torch.rand(case.rays), torch.where(torch.rand(case.rays) < 0.5, FAR, 3)], -1)
    rays = torch.randn(case.rays, 3), functional.normalize(torch.randn(case.rays, 3)), limits, torch.rand(case.rays)
    grid = torch.rand(11, 11, 11) ** 8 * 20
    edges, points = backend.sample(*(x.to(device) for x in (*rays, grid)), samples=case.samples, probes=75, floor=0.1)
    return {"edges": edges, "points": points}


def _encode(backend: Backend, case: Case, device: str) -> dict[str, Tensor]:
    levels = HashLevels(count=8, log2_rows=12, coarsest=4, finest=200).to(device)
    points = torch.rand(case.rays * case.samples, 3)
    points[0], points[-1] = 0.0, 1.0
    points, table = (x.to(device).requires_grad_() for x in (points, torch.randn(levels.rows, FEATURES)))
    features = backend.encode(points, table, levels)
    features.backward((torch.randn(features.shape) * (torch.rand(len(points), 1) < 0.7)).to(device))
    return {"features": features} | _gradients(points=points, table=table)


def _render(backend: Backend, case: Case, device: str) -> dict[str, Tensor]:
    width = case.width
    shapes = (32, width), (width, GEOMETRY), (GEOMETRY + case.ray_features, width), (width, width), (width, 3)
    weights = [torch.randn(case.decoders, *shape) * (2 / shape[0]) ** 0.5 for shape in shapes]
    features = torch.randn(8, case.rays, case.samples, FEATURES) * 3 * torch.rand(case.rays, 1, 1)
    inputs = features.flatten(1, 2), torch.randn(case.rays, case.ray_features), *weights
    features, ray_features, *weights = (x.to(device).requires_grad_() for x in inputs)
    edges = (torch.rand(case.rays, case.samples + 1) * 4 - 2).sort().values.to(device)
    cutoffs = torch.where(torch.rand(case.choices, case.rays) < 0.1, 1, case.cutoff).to(device)
    choices = torch.randint(case.decoders, (case.choices, case.rays if case.deferred else 1)).to(device)
    decoders, style = Decoders(*weights), Style(case.opaque_end, case.deferred)
    rendered, density = backend.render(features, ray_features, edges, cutoffs, choices, decoders, style)
    rendered.backward(torch.randn(rendered.shape).to(device) * 1e-5)  # as small as a mean's, to show any underflow
    outputs = {"rendered": rendered, "density": density.log1p()}
    return outputs | _gradients(features=features, ray_features=ray_features, **decoders._asdict())


def _update_table(backend: Backend, case: Case, device: str) -> dict[str, Tensor]:
    table, square, gradient = (torch.rand(8 * case.rays, FEATURES).to(device) for _ in range(3))
    gradient = (gradient - 0.5) * (torch.rand(len(table), 1) < 0.2).to(device)
    backend.update_table(table, gradient, square, torch.tensor(0.3, device=device), decay=0.9, eps=1e-2)
    gradient[::3] = torch.nan
    backend.update_table(table, gradient, square, torch.tensor(0.0, device=device), decay=0.9, eps=1e-2)
    return {"table": table, "square": square, "d_table": gradient}


def _gradients(**inputs: Tensor) -> dict[str, Tensor]:
    return {f"d_{name}": x.grad for name, x in inputs.items() if x.grad is not None}


KERNELS: dict[str, Callable[[Backend, Case, str], dict[str, Tensor]]] = {
    "cast": _cast,
    "sample": _sample,
    "encode": _encode,
    "render": _render,
    "update_table": _update_table,
}


def relative_errors(backend: Backend, kernel: str, case: Case, device: str) -> dict[str, float]:
    """|result - reference| / |reference| for each output and gradient of a kernel. The reference runs on the CPU."""
    torch.manual_seed(0)
    expected = KERNELS[kernel](reference.BACKEND, case, "cpu")
    torch.manual_seed(0)
    found = KERNELS[kernel](backend, case, device)
    with torch.no_grad():
        return {name: float((found[name].cpu() - x).norm() / x.norm().clamp(min=1e-30)) for name, x in expected.items()}


CASES = {
    "odd sizes": Case(),
    "as published": Case(deferred=False),
    "many rays, appearance": Case(rays=150, samples=5, decoders=5, choices=1, ray_features=32),
    "wide, opaque end": Case(rays=5, samples=64, decoders=1, choices=1, width=64, opaque_end=True),
    "widest": Case(rays=9, samples=7, decoders=1, choices=1, width=128, opaque_end=True, deferred=False),
    "narrow, appearance": Case(rays=23, samples=3, decoders=2, width=16, ray_features=32, cutoff=0.0),
    "one ray": Case(rays=1, deferred=False),
}


def tolerance(backend: Backend, kernel: str, result: str) -> float:
    """Half precision rounds to 1e-3, and flips a few ReLUs near zero, each of which changes a whole ray's gradient."""
    if (backend.name, kernel) == ("numba", "render"):
        from radnerf_ns.common.cpu.tiles import HAS_FAST_PAIRS

        if HAS_FAST_PAIRS:  # bfloat16 rounds eight times as coarsely
            return 0.2 if result.startswith("d_") else 1e-2
    in_half = {"triton": ("render",), "tcnn": ("render", "encode")}.get(backend.name, ())
    if kernel not in in_half:
        return 2e-5
    return 0.1 if result.startswith("d_") else 2e-3


def worst_error(backend: Backend, kernel: str, device: str) -> float:
    """A kernel's largest error over all cases, as a share of its tolerance. NaN if any result is."""
    shares = [
        error / tolerance(backend, kernel, result)
        for case in CASES.values()
        for result, error in relative_errors(backend, kernel, case, device).items()
    ]
    return float(torch.tensor(shares).max())


def main(package: str, device: str | None = None) -> None:
    """Checks `radnerf_ns.kernels.PACKAGE` in a process of its own, for a sanitizer or an interpreter to wrap."""
    backend = importlib.import_module(f"radnerf_ns.kernels.{package}").BACKEND
    errors = {kernel: worst_error(backend, kernel, device or package) for kernel in KERNELS}
    if not all(error <= 1 for error in errors.values()):
        sys.exit(f"Errors as shares of their tolerances: {errors}")


if __name__ == "__main__":
    main(*sys.argv[1:])
