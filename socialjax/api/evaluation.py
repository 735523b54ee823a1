"""Scoring a model, a run or a server on questions or on dialogues."""

import argparse
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from socialjax.api import eval_dialogues, eval_flags, eval_questions, roles
from socialjax.api.configs import source_name
from socialjax.api.process import set_up_for_script
from socialjax.api.runs import Run
from socialjax.api.sizes import check_sizes
from socialjax.envs.questions.sources import load_questions
from socialjax.envs.sources import holds_dialogues
from socialjax.report.page import write_report
from socialjax.runtime import functions, stopping
from socialjax.runtime.errors import UserError, suggest
from socialjax.runtime.keys import without_keys


def evaluate(
    model: str | os.PathLike[str] | None = None, *, data: object, workdir: str | os.PathLike[str], **flags: Any
) -> Run:
    """As `socialjax eval`, whose flags are the keywords: `limit=200`, or `judge_model=...` for --judge.model."""
    set_up_for_script()
    parser = _Parser(add_help=False, allow_abbrev=False)
    eval_flags.add_arguments(parser)
    flags |= {"model": model, "data": source_name(data, "data"), "workdir": workdir}
    args = parser.parse_args(list(_as_arguments(flags, parser)))
    check_sizes(vars(args), "--")
    with stopping.listening(), functions.in_use(args.data):
        return run_evaluation(args)


def run_evaluation(args: argparse.Namespace) -> Run:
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
    (eval_dialogues if dialogues else eval_questions).evaluate(args)
    write_report(args.workdir)
    return Run(args.workdir)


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
