"""Real spherical harmonics of degree 0 to 3, as one product with a direction's monomials."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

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


class Harmonics(nn.Module):
    factors: Tensor
    """[3, monomials]: each monomial is a product of three of (x, y, z, 1)."""
    coefficients: Tensor
    """[monomials, COUNT]"""

    def __init__(self) -> None:
        super().__init__()
        factors = list(itertools.combinations_with_replacement(range(4), 3))
        monomials = ["".join("xyz1"[i] for i in three).strip("1") for three in factors]
        coefficients = [
            [polynomial.get(monomial, 0) * math.sqrt(norm / (4 * math.pi)) for norm, polynomial in _HARMONICS]
            for monomial in monomials
        ]
        self.register_buffer("factors", torch.tensor(factors).T.contiguous(), persistent=False)
        self.register_buffer("coefficients", torch.tensor(coefficients), persistent=False)

    def forward(self, directions: Tensor) -> Tensor:
        """[R, COUNT] for unit `directions` [R, 3]."""
        linear = functional.pad(directions.T, (0, 0, 0, 1), value=1.0)  # rays last, to vectorise along them
        a, b, c = (linear.index_select(0, picks) for picks in self.factors)
        return a.mul_(b).mul_(c).T @ self.coefficients
