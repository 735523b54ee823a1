"""`--config=method:preset` and its `--config.field=value` overrides."""

import difflib
import functools
import math
from collections.abc import Sequence
from typing import Any

from ml_collections import ConfigDict

from socialjax.api.configs import WEIGHTS, check_method, resolve
from socialjax.runtime.errors import UserError, suggest
from socialjax.runtime.keys import without_keys
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.plugins import Plugin
from socialjax.runtime.run_folder import flatten

_PREFIX = "--config."
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def load_config(spec: str, overrides: Sequence[str] = (), workdir: str | AnyPath | None = None) -> ConfigDict:
    """With the `workdir` of a run or a sweep that has begun, the preset has the values that it had then."""
    where, colon, preset = spec.rpartition(":")
    if not colon:
        raise UserError(
            f"--config={spec} names no preset. Write METHOD:PRESET or FILE.py:PRESET, as in social_r1:tiny."
        )
    if not where.endswith(".py"):
        check_method(where)
        where = f"socialjax.configs.{where}"
    config = Plugin(where, "get_config").load()(preset)
    return resolve(config, workdir and str(workdir), functools.partial(apply_overrides, overrides=overrides))


def apply_overrides(config: ConfigDict, overrides: Sequence[str]) -> None:
    words, given = iter(overrides), []
    for word in words:
        if not word.startswith(_PREFIX):
            raise UserError(
                f"{without_keys(word)!r} is not understood. A config field is set with {_PREFIX}FIELD=VALUE."
            )
        name, equals, text = word.removeprefix(_PREFIX).partition("=")
        if not equals and (text := next(words, "--")).startswith("--"):
            raise UserError(f"{word} has no value. Write {word}=VALUE.")
        given.append((name, text))
    for name, text in sorted(given, key=lambda field: field[0] != "reward.custom"):  # which names the weights
        value = parse_value(config, name, text)
        if _is_new_weight(config, name):
            with config.reward.weights.unlocked():
                config.reward.weights[name.removeprefix(WEIGHTS)] = value
        config.update_from_flattened_dict({name: value})


def _is_new_weight(config: ConfigDict, name: str) -> bool:
    """Of a reward or a dimension of the user's own, which the method checks. A near miss of a field is a typo."""
    reward, leaf = config.get("reward", {}), name.removeprefix(WEIGHTS)
    if "custom" not in reward or leaf == name or not leaf.isidentifier() or leaf in reward.weights:
        return False
    return leaf in reward.custom or not difflib.get_close_matches(leaf, list(reward.weights), cutoff=0.8)


def parse_value(config: ConfigDict, name: str, text: str) -> Any:
    fields = flatten(config.to_dict())
    if _is_new_weight(config, name):
        config = ConfigDict({"reward": {"weights": {name.removeprefix(WEIGHTS): 0.0}}})
    elif name not in fields:
        raise UserError(f"The config has no field {name!r}. {suggest(name, fields)}")
    parent, _, leaf = name.rpartition(".")
    section = config[parent] if parent else config
    if (kind := section.get_type(leaf)) is object:  # which only Python can give anything but a name
        return text
    try:
        return None if text.lower() == "none" and _is_optional(section, leaf) else _convert(text, kind)
    except (KeyError, ValueError):
        raise UserError(f"{name} takes a value of type {kind.__name__}, not {text!r}.") from None


def _is_optional(section: ConfigDict, leaf: str) -> bool:
    """Declared with `placeholder`."""
    return section[leaf] is None or dict(section.items(preserve_field_references=True))[leaf] is not section[leaf]


def _convert(text: str, kind: type) -> Any:
    if kind is bool:
        return _BOOLEANS[text.lower()]
    value = kind(text)
    if kind is float and not math.isfinite(value):
        raise ValueError(text)
    return value
