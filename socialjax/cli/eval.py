"""Score a model, a run or a server on a set of questions. The same command resumes."""

import argparse
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from socialjax.cli.export import PROMPT_FILE, prompt_settings
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json, write_json
from socialjax.runtime.run_folder import is_run, open_run, read_config

if TYPE_CHECKING:
    from socialjax.data.questions import Question
    from socialjax.evaluation.grading import Grades
    from socialjax.evaluation.prompting import Prompting
    from socialjax.evaluation.responders import Responder
    from socialjax.evaluation.scoring import Record
    from socialjax.judges.roles import JudgeSettings

_DEFAULTS = {"tag": "thinking", "instruction": None, "thinking": False, "max_new_tokens": 512, "temperature": 0.0}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, help="a hub name, a model folder, a run folder or, with --url, a server's model")
    add("--data", required=True, help="a benchmark, generated stories, a file or hf:NAME")
    add("--workdir", required=True, help="where the records and results go")
    add("--limit", type=int, help="score a fixed sample of this many questions")
    add("--step", help="of a run folder: a GRPO step, 0 for the warm start, or 'best' (default: the latest)")
    add("--url", help="an OpenAI-compatible server, such as http://localhost:8000/v1")
    add("--max_calls", type=int, help="stop after this many requests to the server")
    add("--mode", choices=("generate", "likelihood"), default="generate")
    add("--shuffle_options", action="store_true", help="put each question's options in a random order")
    add("--seed", type=int, default=0)
    add("--batch_size", type=int, default=16)
    add("--dtype", choices=("auto", "float32", "bfloat16"), default="auto")
    add("--tp", type=int, default=1, help="devices that each weight matrix is split over")
    trained = parser.add_argument_group("prompting", "For a run or an export, these default to how it was trained.")
    trained.add_argument("--max_new_tokens", type=int, help="default: 512")
    trained.add_argument("--temperature", type=float, help="default: 0, greedy")
    trained.add_argument("--tag", help="the reasoning tag (default: thinking)")
    trained.add_argument("--instruction", help="the system message; {tag} stands for the tag")
    trained.add_argument("--thinking", action=argparse.BooleanOptionalAction, help="the template's own thinking mode")
    add = parser.add_argument_group("analyses", "These may be added to a finished evaluation.").add_argument
    add("--analyse", action="store_true", help="option mentions, SIP stages and twins, with plots; the rest imply it")
    add("--distractors", metavar="4,8,16", help="answer again with so many irrelevant sentences in each story")
    add("--judge.model", metavar="MODEL", help="grades the stages: a hub name, a folder or a server's model")
    add("--judge.url", metavar="URL", help="the judge's OpenAI-compatible server")
    add("--judge.max_calls", metavar="N", type=int, help="stop after this many requests to the judge's server")


def run(args: argparse.Namespace) -> None:
    from socialjax.data.sources import load_questions
    from socialjax.evaluation import analyses, scoring, tables
    from socialjax.evaluation.prompting import INSTRUCTION, Prompting
    from socialjax.runtime.mesh import describe_devices

    _resolve(args)
    judge, counts = _judge(args), _distractor_counts(args.distractors)
    prompting = Prompting(args.tag, INSTRUCTION if args.instruction is None else args.instruction)
    questions = list(load_questions(args.data, limit=args.limit))
    if args.shuffle_options:
        questions = [question.shuffled(args.seed) for question in questions]
    variants = {count: analyses.distract(questions, count) for count in counts}  # refused before any model loads
    config = {name: value for name, value in vars(args).items() if name not in ("run", "overrides", "workdir")}
    config["weights_written"] = None if args.url else _last_written(Path(args.model).expanduser())
    may_change = ("limit", "batch_size", "tp", "max_calls", "analyse", "distractors", "judge.*")
    with open_run(args.workdir, config, describe_devices(), may_change) as folder:
        load = functools.cache(lambda: _responder(args, prompting, folder))  # a finished folder needs no model

        def answer(asked: Sequence["Question"], name: str) -> list["Record"]:
            path = folder / f"{name}.jsonl"
            return scoring.answer_all(lambda batch: load()(batch), asked, args.tag, args.batch_size, path)

        records = answer(questions, "records")
        results = {"data": args.data, "scores": scoring.summarise(records)}
        _save(results, folder)  # now, since an analysis may stop at a cap on calls
        _print_scores(args, results["scores"])
        if args.analyse or judge or counts:
            distracted = {count: answer(asked, f"distractors_{count}") for count, asked in variants.items()}
            load.cache_clear()  # makes room for a judge in JAX
            grades = _grade(judge, questions, records, folder, args.tp)
            results["analyses"] = analyses.analyse(questions, records, grades, distracted)
            tables.print_analyses(results["analyses"])
            if _save(results, folder):
                print(f"Plots are in {folder / 'plots'}")


def _save(results: dict[str, Any], folder: Path) -> list[Path]:
    """Writes results.json and makes the plots agree with it. Returns the plots."""
    write_json(folder / "results.json", results)
    if "analyses" not in results and not (folder / "plots").exists():
        return []
    from socialjax.report.plots import save_analyses

    return save_analyses(results.get("analyses", {}), folder / "plots")


def _print_scores(args: argparse.Namespace, summary: dict[str, Any]) -> None:
    from socialjax.evaluation import intervals, tables

    name = f"{args.model}, step {args.step}" if args.step else args.model
    tables.print_scores(args.data, {name: summary}, tables.RATES if args.mode == "generate" else ["accuracy"])
    if len(summary["by_category"]) > 1:
        rows = [[name, str(one["count"]), intervals.percent(one)] for name, one in summary["by_category"].items()]
        tables.print_table("By category", ["", "items", "accuracy"], rows)


def _resolve(args: argparse.Namespace) -> None:
    """Fills in what a run or an export knows, and pins `step`, so that a resume meets the same weights."""
    from socialjax.training.saved import checkpoint_name

    folder = Path(args.model).expanduser()
    saved: dict[str, Any] = {}
    if not args.url and is_run(folder):
        args.step = checkpoint_name(folder, args.step)
        saved = prompt_settings(read_config(folder))
    elif args.step:
        raise UserError(f"--step needs a run folder, and {args.model} is not one. Leave it out.")
    elif not args.url and (folder / PROMPT_FILE).is_file():
        saved = read_json(folder / PROMPT_FILE)
    if args.url and (args.mode, args.thinking, args.dtype, args.tp) != ("generate", None, "auto", 1):
        raise UserError("--mode, --thinking, --dtype and --tp are for a model run here. Leave them out with --url.")
    if args.max_calls is not None and not args.url:
        raise UserError("--max_calls is for a server. Add --url, or leave it out.")
    if args.mode == "likelihood":
        args.thinking = False  # the options stand where the reply begins
    if args.batch_size < 1:
        raise UserError(f"--batch_size is {args.batch_size}. It must be at least 1.")
    for name, default in _DEFAULTS.items():
        if getattr(args, name) is None:
            setattr(args, name, saved.get(name, default))


def _distractor_counts(text: str | None) -> list[int]:
    parts = [] if text is None else text.split(",")
    if not all(part.strip().isdecimal() and int(part) > 0 for part in parts):
        raise UserError(f"--distractors is {text!r}. Give numbers of sentences from 1 up, as in --distractors=4,8,16.")
    return sorted(set(map(int, parts)))


def _judge(args: argparse.Namespace) -> "JudgeSettings | None":
    from socialjax.judges.roles import JudgeSettings

    model, url, max_calls = (getattr(args, f"judge.{name}") for name in ("model", "url", "max_calls"))
    if (model, url, max_calls) == (None, None, None):
        return None
    if not model:
        raise UserError("A judge needs --judge.model: a hub name, a folder or, with --judge.url, a server's model.")
    if max_calls is not None and not url:
        raise UserError("--judge.max_calls is for a server. Add --judge.url, or leave it out.")
    if args.mode == "likelihood":
        raise UserError("--mode=likelihood writes no reasoning to judge. Leave out --judge.model, or the mode.")
    return JudgeSettings(model, url or "", max_calls, args.batch_size)


def _grade(
    judge: "JudgeSettings | None", questions: Sequence["Question"], records: Sequence["Record"], folder: Path, tp: int
) -> "Grades":
    from socialjax.evaluation import grading
    from socialjax.runtime.mesh import make_mesh
    from socialjax.runtime.seeds import key_data

    if judge is None:
        return grading.by_reference(questions, records)
    # A file per judge. As in the client's cache the URL is no part of it, since a server may come back on another port.
    weights = "served" if judge.url else str(_last_written(Path(judge.model).expanduser()))
    path = folder / "judged" / f"{key_data(judge.model, weights).tobytes().hex()}.jsonl"
    open_judge = functools.partial(judge.open, folder, None if judge.url else make_mesh(tp))
    return grading.by_judge(open_judge, judge.model, questions, records, judge.batch_size, path)


def _last_written(folder: Path) -> float | None:
    """Tells a folder's weights from those that it held before, whose answers must not be reused."""
    files = [*folder.glob("*.safetensors"), *folder.glob("checkpoints/*/*")]
    return max((file.stat().st_mtime for file in files), default=None)


def _responder(args: argparse.Namespace, prompting: "Prompting", workdir: Path) -> "Responder":
    from socialjax.evaluation import responders
    from socialjax.model.policy import PolicySettings, load_policy
    from socialjax.runtime.http import ChatClient
    from socialjax.runtime.mesh import announce_devices, make_mesh
    from socialjax.sampling.choice import SamplerSettings
    from socialjax.training.saved import load_trained

    sampler = SamplerSettings(args.max_new_tokens, args.temperature)
    if args.url:
        client = ChatClient(args.url, args.model, workdir / "cache", max_calls=args.max_calls)
        return responders.by_server(client, prompting, sampler)
    mesh = make_mesh(args.tp)
    announce_devices(mesh)
    if args.step:
        policy = load_trained(Path(args.model).expanduser(), args.step, mesh, dtype=args.dtype, thinking=args.thinking)
    else:
        policy = load_policy(args.model, PolicySettings(args.dtype, args.thinking), mesh)
    if args.mode == "likelihood":
        return responders.by_likelihood(policy, args.batch_size)
    return responders.by_generation(policy, prompting, sampler, args.batch_size, args.seed)
