"""The preset that a run began with. It keeps those values, however the preset is retuned or extended afterwards."""

import importlib
import importlib.util
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from socialjax.runtime.files import read_json
from socialjax.runtime.paths import AnyPath, as_path
from socialjax.runtime.run_folder import PRESET, RENAMED, flatten, has_begun, is_run, read_config
from socialjax.runtime.sweep_folder import is_sweep, read_sweep

_FIRST_PRESETS = Path(__file__).with_name("first_presets.json")  # of version 0.1.0, whose runs do not store theirs


class Preset(NamedTuple):
    name: str
    fields: dict[str, Any]  # flat
    first: bool = False  # of version 0.1.0


def nearest(config: Mapping[str, Any]) -> Preset | None:
    """Today's preset that a config was made from, on the command line or in a user's file."""
    return _nearest(_today(config["method"]), flatten(config))


def begun(workdir: str | AnyPath, method: str) -> Preset | None:
    """That of a run of `method`, or of its sweep, with all of today's fields. None if there is no such run yet."""
    if not (run := _first_run(as_path(workdir))):
        return None
    stored = read_json(run / "config.json")
    if read_config(run).get("method") != method:
        return None
    if PRESET in stored:
        preset: Preset | None = Preset(**stored[PRESET])
    else:
        preset = _nearest(read_json(_FIRST_PRESETS).get(method, {}), flatten(read_config(run)))
        preset = preset and preset._replace(first=True)
    if not preset or preset.name not in _today(method):
        return None
    before = getattr(_module(method), "BEFORE", {})
    return preset._replace(fields=_today(method)[preset.name] | before | preset.fields)


def retuned_since(workdir: str | AnyPath, config: Mapping[str, Any]) -> dict[str, Any]:
    """The earlier values of the fields that `config` takes from the preset of the run in `workdir`."""
    if not (preset := begun(workdir, config["method"])):
        return {}
    asked, today = flatten(config), _today(config["method"])[preset.name]
    run = _first_run(as_path(workdir))
    used = flatten(read_config(run)) if run else {}
    return {
        name: preset.fields[name]
        for name, value in today.items()
        # A user's file may have set a field to the value that the preset has since been given too.
        if name in asked and asked[name] == value != preset.fields[name] and used.get(name, ...) != value
    }


def renamed_since(workdir: str | AnyPath, config: Mapping[str, Any]) -> dict[str, Any]:
    """Today's names for the values that the command of a run of version 0.1.0 gives."""
    preset, asked = begun(workdir, config["method"]), flatten(config)
    renamed = {
        f"{part}.{name}": new for (part, name, old), new in RENAMED.items() if asked.get(f"{part}.{name}") == old
    }
    return renamed if preset and preset.first else {}


def _first_run(folder: AnyPath) -> AnyPath | None:
    """The folder itself or, for a sweep and for a variant that is new to it, a run that stands for all."""
    sweep = next(filter(is_sweep, (folder, folder.parent.parent)), None)
    runs = [folder, *(read_sweep(sweep).runs() if sweep else ())]
    return next((run for run in runs if is_run(run) and has_begun(run)), None)


def _nearest(presets: Mapping[str, dict[str, Any]], fields: Mapping[str, Any]) -> Preset | None:
    def distance(name: str) -> int:
        return sum(fields.get(field) != value for field, value in presets[name].items())

    return Preset(name := min(presets, key=distance), presets[name]) if presets else None


def _today(method: str) -> dict[str, dict[str, Any]]:
    module: Any = _module(method)
    return {name: flatten(module.get_config(name).to_dict()) for name in getattr(module, "PRESETS", ())}


def _module(method: str) -> ModuleType | None:
    name = f"socialjax.configs.{method}"
    return importlib.import_module(name) if method.isidentifier() and importlib.util.find_spec(name) else None
