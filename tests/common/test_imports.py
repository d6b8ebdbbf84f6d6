"""Which packages may import which."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from radnerf_ns.common.sources import imports_of

ROOT = Path(__file__).parents[2]
# In each, a part may import only the parts before it. A module's part is the longest name that it starts with.
LAYERS = {
    "radnerf_ns.common": (
        "errors whole_files hub waiting sources ranks devices distortion cpu captures posing synth metrics viewer "
        "checkpoints dataparser training dataset datamanager pipeline trainer runs"
    ),
    "radnerf_ns": (
        "common field.contraction kernels gate field scene sharp prior training learner model evaluation viewer "
        "pipeline methods api export commands cli"
    ),
    "gnt_pretrain_ns": (
        "kernels geometry network corpus backbone tasks weights rendering stereo training learner model datamanager "
        "evaluation viewer pipeline trainer methods"
    ),
}
MATHEMATICS = (
    "radnerf_ns.kernels",
    "radnerf_ns.gate",
    "radnerf_ns.training.losses",
    "gnt_pretrain_ns.kernels",
    "gnt_pretrain_ns.network",
    "gnt_pretrain_ns.geometry.sampling",
    "gnt_pretrain_ns.geometry.projection",
)


def within(module, package):
    return f"{module}.".startswith(f"{package}.")


@pytest.fixture(scope="module")
def imports():
    """Pairs of a module, and one that it imports."""
    files = [file for package in ("radnerf_ns", "gnt_pretrain_ns", "tests") for file in (ROOT / package).rglob("*.py")]
    names = [".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__") for file in files]
    return [(name, other) for name, file in zip(names, files, strict=True) for other in imports_of(file.read_bytes())]


@pytest.mark.parametrize("package", LAYERS)
def test_parts_import_only_downwards(imports, package):
    parts = [f"{package}.{name}" for name in LAYERS[package].split()]
    assert all(map(find_spec, parts))

    def layer(module):
        return parts.index(max((part for part in parts if within(module, part)), key=len))

    inside = [pair for pair in imports if all(module.startswith(f"{package}.") for module in pair)]
    assert inside and not [(module, other) for module, other in inside if layer(other) > layer(module)]


def test_the_methods_meet_only_in_common_in_the_commands_and_for_stereo(imports):
    for module, other in imports:
        if within(module, "gnt_pretrain_ns") and within(other, "radnerf_ns"):
            assert within(other, "radnerf_ns.common"), (module, other)
        if within(module, "radnerf_ns") and within(other, "gnt_pretrain_ns"):
            is_stereo = module == "radnerf_ns.prior.stereo" and within(other, "gnt_pretrain_ns.stereo")
            assert is_stereo or within(module, "radnerf_ns.commands"), (module, other)


def test_nothing_imports_the_benchmarks_and_only_tests_import_tests(imports):
    for module, other in imports:
        assert not within(other, "benchmarks"), module
        if within(other, "tests"):
            assert within(module, "tests") and within(other, "tests.support"), (module, other)


def test_the_mathematics_knows_nothing_of_nerfstudio(imports):
    users = {module for module, other in imports if within(other, "nerfstudio")}
    assert users and not [module for module in users if any(within(module, part) for part in MATHEMATICS)]
