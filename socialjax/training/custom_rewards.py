"""A user's own rewards: `reward.custom`."""

import asyncio
import dataclasses
import functools
import inspect
import math
import re
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, SupportsFloat

import numpy as np
from jaxtyping import Bool, Float

from socialjax.runtime.errors import UserError, require_at_least, suggest
from socialjax.runtime.plugins import Plugin

UNNAMED = "custom"

Terms = dict[str, Float[np.ndarray, "case"]]  # by name; NaN where a function gave no score

# A comma ends a reward only after a function's name, so that a path may hold one.
_REWARD = re.compile(r"\s*(.+?:[\w<>]+)(?: as (\w+))?\s*(?:,|\Z)", re.S)
_TAKEN: tuple[str, ...] = (
    "id",
    "text",
    "prompt",
    "step",
    "reward",
    "format",
    "response",
    "overall",
    "credit",
    "adherence",
)
_TAKEN += ("advantage", "answer", "gold", "history", "opening", "question", "reasons", "tokens", "turn", "weights")


def plugins(text: str) -> dict[str, Plugin]:
    """By name. One reward alone is called `custom`, and each of several after its function, unless `as` names it."""
    if _REWARD.sub("", text):
        raise UserError(
            f"reward.custom is {text!r}. Write FILE.py:FUNCTION or MODULE:FUNCTION, or several with commas."
        )
    found = [(Plugin.read(source, "reward.custom"), name) for source, name in _REWARD.findall(text)]
    named = {name or (plugin.name if len(found) > 1 else UNNAMED): plugin for plugin, name in found}
    if len(named) < len(found) or not all(name.isidentifier() for name in named):
        raise UserError(f"Each reward needs a name of its own, and they are {list(named)}. Append ` as NAME` to one.")
    return named


def check_weights(weights: Collection[str], known: Collection[str]) -> None:
    for name in weights:
        if name not in known:
            raise UserError(f"reward.weights.{name} is the weight of no reward. {suggest(name, known)}")


@dataclasses.dataclass(frozen=True)
class CustomRewards:
    functions: Mapping[str, Callable]
    weights: Mapping[str, float]
    concurrency: int = 1
    digests: Mapping[str, str] = dataclasses.field(default_factory=dict)  # of the functions' code

    @classmethod
    def of(cls, reward: Mapping[str, Any], own_names: Collection[str] = ()) -> "CustomRewards":
        """From a config's `reward` section. `own_names` are those of the method's rewards."""
        named = plugins(reward.get("custom", ""))
        if not named:
            return cls({}, {})
        if taken := [name for name in named if name in (*_TAKEN, *own_names) and name != UNNAMED]:
            raise UserError(f"The name {taken[0]!r} is taken. Call your reward otherwise, by appending ` as NAME`.")
        require_at_least(1, "reward.", concurrency=reward["concurrency"])
        weights = {name: reward["weights"].get(name, reward["weights"][UNNAMED]) for name in named}
        digests = {name: f"{plugin.digest()} {plugin.name}" for name, plugin in named.items()}
        return cls({name: plugin.load() for name, plugin in named.items()}, weights, reward["concurrency"], digests)

    def knowing_the_step(self, knows: bool) -> "CustomRewards":
        """Those that have a parameter `step`, or the others."""
        return self.only([name for name, function in self.functions.items() if _takes_step(function) == knows])

    def only(self, names: Collection[str]) -> "CustomRewards":
        chosen = {name: self.functions[name] for name in names}
        return dataclasses.replace(self, functions=chosen, weights={name: self.weights[name] for name in chosen})

    def __call__(self, cases: Sequence[tuple], step: int = 0) -> Terms:
        """Each function on each case's arguments. The calls run side by side, since one may wait for a server."""
        if not self.functions:
            return {}
        keywords = {name: {"step": step} if _takes_step(function) else {} for name, function in self.functions.items()}

        loop = _event_loop()

        def call(asked: tuple[str, tuple]) -> float:
            name, arguments = asked
            value = self.functions[name](*arguments, **keywords[name])
            if inspect.iscoroutine(value):
                value = asyncio.run_coroutine_threadsafe(value, loop).result()
            return _as_number(value, name)

        calls = [(name, case) for name in self.functions for case in cases]
        with ThreadPoolExecutor(self.concurrency) as pool:
            values = list((pool.map if self.concurrency > 1 else map)(call, calls))
        return dict(zip(self.functions, np.reshape(values, (len(self.functions), len(cases))), strict=True))

    def total(self, terms: Mapping[str, Float[np.ndarray, "*cases"]]) -> Float[np.ndarray, "*cases"] | int:
        """A term without weight is skipped, since 0 times a missing score would be missing."""
        return sum(weight * terms[name] for name, weight in self.weights.items() if weight)


@functools.cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One for all calls, since a client or a semaphore that they share is bound to its loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _takes_step(function: Callable) -> bool:
    try:
        return "step" in inspect.signature(function).parameters
    except ValueError:  # a built-in one
        return False


def _as_number(value: object, name: str) -> float:
    if value is None:
        return math.nan
    if not isinstance(value, SupportsFloat) or np.size(value) != 1 or math.isinf(number := float(value)):  # type: ignore[arg-type]
        raise UserError(f"The reward {name!r} returned {repr(value)[:80]}. Return a number, or None for no score.")
    return number


def worst_unless(
    valid: Bool[np.ndarray, "*groups sample"], rewards: Float[np.ndarray, "*groups sample"]
) -> Float[np.ndarray, "*groups sample"]:
    """An invalid sample gets 0, or its group's lowest reward if that is less, so that it escapes no penalty."""
    return np.where(valid, rewards, np.fmin.reduce(rewards, axis=-1, initial=0, keepdims=True))
