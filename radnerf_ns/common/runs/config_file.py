"""Reading a run's config.yml, which is a YAML pickle, without running code from it.

The file chooses nothing to import or call. At each place it may name only what our recipes, or nerfstudio's data
parsers, have at that place.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from nerfstudio.configs.dataparser_configs import dataparsers
from nerfstudio.configs.method_configs import all_methods
from nerfstudio.data.datamanagers.base_datamanager import variable_res_collate
from nerfstudio.utils.writer import EventName

from radnerf_ns.common.errors import InputError
from radnerf_ns.common.training.config import RunConfig

_PYTHON = "tag:yaml.org,2002:python/"
_PACKAGES = ("nerfstudio", "radnerf_ns", "gnt_pretrain_ns")
_PATHS = ("pathlib.PosixPath", "pathlib.WindowsPath", "pathlib._local.PosixPath", "pathlib._local.WindowsPath")
_ALTERNATIVES: dict[str, list[Any]] = {"dataparser": [*dataparsers.values()], "collate_fn": [variable_res_collate]}
"""What a field may hold besides its default."""

_Place = tuple[type, str] | None
"""A field of a config class, or None for the whole file."""


def config_file(run: Path | str) -> Path:
    """A run's config.yml, given that or its folder."""
    path = Path(run).expanduser().resolve()
    file = path / "config.yml" if path.is_dir() else path
    if not file.is_file() or file.suffix != ".yml":
        raise InputError(f"{file}: is no run's config. Give a run's folder, which holds its config.yml.")
    return file


def read_config(file: Path) -> RunConfig:
    """The config of the run in the file's folder, wherever that run was trained."""
    try:
        config = yaml.load(file.read_bytes(), _ConfigLoader)
        if config is None or not all(hasattr(config, field.name) for field in fields(config)):
            raise ValueError("it is cut short")
    except _RefusedError as error:
        raise InputError(f"{file}: holds {error}, which no run of a radnerf-ns method has there.") from None
    except (yaml.YAMLError, OSError, ValueError, TypeError, AttributeError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{file}: cannot be read as a run's config ({cause}). Copy it again.") from None
    config.run_dir = file.parent
    return config


class _RefusedError(Exception):
    pass


class _ConfigLoader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        self.deep_construct = True
        return self._construct_at(None, node)

    def _construct_at(self, place: _Place, node: yaml.Node) -> Any:
        if (admitted := _admitted().get(place)) is None:
            return self.construct_object(node)
        if node.tag not in admitted:
            self._refuse(node)
        named = admitted[node.tag]
        return self._construct_config(named, node) if node.tag.startswith(f"{_PYTHON}object:") else named

    def _construct_config(self, kind: type, node: yaml.Node) -> Any:
        state, names = {}, {field.name for field in fields(kind)}
        for key, value in node.value:
            name = self.construct_scalar(key)
            if name not in names and hasattr(kind, name):  # it would hide a method or a private flag
                raise _RefusedError(f"{name} in line {key.start_mark.line + 1}")
            state[name] = self._construct_at((kind, name), value)
        config: Any = object.__new__(kind)
        if isinstance(config, RunConfig):
            config.__setstate__(state)
        else:
            vars(config).update(state)
        return config

    def _construct_applied(self, name: str, node: yaml.SequenceNode) -> Any:
        if name in _PATHS:
            return Path(*self.construct_sequence(node))
        if name != _dotted(EventName):
            self._refuse(node)
        (value,) = self.construct_sequence(node)
        return EventName(value)

    def _construct_tuple(self, node: Any) -> tuple[Any, ...]:
        return tuple(self.construct_sequence(node))

    def _refuse(self, node: yaml.Node) -> None:
        raise _RefusedError(f"{node.tag.removeprefix('tag:yaml.org,2002:')} in line {node.start_mark.line + 1}")


_ConfigLoader.add_constructor(f"{_PYTHON}tuple", _ConfigLoader._construct_tuple)
_ConfigLoader.add_multi_constructor(f"{_PYTHON}object/apply:", _ConfigLoader._construct_applied)
_ConfigLoader.add_constructor(None, _ConfigLoader._refuse)  # type: ignore[arg-type]


@cache
def _admitted() -> dict[_Place, dict[str, Any]]:
    """For each place that holds a config or something to call: the classes or functions, by their YAML tags."""
    places: dict[_Place, dict[str, Any]] = defaultdict(dict)

    def admit(place: _Place, values: Iterable[Any]) -> None:
        for value in values:
            named, form = (value, "name") if callable(value) else (type(value), "object")
            if not (callable(value) or is_dataclass(value)) or named.__module__.split(".")[0] not in _PACKAGES:
                continue
            places[place][f"{_PYTHON}{form}:{_dotted(named)}"] = named
            for field in fields(value) if form == "object" else ():
                admit((named, field.name), [getattr(value, field.name), *_ALTERNATIVES.get(field.name, ())])

    admit(None, [config for config in all_methods.values() if isinstance(config, RunConfig)])
    return dict(places)


def _dotted(named: Any) -> str:
    return f"{named.__module__}.{named.__name__}"
