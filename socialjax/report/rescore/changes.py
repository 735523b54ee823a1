"""The reward that a run had and the one that the command asks for."""

import copy
import dataclasses
import importlib
import math
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

from socialjax import methods
from socialjax.runtime.errors import UserError, require_at_least, suggest
from socialjax.runtime.keys import without_keys
from socialjax.stages.rescoring import Rescoring
from socialjax.training.custom_rewards import UNNAMED, CustomRewards, plugins

_WEIGHTS, _CUSTOM, _CONCURRENCY = (f"--config.reward.{name}" for name in ("weights.", "custom", "concurrency"))


@dataclasses.dataclass(frozen=True)
class Reward:
    config: Mapping[str, Any]
    custom_weights: Mapping[str, float]  # of the user's terms that enter the rollouts
    custom: CustomRewards | None = None  # None where their stored values serve


def rescoring_of(config: Mapping[str, Any]) -> Rescoring:
    """A method of the user's own is stored code, which is never run."""
    if "method" not in config:
        raise UserError("Only a run of train has rollouts. To score saved episodes again, give them to eval as --data.")
    if config["method"] not in [module.name for module in pkgutil.iter_modules(methods.__path__) if module.ispkg]:
        raise UserError(f"How {config['method']} adds up its terms is not stored. Work from run.rollouts in Python.")
    return importlib.import_module(f"socialjax.methods.{config['method']}.rescore").RESCORING


def custom_names(config: Mapping[str, Any]) -> list[str]:
    """Read from the text alone."""
    return list(plugins(config["reward"].get("custom", "")))


def as_trained(config: Mapping[str, Any], stored_terms: Sequence[str]) -> Reward:
    weights = config["reward"]["weights"]
    names = [name for name in custom_names(config) if name in stored_terms]
    return Reward(config, {name: weights.get(name, weights.get(UNNAMED)) for name in names})


def changed(trained: Reward, overrides: Sequence[str], rescoring: Rescoring) -> Reward:
    given, config = _read(overrides), copy.deepcopy(dict(trained.config))
    weights = {flag.removeprefix(_WEIGHTS): _number(flag, given[flag]) for flag in given if flag.startswith(_WEIGHTS)}
    reward = config["reward"]
    reward["custom"] = given.get(_CUSTOM, reward.get("custom", ""))
    names = custom_names(config) if _CUSTOM in given else list(trained.custom_weights)
    known = [*rescoring.weights, *names, *[UNNAMED] * any(name not in reward["weights"] for name in names)]
    for name in sorted(weights.keys() - known):
        if rescoring.credited and name in (*rescoring.taken, *custom_names(config)):
            raise _needs_training(f"reward.weights.{name}")
        raise UserError(f"reward.weights.{name} is the weight of no reward in these rollouts. {suggest(name, known)}")
    credited = [name for name in custom_names(config) if name not in names]
    if rescoring.credited and UNNAMED in weights and (sharing := [n for n in credited if n not in reward["weights"]]):
        raise _needs_training(f"reward.weights.{UNNAMED}, as the weight of {sharing[0]!r} too,")
    require_at_least(0, "reward.weights.", **{name: weights[name] for name in rescoring.weights if name in weights})
    reward["weights"] = {UNNAMED: 1.0} | reward["weights"] | weights
    if _CUSTOM not in given:
        return as_trained(config, names)
    reward["concurrency"] = int(_number(_CONCURRENCY, given.get(_CONCURRENCY, reward.get("concurrency", 1))))
    custom = CustomRewards.of(reward, rescoring.taken)
    if rescoring.credited and (credited := list(custom.knowing_the_step(False).functions)):
        raise _needs_training(f"The reward {credited[0]!r}, which has no parameter `step`,")
    return Reward(config, custom.weights, custom)


def _read(overrides: Sequence[str]) -> dict[str, str]:
    words, given = iter(overrides), {}
    for word in words:
        flag, equals, text = word.partition("=")
        if not (flag.startswith(_WEIGHTS) or flag in (_CUSTOM, _CONCURRENCY)):
            raise UserError(
                f"{without_keys(flag)} cannot be changed without training again. "
                f"rescore takes {_WEIGHTS}NAME, {_CUSTOM} and {_CONCURRENCY}."
            )
        if not equals and (text := next(words, "--")).startswith("--"):
            raise UserError(f"{word} has no value. Write {word}=VALUE.")
        given[flag] = text
    if not given.keys() - {_CONCURRENCY}:
        raise UserError(f"No change is named. Add {_WEIGHTS}NAME=X or {_CUSTOM}=FILE.py:FUNCTION.")
    return given


def _number(flag: str, text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise UserError(f"{flag} takes a number, not {text!r}.")


def _needs_training(what: str) -> UserError:
    return UserError(
        f"{what} goes through the credits and the reward model, which would have to be trained again. "
        "Train in a new folder with --config.reuse, which keeps the futures."
    )
