"""From a config as a user gives it to one that a run can store, and to its method's stages."""

import importlib
import os
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ml_collections import ConfigDict

from socialjax import methods
from socialjax.api.sizes import check_sizes
from socialjax.configs.common import Fallback
from socialjax.data import in_memory, mixtures
from socialjax.envs.outside import is_environment
from socialjax.envs.sources import test_split
from socialjax.runtime import functions
from socialjax.runtime.errors import UserError, suggest
from socialjax.runtime.plugins import Plugin
from socialjax.runtime.run_folder import flatten
from socialjax.training import presets

if TYPE_CHECKING:
    from socialjax.stages import Job, Stage

WEIGHTS = "reward.weights."


def resolve(
    config: ConfigDict,
    workdir: str | os.PathLike[str] | None = None,
    override: Callable[[ConfigDict], None] = lambda _: None,
) -> ConfigDict:
    """Changes `config`. With the `workdir` of a run or a sweep that has begun, its preset has the values of then."""
    config.lock().update_from_flattened_dict(_names_for_objects(config))
    check_method(config.method)
    if workdir is not None:
        config.update_from_flattened_dict(presets.retuned_since(os.fspath(workdir), config.to_dict()))
    override(config)
    check_method(config.method)
    if workdir is not None:
        config.update_from_flattened_dict(presets.renamed_since(os.fspath(workdir), config.to_dict()))
    data = config.get("data", {})
    if isinstance(data.get("eval"), Fallback):
        data.eval = test_split(mixtures.parts(data.train)[0].source) or str(data.eval)
    check_sizes(flatten(config.to_dict()))
    return config


def check_method(name: str) -> None:
    known = [module.name for module in pkgutil.iter_modules(methods.__path__)]
    if name not in known and ":" not in name:
        raise UserError(f"There is no method {name!r}. {suggest(name, known)}")


def method_name(config: ConfigDict) -> str:
    return config.method.rpartition(":")[2]


def stages_of(job: "Job") -> "Sequence[Stage]":
    if ":" in (method := job.config.method):
        return Plugin.read(method, "method").load()(job)
    return importlib.import_module(f"socialjax.methods.{method}").recipe(job)


def _names_for_objects(config: ConfigDict) -> dict[str, str]:
    """Each of a script's records and functions is swapped for a name, which is stored and compared like a file's."""
    data, reward = config.get("data", {}), config.get("reward", {}).get("custom", "")
    names = {
        f"data.{name}": source_name(data[name], f"data.{name}")
        for name in ("train", "eval", "warm_start")
        if name in data
    }
    names |= {
        name: os.fspath(path) for name, path in flatten(config.to_dict()).items() if isinstance(path, os.PathLike)
    }
    names["method"] = _function_name(config.method, "method")
    if isinstance(reward, Mapping | ConfigDict):
        named = (f"{_function_name(function, 'reward.custom')} as {name}" for name, function in reward.items())
        names["reward.custom"] = ",".join(named)
    elif not isinstance(reward, str):
        names["reward.custom"] = _function_name(reward, "reward.custom")
    return names


def _function_name(function: Any, field: str) -> str:
    if not (isinstance(function, str) or callable(function)):
        raise UserError(f"{field} is of type {type(function).__name__}. Give a function, or FILE.py:FUNCTION.")
    return function if isinstance(function, str) else functions.register(function)


def source_name(data: Any, field: str) -> str:
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    if isinstance(data, type) or is_environment(data):
        return f"env:{functions.register(data)}"
    if isinstance(data, list | tuple) and data and all(isinstance(part, tuple) and len(part) == 2 for part in data):
        if not all(isinstance(weight, int | float) for _, weight in data):
            raise UserError(f"{field} holds pairs, so it is a mixture. Write each as (source, weight).")
        return mixtures.write([(source_name(source, field), float(weight)) for source, weight in data])
    return in_memory.register(data, field)
