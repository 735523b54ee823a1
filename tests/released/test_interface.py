"""Released names stay. A line may be added to interface.txt, and none may be removed."""

import argparse
import dataclasses
import importlib
import inspect
import re
from pathlib import Path

import socialjax
from socialjax import envs, stages
from socialjax.cli.main import make_parser
from socialjax.data.questions import Question
from socialjax.runtime.run_folder import flatten
from socialjax.stages import Sample

METHODS = ("social_r1", "savoir", "tsr", "ampo")
MANUAL = Path(__file__).parents[2] / "docs"


def public_names():
    for name in set(socialjax.__all__) - {"UserError"}:
        found = getattr(socialjax, name)
        members = [f"{name}.{member}" for member in found.__all__] if inspect.ismodule(found) else [name]
        yield from (f"socialjax.{member}" for member in members)
    yield from (f"socialjax.configs.{method}.{name}" for method in METHODS for name in ("get_config", "get_ablations"))


def resolve(name):
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(module), attribute)


def interface():
    for name in public_names():
        for place, parameter in enumerate(inspect.signature(resolve(name)).parameters.values()):
            if parameter.kind == parameter.VAR_KEYWORD:
                continue
            position = "by name" if parameter.kind == parameter.KEYWORD_ONLY else f"at {place}"
            yield f"python {name} {parameter.name} {position}" + " required" * (parameter.default is parameter.empty)
    yield from (f"run {name}" for name in vars(socialjax.Run) if not name.startswith("_"))
    for kind in (envs.Environment, stages.DialogueStages, stages.QuestionStages, stages.Job):
        page = "".join((MANUAL / name).read_text() for name in ("environments.md", "new_method.md"))
        for name, member in vars(kind).items():
            if inspect.isfunction(member) and re.search(rf"`(job\.)?{name}\(", page):
                yield " ".join([f"method {kind.__name__}.{name}", *list(inspect.signature(member).parameters)[1:]])
    yield from (f"sample {field.name}" for field in dataclasses.fields(Sample))
    yield from (f"sample question.{field.name}" for field in dataclasses.fields(Question))
    (commands,) = (action for action in make_parser()._actions if isinstance(action, argparse._SubParsersAction))
    for command, parser in commands.choices.items():
        for action in parser._actions:
            for flag in set(action.option_strings or [action.dest]) - {"-h", "--help"}:
                yield f"flag {command} {flag}" + " required" * action.required
                yield from (f"flag {command} {flag}={choice}" for choice in action.choices or ())
    for method in METHODS:
        module = importlib.import_module(f"socialjax.configs.{method}")
        for preset in module.PRESETS:
            config = module.get_config(preset)
            yield f"preset {method}:{preset}"
            yield from (f"field {method} {name}" for name in flatten(config.to_dict()))
            yield from (f"ablation {method} {name}" for name in module.get_ablations(config))


def test_nothing_released_is_gone_and_nothing_is_added_unawares():
    released, now = set(Path(__file__).with_name("interface.txt").read_text().splitlines()), set(interface())
    assert not released - now, "Programs of users rely on these."
    assert not now - released, "Add these to interface.txt if they are to stay for ever."
