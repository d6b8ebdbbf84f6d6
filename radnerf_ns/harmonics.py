"""Real spherical harmonics of degree 0 to 3, as one product with a direction's monomials."""

import math

import torch
from torch import Tensor

COUNT = 16

# Each harmonic is sqrt(n / (4 pi)) times a polynomial.
_HARMONICS: tuple[tuple[float, dict[str, int]], ...] = (
    (1, {"": 1}),
    (3, {"y": 1}),
    (3, {"z": 1}),
    (3, {"x": 1}),
    (15, {"xy": 1}),
    (15, {"yz": 1}),
    (5 / 4, {"zz": 3, "": -1}),
    (15, {"xz": 1}),
    (15 / 4, {"xx": 1, "yy": -1}),
    (35 / 8, {"xxy": 3, "yyy": -1}),
    (105, {"xyz": 1}),
    (21 / 8, {"yzz": 5, "y": -1}),
    (7 / 4, {"zzz": 5, "z": -3}),
    (21 / 8, {"xzz": 5, "x": -1}),
    (105 / 4, {"xxz": 1, "yyz": -1}),
    (35 / 8, {"xxx": 1, "xyy": -3}),
)


def harmonic_coefficients() -> Tensor:
    """[4, 4, 4, COUNT]: each harmonic's coefficient on every product of three of (x, y, z, 1)."""
    coefficients = torch.zeros(4, 4, 4, COUNT)
    for index, (norm, polynomial) in enumerate(_HARMONICS):
        for monomial, factor in polynomial.items():
            i, j, k = map("xyz1".index, monomial.ljust(3, "1"))
            coefficients[i, j, k, index] = factor * math.sqrt(norm / (4 * math.pi))
    return coefficients


def harmonics_from_directions(directions: Tensor, coefficients: Tensor) -> Tensor:
    """[R, COUNT] for unit `directions` [R, 3]."""
    linear = torch.nn.functional.pad(directions, (0, 1), value=1.0).T.contiguous()  # rays last, to vectorise along them
    return (linear[:, None, None] * (linear[:, None] * linear)).flatten(0, 2).T @ coefficients.flatten(0, 2)
