"""`socialjax eval` on questions, with the analyses."""

import argparse
import functools
from collections.abc import Sequence
from typing import Any

from socialjax.cli import roles
from socialjax.data.questions import Question
from socialjax.data.sources import load_questions
from socialjax.evaluation import analyses, grading, intervals, responders, scoring, tables
from socialjax.evaluation.prompting import INSTRUCTION, Prompting
from socialjax.evaluation.scoring import Record
from socialjax.judges.roles import JudgeSettings
from socialjax.model.policy import PolicySettings, load_policy
from socialjax.report import examples
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import write_json
from socialjax.runtime.http import ChatClient
from socialjax.runtime.mesh import announce_devices, describe_devices, make_mesh
from socialjax.runtime.paths import AnyPath, as_path
from socialjax.runtime.run_folder import open_run
from socialjax.sampling.choice import SamplerSettings
from socialjax.training.saved import as_trained, last_written, load_trained, pinned_step
from socialjax.training.seats import judged_file

_DEFAULTS = {"tag": "thinking", "instruction": None, "thinking": False, "max_new_tokens": 512, "temperature": 0.0}


def evaluate(args: argparse.Namespace) -> None:
    _resolve(args)
    judge, counts = roles.judge_settings(args), _distractor_counts(args.distractors)
    if judge and args.mode == "likelihood":
        raise UserError("--mode=likelihood writes no reasoning to judge. Leave out --judge.model, or the mode.")
    prompting = Prompting(args.tag, INSTRUCTION if args.instruction is None else args.instruction)
    questions = list(load_questions(args.data, limit=args.limit))
    if args.shuffle_options:
        questions = [question.shuffled(args.seed) for question in questions]
    variants = {count: analyses.distract(questions, count) for count in counts}  # refused before any model loads
    config = {name: value for name, value in vars(args).items() if name not in ("run", "overrides", "workdir")}
    config["weights_written"] = "served" if args.url else last_written(args.model)
    may_change = ("limit", "batch_size", "tp", "url", "max_calls", "analyse", "distractors", "judge.*")
    with open_run(args.workdir, config, describe_devices(), may_change) as folder:
        load = functools.cache(lambda: _responder(args, prompting, folder))  # a finished folder needs no model

        def answer(asked: Sequence[Question], name: str) -> list[Record]:
            path = folder / f"{name}.jsonl"
            return scoring.answer_all(lambda batch: load()(batch), asked, args.tag, args.batch_size, path)

        records = answer(questions, "records")
        results = {"data": args.data, "scores": scoring.summarise(records)}
        examples.save_questions(questions, folder)
        _save(results, folder)  # now, since an analysis may stop at a cap on calls
        _print_scores(args, results["scores"])
        if args.analyse or judge or counts:
            distracted = {count: answer(asked, f"distractors_{count}") for count, asked in variants.items()}
            load.cache_clear()  # makes room for a judge in JAX
            grades = _grade(judge, questions, records, folder, args)
            results["analyses"] = analyses.analyse(questions, records, grades, distracted)
            tables.print_analyses(results["analyses"])
            if _save(results, folder):
                print(f"Plots are in {folder / 'plots'}")


def _save(results: dict[str, Any], folder: AnyPath) -> list[AnyPath]:
    """Writes results.json and makes the plots agree with it. Returns the plots."""
    write_json(folder / "results.json", results)
    if "analyses" not in results and not (folder / "plots").exists():
        return []
    from socialjax.report.plots import save_analyses

    return save_analyses(results.get("analyses", {}), folder / "plots")


def _print_scores(args: argparse.Namespace, summary: dict[str, Any]) -> None:
    name = f"{args.model}, step {args.step}" if args.step else args.model
    tables.print_scores(args.data, {name: summary}, tables.RATES if args.mode == "generate" else ["accuracy"])
    if len(summary["by_category"]) > 1:
        rows = [[name, str(one["count"]), intervals.percent(one)] for name, one in summary["by_category"].items()]
        tables.print_table("By category", ["", "items", "accuracy"], rows)


def _resolve(args: argparse.Namespace) -> None:
    """Fills in what a run or an export knows, and pins `step`, so that a resume meets the same weights."""
    if not args.model:
        raise UserError("Questions need somebody to answer them. Add --model.")
    args.mode, args.step = args.mode or "generate", pinned_step(args.model, args.url, args.step)
    saved = {} if args.url else as_trained(args.model)
    if args.url and (args.mode, args.thinking, args.dtype, args.tp) != ("generate", None, "auto", 1):
        raise UserError("--mode, --thinking, --dtype and --tp are for a model run here. Leave them out with --url.")
    if args.mode == "likelihood":
        args.thinking = False  # the options stand where the reply begins
    for name, default in _DEFAULTS.items():
        if getattr(args, name) is None:
            setattr(args, name, saved.get(name, default))


def _distractor_counts(text: str | None) -> list[int]:
    parts = [] if text is None else text.split(",")
    if not all(part.strip().isdecimal() and int(part) > 0 for part in parts):
        raise UserError(f"--distractors is {text!r}. Give numbers of sentences from 1 up, as in --distractors=4,8,16.")
    return sorted(set(map(int, parts)))


def _grade(
    judge: JudgeSettings | None,
    questions: Sequence[Question],
    records: Sequence[Record],
    folder: AnyPath,
    args: argparse.Namespace,
) -> grading.Grades:
    if judge is None:
        return grading.by_reference(questions, records)
    open_judge = functools.partial(judge.open, folder, None if judge.url else make_mesh(args.tp))
    return grading.by_judge(open_judge, judge.model, questions, records, args.batch_size, judged_file(folder, judge))


def _responder(args: argparse.Namespace, prompting: Prompting, workdir: AnyPath) -> responders.Responder:
    sampler = SamplerSettings(args.max_new_tokens, args.temperature)
    if args.url:
        client = ChatClient(args.url, args.model, workdir / "cache", max_calls=args.max_calls)
        return responders.by_server(client, prompting, sampler)
    mesh = make_mesh(args.tp)
    announce_devices(mesh)
    if args.step:
        policy = load_trained(as_path(args.model), args.step, mesh, dtype=args.dtype, thinking=args.thinking)
    else:
        policy = load_policy(args.model, PolicySettings(args.dtype, args.thinking), mesh)
    if args.mode == "likelihood":
        return responders.by_likelihood(policy, args.batch_size)
    return responders.by_generation(policy, prompting, sampler, args.batch_size, args.seed)
