"""Each back end against the reference, and the reference against closed forms."""

import math
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from radnerf_ns.common.errors import InputError
from radnerf_ns.field.contraction import FAR, u_from_t
from radnerf_ns.kernels import backend_for, load_backend, reference
from radnerf_ns.kernels.cpu import encoding
from radnerf_ns.kernels.hash_levels import HashLevels
from radnerf_ns.kernels.interface import DEPTH, DISTORTION, GEOMETRY, OPACITY, Decoders, Style
from tests.support.agreement import CASES, KERNELS, relative_errors, tolerance
from tests.support.compile_aarch64 import aarch64_object
from tests.support.interpreter import ROOT, python

CPU = torch.device("cpu")
TWO_THREADS = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
"""`make test` gives each worker one."""


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kernel", KERNELS)
def test_numba_agrees_with_the_reference(kernel, case):
    backend = load_backend("numba", CPU)
    for result, error in relative_errors(backend, kernel, CASES[case], "cpu").items():
        assert error <= tolerance(backend, kernel, result), result


@pytest.mark.slow
def test_numba_agrees_on_two_threads():
    assert python("-m", "tests.support.agreement", "cpu", **TWO_THREADS).returncode == 0


def test_fetching_ahead_reads_inside_its_buffer(monkeypatch):
    """As plain Python, since the compiled code checks no bounds."""
    fetched = []
    monkeypatch.setattr(encoding, "prefetch", lambda _, offset: fetched.append(offset))
    monkeypatch.setattr(encoding, "uintp", int)
    encoding._fetch_ahead.py_func(None, encoding._scratch.py_func(1)[1], encoding._POINTS - 1)
    assert len(fetched) == 8


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    """The checks at once, since each keeps one core busy for long."""
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("numba"))}
    interpreted = {"TRITON_INTERPRET": "1", "OMP_NUM_THREADS": "1"}
    with ThreadPoolExecutor(2) as pool:
        return {
            "numba": pool.submit(python, "-m", "tests.support.compile_aarch64", **generic, **TWO_THREADS),
            "triton": pool.submit(python, "-m", "tests.support.agreement", "cuda", "cpu", **interpreted),
            "float32": pool.submit(python, "-m", "tests.support.triton_in_float32", **interpreted),
        }


def test_numba_agrees_on_a_cpu_without_avx512(emulated):
    assert emulated["numba"].exception() is None


def test_every_numba_kernel_of_both_methods_compiles_for_aarch64(emulated):
    """A new kernel needs a call in `tests/support/agreement.py` or `tests/gnt/test_kernels.py`."""
    written = {
        f"{'.'.join(path.relative_to(ROOT).with_suffix('').parts)}.{name}"
        for package in ("radnerf_ns", "gnt_pretrain_ns")
        for path in (ROOT / package).rglob("*.py")
        for name in re.findall(r"^@kernel\ndef (\w+)", path.read_text(), re.MULTILINE)
    }
    assert written and set(emulated["numba"].result().stdout.split()) == written


def test_an_x86_intrinsic_does_not_compile_for_aarch64():
    code = "declare void @{0}()\ndefine void @kernel() {{\ncall void @{0}()\nret void\n}}"
    elf_machine, aarch64 = slice(18, 20), 183
    assert int.from_bytes(aarch64_object(code.format("llvm.trap"))[elf_machine], "little") == aarch64
    with pytest.raises(ValueError, match="Only x86"):
        aarch64_object(code.format("llvm.x86.sse2.pause"))


def test_triton_agrees_in_the_interpreter(emulated):
    pytest.importorskip("triton")
    assert emulated["triton"].exception() is None
    assert float(emulated["float32"].result().stdout) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "width", "kilobytes", "form"),
    [("75", "32", 64, "sparse"), ("80", "64", 99, "sparse"), ("80", "64", 99, "published"), ("90", "32", 64, "sparse")],
)
def test_triton_compiles(architecture, width, kilobytes, form):
    """Turing has 64 KB of shared memory, and the smaller cards after it 99."""
    pytest.importorskip("triton")
    lines = python("-m", "tests.support.compile_triton", architecture, width, form).stdout.splitlines()
    shared_bytes = dict(map(str.split, lines))
    sources = "".join(path.read_text() for path in (ROOT / "radnerf_ns/kernels/cuda").glob("*.py"))
    assert len(shared_bytes) == 9 and all(f"def {name}(" in sources for name in shared_bytes)
    assert max(map(int, shared_bytes.values())) <= kilobytes * 1024


def test_a_missing_back_end_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "tinycudann", None)
    with pytest.raises(InputError, match=r"pip install .*tiny-cuda-nn"):
        load_backend("tcnn", torch.device("cuda"))
    with pytest.raises(InputError, match="needs a cuda device"):
        load_backend("triton", CPU)


def test_a_run_opens_without_the_back_end_that_trained_it():
    assert backend_for("triton", CPU) == "auto"
    assert backend_for("torch", CPU) == "torch"


def test_levels_lie_as_in_tiny_cuda_nn():
    levels = HashLevels(count=4, log2_rows=13, coarsest=5, finest=40)
    assert levels.scales.tolist() == [4, 9, 19, 39]
    assert levels.extents.tolist() == [[0, 128, 5], [128, 1000, 10], [1128, 8000, 20], [9128, 8192, 0]]


def test_encoding_reads_the_documented_rows():
    levels = HashLevels(count=4, log2_rows=13, coarsest=5, finest=40)
    row_numbers = torch.arange(levels.rows, dtype=torch.float64)[:, None].expand(-1, 4)
    for level, row in (1, 128 + 3 + 2 * 10 + 7 * 100), (3, 9128 + (3 ^ 2 * 2654435761 ^ 7 * 805459861) % 8192):
        point = (torch.tensor([[3, 2, 7]], dtype=torch.float64) - 0.5) / levels.scales[level]
        features = reference.BACKEND.encode(point, row_numbers, levels)
        assert features[level, 0, 0] == pytest.approx(row)


def test_compositing_a_uniform_medium():
    edges, density = torch.linspace(0, 1, 1001)[None], 2.0
    weights = reference.rendering_weights(torch.full((1, 1, 1000), density), edges, torch.zeros(1, 1), opaque_end=False)
    rendered = reference.composite(weights, torch.full((1, 1, 1000, 3), 0.25), edges)[0, 0]
    left = math.exp(-density)
    assert rendered[:3].tolist() == pytest.approx([0.25 * (1 - left)] * 3, rel=1e-4)
    assert rendered[OPACITY] == pytest.approx(1 - left, rel=1e-4)
    assert rendered[DEPTH] == pytest.approx((1 - left) / density - left, rel=1e-4)
    assert rendered[DISTORTION] == pytest.approx((1 - left**2) / density - 2 * left, rel=1e-3)


def test_samples_below_the_cutoff_count_as_empty():
    optical_depth, edges = torch.tensor([[[0.005, 1.0, 0.005]]]), torch.arange(4.0)[None]
    weights = reference.rendering_weights(optical_depth, edges, torch.full((1, 1), 0.01), opaque_end=False)
    assert weights[0, 0].tolist() == pytest.approx([0, 1 - math.exp(-1), 0])


def test_deferred_shading_differs_only_where_a_rays_samples_do():
    torch.manual_seed(0)
    shapes = (32, 16), (16, GEOMETRY), (GEOMETRY + 16, 16), (16, 16), (16, 3)
    decoders = Decoders(*(torch.randn(1, *shape) / 3 for shape in shapes))
    features = torch.randn(8, 2, 6, 4)
    features[:, 0] = features[:, 0, :1]
    rays = torch.randn(2, 16), torch.linspace(0, 1, 7).expand(2, -1), torch.zeros(1, 2), torch.zeros(1, 2).long()
    once, each = (
        reference.BACKEND.render(features.flatten(1, 2), *rays, decoders, Style(opaque_end=True, deferred=deferred))[0][
            0
        ]
        for deferred in (True, False)
    )
    alike, unlike = (once - each).abs().amax(1)
    assert alike < 1e-3 and unlike > 1e-2 and once[:, OPACITY:].equal(each[:, OPACITY:])


@pytest.mark.parametrize("name", ["torch", "numba"])
def test_samples_gather_at_a_wall_and_stay_between_the_limits(name):
    grid = torch.zeros(32, 32, 32)
    grid[20] = 100  # from x = 0.5 to 0.625
    origins, directions = torch.tensor([[-3.0, 0.1, 0.1]] * 2), torch.tensor([[1.0, 0, 0], [-1, 0, 0]])
    limits = torch.tensor([[0.1, FAR]] * 2)
    options = {"samples": 32, "probes": 128, "floor": 0.1}
    edges, points = load_backend(name, CPU).sample(origins, directions, limits, torch.full([2], 0.5), grid, **options)
    start, end = u_from_t(origins, directions, limits).split(1, 1)
    assert (edges.diff() > 0).all() and (edges > start).all() and (edges < end).all()
    assert ((points[0, :, 0] * 32 - 20.5).abs() < 0.75).sum() >= 26
    assert torch.allclose(edges[1].diff(), (end - start)[1] / 33, rtol=0.01)


def test_numba_survives_rays_that_are_not_finite():
    backend, rays = load_backend("numba", CPU), torch.tensor([[math.nan] * 3, [math.inf] * 3, [0.0, 0.0, 1.0]])
    limits, levels = torch.tensor([[0.1, FAR]] * 3), HashLevels(count=8, log2_rows=10, coarsest=4, finest=99)
    _, points = backend.sample(rays, rays, limits, torch.rand(3), torch.ones(8, 8, 8), samples=8, probes=16, floor=0.1)
    features = backend.encode(points.view(-1, 3), torch.ones(levels.rows, 4), levels)
    assert torch.allclose(features, torch.ones(()))
