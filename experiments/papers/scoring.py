"""Scores models on tests with `socialjax eval`."""

import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import published

from socialjax.envs.sources import holds_dialogues
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.server import FIELDS
from socialjax.runtime.sweep_folder import Sweep

ROLE_FIELDS = {"judge": (*FIELDS, "max_tokens"), "partner": FIELDS}

Models = Mapping[str, Mapping[int, Sequence[str]]]  # by row and seed, the flags that name a model to `eval`


class Test(NamedTuple):
    name: str
    data: str
    flags: tuple[str, ...]
    as_published: bool  # whole, and for dialogues with the papers' judge and partner


def tests_of(sources: Sequence[str], roles: Mapping[str, Mapping[str, object]], limit: int | None) -> list[Test]:
    """Dialogues are played in self-play and, if `roles` names one, against the partner."""

    def flags(role: str) -> list[str]:
        given = {name: value for name in ROLE_FIELDS[role] if (value := roles[role].get(name)) not in (None, "")}
        return [f"--{role}.{name}={value}" for name, value in given.items() if name == "model" or "url" in given]

    def is_papers(role: str) -> bool:
        return plain_name(str(roles[role].get("model"))) == published.SOTOPIA_MODEL

    tests, sample = [], () if limit is None else (f"--limit={limit}",)
    for source in sources:
        if not holds_dialogues(source):
            tests.append(Test(source, source, sample, limit is None))
            continue
        judged, whole = (*sample, *flags("judge")), limit is None and is_papers("judge")
        tests.append(Test(f"{source}, self-play", source, judged, whole))
        if partner := flags("partner"):
            tests.append(Test(f"{source}, partner", source, (*judged, *partner), whole and is_papers("partner")))
    return tests


def plain_name(model: str) -> str:
    """Without the owner, `-instruct` or a date: openai/gpt-4o-2024-08-06 is gpt-4o."""
    return re.sub(r"-instruct$|-\d{4}-?\d\d-?\d\d$", "", model.lower().rpartition("/")[2])


def socialjax(*arguments: str) -> bool:
    return subprocess.run([sys.executable, "-m", "socialjax", *arguments], stdout=sys.stderr).returncode == 0


def evaluate(models: Models, test: Test, folder: AnyPath, flags: Sequence[str] = ()) -> Sweep:
    """Into a folder that `socialjax report` reads like a sweep. What fails is missing there, and the rest goes on."""
    seeds = sorted({seed for row in models.values() for seed in row})
    sweep = Sweep(folder / re.sub(r"\W+", "-", test.name), test.data, {row: {} for row in models}, seeds)
    sweep.save()
    for row, by_seed in models.items():
        for seed, model in by_seed.items():
            where = f"--workdir={sweep.run(row, seed)}"
            socialjax("eval", f"--data={test.data}", where, f"--seed={seed}", *model, *test.flags, *flags)
    return sweep
