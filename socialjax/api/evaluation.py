"""Scoring a model, a run or a server on questions or on dialogues."""

import argparse
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn, cast

from socialjax.api import eval_dialogues, eval_flags, eval_questions, eval_table, roles
from socialjax.api.configs import source_name
from socialjax.api.process import set_up_for_script
from socialjax.api.runs import Run
from socialjax.api.sizes import check_sizes
from socialjax.envs.questions.sources import load_questions
from socialjax.envs.sources import holds_dialogues, load_episodes
from socialjax.report.page import write_report
from socialjax.runtime import functions, stopping
from socialjax.runtime.errors import UserError, suggest
from socialjax.runtime.keys import without_keys
from socialjax.training import inputs

Path = str | os.PathLike[str]


def evaluate(model: Path | Sequence[Path] | None = None, *, data: object, workdir: Path, **flags: Any) -> Run:
    """As `socialjax eval`, whose flags are the keywords: `limit=200`, or `judge_model=...` for --judge.model.

    A list of models or of sources' names gives their table.
    """
    set_up_for_script()
    parser = _Parser(add_help=False, allow_abbrev=False)
    eval_flags.add_arguments(parser)
    models = None if model is None else list(map(str, model if isinstance(model, list | tuple) else [model]))
    several = isinstance(data, list | tuple) and data and all(isinstance(name, str | os.PathLike) for name in data)
    sources = [source_name(source, "data") for source in (cast(list, data) if several else [data])]
    flags |= {"data": sources[0], "workdir": workdir}
    if flags.get("shots_from") is not None:
        flags["shots_from"] = source_name(flags["shots_from"], "shots_from")
    args = parser.parse_args(list(_as_arguments(flags, parser)))
    args.model, args.data = models, sources
    check_sizes(vars(args), "--")
    with stopping.listening(), functions.in_use(" ".join(sources)):
        return run_evaluation(args)


def run_evaluation(args: argparse.Namespace) -> Run:
    """`model` and `data` are lists."""
    if eval_table.is_wanted(args):
        eval_table.evaluate(args, _check_one, _run_one)
    else:
        args.model, args.data = args.model[0] if args.model else None, args.data[0]
        _run_one(args)
    return Run(args.workdir)


def _run_one(args: argparse.Namespace) -> None:
    (eval_dialogues if _is_of_dialogues(args) else eval_questions).evaluate(args)
    write_report(args.workdir)


def _check_one(args: argparse.Namespace) -> None:
    if not _is_of_dialogues(args):
        eval_questions.check(args)
        return
    roles.judge_settings(args)
    roles.seat(args, step=args.step)
    roles.seat(args, "partner")
    load_episodes(args.data, limit=args.limit)
    inputs.with_digests(vars(args))  # finds each model


def _is_of_dialogues(args: argparse.Namespace) -> bool:
    """Checks the flags that both kinds have, and takes the other kind's out."""
    dialogues = holds_dialogues(args.data)
    if not dialogues:
        load_questions(args.data, limit=1)  # a mistyped path is neither kind, and that is what to say
    for name in eval_flags.FOR_QUESTIONS if dialogues else eval_flags.FOR_DIALOGUES:
        if (value := vars(args).pop(name)) is not None and value is not False:
            raise UserError(f"--{name} is not for {'dialogues' if dialogues else 'questions'}. Leave it out.")
    if args.batch_size < 1:
        raise UserError(f"--batch_size is {args.batch_size}. It must be at least 1.")
    for role in ("model", "judge", "partner") if dialogues else ("model", "judge"):
        if served := roles.server(args, role):
            served.key()  # a judge's is first needed when all else is done
    return dialogues


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"evaluate: {without_keys(message)}.")


def _as_arguments(keywords: Mapping[str, Any], parser: argparse.ArgumentParser) -> Iterator[str]:
    """Going through the command's parser gives both the same defaults and checks, so either resumes the other."""
    actions = {action.dest.replace(".", "_"): action for action in parser._actions}
    for keyword, value in keywords.items():
        if not (action := actions.get(keyword.replace(".", "_"))):
            raise UserError(f"evaluate has no keyword {keyword!r}. {suggest(keyword, actions)}")
        flag, *negated = action.option_strings
        if value is None:
            continue
        if action.nargs == 0 and isinstance(value, bool):
            yield from [flag] if value else negated
        elif isinstance(value, Mapping):
            yield f"{flag}={json.dumps(value)}"
        elif isinstance(value, list | tuple):
            yield f"{flag}={','.join(map(str, value))}"
        else:
            yield f"{flag}={value}"
