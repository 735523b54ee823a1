"""Runs on the user's machine with the command's arguments. It refuses a mistake, or prints what the workers need.

It asks no server and no bucket, which only the workers may be able to reach, and it loads no weights.
"""

import contextlib
import json
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from experiments.tpu.check import configs_of, flags_of, servers_of
from socialjax.api import sizes
from socialjax.api.configs import stages_of
from socialjax.cli.main import explained, parse
from socialjax.data import mixtures
from socialjax.envs.questions.sources import check_trainable, load_questions
from socialjax.envs.sources import holds_dialogues, load_episodes, without_code
from socialjax.runtime.errors import Unreachable
from socialjax.runtime.mesh import make_mesh
from socialjax.runtime.plugins import Plugin
from socialjax.runtime.run_folder import flatten
from socialjax.stages import Job
from socialjax.stages.running import costs
from socialjax.training.inputs import code_named_in

_FIELDS_WITH_DATA = ("data", "shots_from", "episodes", "data.train", "data.eval", "data.warm_start")


def needs(arguments: Sequence[str]) -> dict[str, Any]:
    args = parse(arguments)
    sizes.check_sizes(vars(args), "--")
    make_mesh(vars(args).get("tp", 1))
    configs = configs_of(args)
    settings = [*flags_of(args), *(flatten(config.to_dict()) for config in configs)]
    servers = servers_of(settings)
    keys = {server.key_variable for server in servers if server.key() and server.key_variable}
    keys |= {"OPENAI_BASE_URL"} & os.environ.keys()  # it says where OPENAI_API_KEY may go
    for config in configs:
        _check_settings(config)
    sources = {
        (name, part.source)
        for fields in settings
        for name in _FIELDS_WITH_DATA
        if fields.get(name)
        for part in mixtures.parts(fields[name])
    }
    for name, source in sorted(sources):
        _check_data(source, trained_on=name == "data.train" and "episodes" not in args)
    used = {
        "wandb": any(fields.get("wandb") for fields in settings),
        "textarena": any(source.startswith("textarena:") for _, source in sources),
        "tfds": any(source.startswith("tfds:") for _, source in sources),
    }
    return {"extras": [extra for extra in used if used[extra]], "variables": sorted(keys), "inputs": _inputs(settings)}


def _inputs(settings: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    """A config file or a grid may name files too, and a user's code imports those beside it."""
    found: dict[str, list[str]] = {}
    for fields in settings:
        code = code_named_in(fields) + ([Plugin.read(fields["config"], "--config")] if fields.get("config") else [])
        found |= {plugin.where: list(plugin.files())[1:] for plugin in code if plugin.where.endswith(".py")}
        for name, value in fields.items():
            if value and name in _FIELDS_WITH_DATA:
                found |= {without_code(part.source): [] for part in mixtures.parts(value)}
            elif value and (name in ("model.name", "heads.load") or name.endswith(".model")):
                found.setdefault(value, [])
    return found


def _check_settings(config: ConfigDict) -> None:
    """Describing the run, as `plan` does, puts every stage's settings and every model's name through its checks."""
    fields = flatten(config.to_dict())
    job = Job(config, mesh=make_mesh(config.mesh.tp))
    if not any(str(value).startswith("gs://") for name, value in fields.items() if name != "reuse"):
        with contextlib.suppress(Unreachable):
            costs(stages_of(job))


def _check_data(source: str, *, trained_on: bool) -> None:
    if source.startswith(("hf:", "tfds:")):  # which may be large
        return
    with contextlib.suppress(Unreachable):
        if holds_dialogues(source):
            load_episodes(source, limit=1)
            return
        load_questions(source, limit=1)
        if trained_on:
            check_trainable(source)


if __name__ == "__main__":
    with explained():
        print(json.dumps(needs(sys.argv[1:])))
