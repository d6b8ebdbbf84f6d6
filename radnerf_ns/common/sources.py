"""A digest of the code behind a module, for caches whose entries hold only for the code that wrote them."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

_OWN_PACKAGES = ("radnerf_ns", "gnt_pretrain_ns")


@cache
def source_digest(module: str) -> str:
    """Changes with the module's source, and with that of every module of ours that it imports, however indirectly."""
    reached, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += _own_imports(name)
    return hashlib.sha1(b"".join(map(_source, sorted(reached)))).hexdigest()


@cache
def _source(module: str) -> bytes:
    spec = find_spec(module)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{module} has no source file")
    return Path(spec.origin).read_bytes()


@cache
def _own_imports(module: str) -> list[str]:
    return [name for name in imports_of(_source(module)) if name.startswith(_OWN_PACKAGES)]


def imports_of(source: bytes) -> Iterator[str]:
    """The modules that this code imports, anywhere in it. Of `from a import b` that is `a.b` if b is our module."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            for alias in node.names:
                member = f"{node.module}.{alias.name}"
                yield member if _is_own_package(node.module) and find_spec(member) else node.module


def _is_own_package(name: str) -> bool:
    spec = find_spec(name) if name.startswith(_OWN_PACKAGES) else None
    return spec is not None and spec.submodule_search_locations is not None
