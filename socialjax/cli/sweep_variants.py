"""The variants of a sweep: a config's named ablations, or a grid from the command line."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from socialjax.cli.config import parse_value
from socialjax.runtime.errors import UserError, suggest
from socialjax.runtime.keys import without_keys
from socialjax.runtime.plugins import load_module
from socialjax.runtime.run_folder import flatten

Variants = dict[str, Mapping[str, Any]]

_MOST_VARIANTS = 1000


def ablations(spec: str, config: ConfigDict, only: str | None) -> Variants:
    """From `get_ablations` of the config's own file, or else of its method's."""
    where = spec.rpartition(":")[0]
    own_file = [where] if where.endswith(".py") else []
    for source in own_file if ":" in config.method else [*own_file, f"socialjax.configs.{config.method}"]:
        if get_ablations := getattr(load_module(source), "get_ablations", None):
            break
    else:
        raise UserError(f"{where} names no ablations. Define get_ablations(config) there, or give --grid.")
    variants = dict(get_ablations(config))
    names = [name.strip() for name in only.split(",")] if only is not None else list(variants)
    for name in names:
        if name not in variants:
            raise UserError(f"{spec} has no ablation {name!r}. {suggest(name, variants)}")
    return _checked({name: fields for name, fields in variants.items() if name in names})


def grid(config: ConfigDict, axes: Sequence[str]) -> Variants:
    """Every combination. The one that the config has anyway comes first, so that the others are compared with it."""
    values: dict[str, list[Any]] = {}
    for axis in axes:
        field, equals, texts = axis.removeprefix("config.").partition("=")
        if not equals or field in values:
            raise UserError(
                f"--grid={without_keys(axis)} is not understood. Give each field once, as in --grid=grpo.beta=0,0.04."
            )
        values[field] = list(dict.fromkeys(parse_value(config, field, text.strip()) for text in texts.split(",")))
    if (count := math.prod(map(len, values.values()))) > _MOST_VARIANTS:
        raise UserError(f"The grid has {count} variants, and the limit is {_MOST_VARIANTS}. Give fewer values.")
    points = [dict(zip(values, point, strict=True)) for point in itertools.product(*values.values())]
    own = flatten(config.to_dict())
    points.sort(
        key=lambda point: any(
            own.get(field, own.get("reward.weights.custom")) != value for field, value in point.items()
        )
    )
    return _checked({_name(point): point for point in points})


def _name(point: Mapping[str, Any]) -> str:
    return ",".join(f"{field}={_short(value)}" for field, value in without_keys(point).items())


def _short(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _checked(variants: Variants) -> Variants:
    if not variants:
        raise UserError("get_ablations returned no variant. Return a dict from names to the fields that each sets.")
    for fields in variants.values():
        if taken := sorted(fields.keys() & {"seed", "reuse", "method"}):
            raise UserError(f"A variant cannot set {taken[0]}. Use --config.{taken[0]} for all, and --seeds for seeds.")
    return variants
