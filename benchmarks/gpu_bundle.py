"""What a host with no network needs for the GPU checklist, beyond this repository and a usual PyTorch image."""

import shutil
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro

from radnerf_ns.common.synth import write_scene
from tests.support import commands

_ROOT = Path(__file__).parents[1]
_PACKAGES = """appdirs dill docstring_parser gsplat joblib mediapy msgspec multiprocess nerfacc nerfstudio
nodeenv pathos pox ppft pyquaternion pytorch-msssim rawpy splines tensorly trimesh typeguard tyro viser websockets
yourdfpy"""
"""What `ns-train` and `ns-eval` import, and such an image lacks."""
_LIMIT_MIB = 64


def bundle(output: Path = Path("gpu-bundle"), python: str = "3.12", glibc_minor: int = 28) -> None:
    """Gathers wheels, at the versions installed here, and a procedural capture. It replaces an earlier bundle.

    Args:
        output: Gets the folders `wheels` and `capture`.
        python: The host's version.
        glibc_minor: The host runs Linux on x86-64, with at least this glibc 2.
    """
    wheels, capture, pip = output / "wheels", output / "capture", commands.module("pip")
    for folder in (wheels, capture):
        shutil.rmtree(folder, ignore_errors=True)
    platforms = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, glibc_minor + 1))]
    host = [f"--python-version={python}", *(f"--platform={name}_x86_64" for name in platforms)]
    pins = [f"{name}=={version(name)}" for name in _PACKAGES.split()] + ["fpsample<1"]  # the last with a wheel
    commands.run([*pip, "download", "--no-deps", "--only-binary=:all:", *host, "--dest", wheels, *pins])
    # Our own wheel registers the methods. It is built from a copy, since setuptools packs what an old build/ holds.
    with TemporaryDirectory() as copy:
        for package in _ROOT.glob("*_ns"):
            shutil.copytree(package, Path(copy, package.name), ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(_ROOT / name, copy)
        commands.run([*pip, "wheel", "--no-deps", "--wheel-dir", wheels, copy])
    write_scene(capture, views=40, width=504, height=378)
    mebibytes = sum(path.stat().st_size for path in output.rglob("*")) / 2**20
    print(f"{output} holds {mebibytes:.0f} MiB.")
    if mebibytes > _LIMIT_MIB:
        sys.exit(f"That is over the {_LIMIT_MIB} MiB that it must travel in.")


if __name__ == "__main__":
    tyro.cli(bundle)
