"""Scores and analyses in the terminal."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from socialjax.evaluation.intervals import Estimate, has_interval, percent
from socialjax.runtime.text import printable

RATES = ("accuracy", "format", "no_answer", "truncated")

_PROTOCOLS = {"default": "the default protocol", "authors": "the authors' protocol"}


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], notes: Iterable[str] = ()) -> None:
    table = Table(*map(printable, header), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(printable, row))
    console = _console()
    console.width = max(console.width, console.measure(table, options=console.options.update_width(200)).maximum)
    console.print(f"\n{printable(title)}", table, *(f"  {printable(note)}" for note in notes), sep="\n")


def print_scores(title: str, summaries: Mapping[str, Mapping[str, Any]], rates: Sequence[str] = RATES) -> None:
    protocol = _PROTOCOLS[next(iter(summaries.values()))["protocol"]]
    print_table(
        f"{title}, by {protocol}, in percent with 95% intervals",
        ["", "items", *(name.replace("_", " ") for name in rates), "chance"],
        (
            [name, _count(summary), *(percent(summary[rate]) for rate in rates), _share(summary["chance"])]
            for name, summary in summaries.items()
        ),
        [
            f"{name} is below chance: {_share(summary['accuracy']['mean'])}, "
            f"and a guess gets {_share(summary['chance'])}."
            for name, summary in summaries.items()
            if summary["below_chance"]
        ],
    )
    if shown := {name: summary["positions"] for name, summary in summaries.items() if summary["positions"]}:
        last = list(shown.values())[-1]
        rows = [
            [f"chosen by {name}", *(_share(position["chosen"]) for position in at.values())]
            for name, at in shown.items()
        ]
        right = ["right", *(_share(position["right"]) for position in last.values())]
        print_table("Positions of the options, in percent of the questions", ["", *last], [*rows, right])


def print_categories(by_category: Mapping[str, Estimate]) -> None:
    rows = [[name, str(estimate["count"]), percent(estimate)] for name, estimate in by_category.items()]
    mean = statistics.fmean(estimate["mean"] for estimate in by_category.values())
    print_table("By category", ["", "items", "accuracy"], rows, [f"The mean of the categories is {_share(mean)}."])


def _share(share: float) -> str:
    return "none" if math.isnan(share) else f"{100 * share:.1f}"


def print_dialogues(results: Mapping[str, Any]) -> None:
    scores = results["scores"]
    rows = [
        [
            name.replace("_", " "),
            str(found["both"]["count"]),
            *(number(estimate, digits=2) for estimate in found.values()),
        ]
        for name, found in scores["dimensions"].items()
    ]
    notes = [f"Endings: {_counts(scores['endings'])}.", f"Turns: {_counts(scores['turns'])}."]
    notes += [f"Failed episodes, not counted: {_counts(scores['failed'])}."] * bool(scores["failed"])
    notes += [f"Episodes that the judge failed on, not counted: {scores['judge_failed']}."] * bool(
        scores["judge_failed"]
    )
    notes += [f"Episodes without scores: {scores['unscored']}. Add --judge.model."] * bool(scores["unscored"])
    who = f"{results['model']} against {results['partner'] or 'itself'}" if results["model"] else "as saved"
    by = f", scored by {', '.join(results['judges'])}" * bool(results["judges"])
    protocol = _PROTOCOLS[results.get("protocol", "default")]
    title = f"{scores['episodes']} episodes of {results['data']} by {protocol}, {who}{by}, with 95% intervals"
    seats = [f"seat {seat}" for seat in range(max(map(len, rows), default=5) - 3)]
    print_table(title, ["", "scores", "both seats" if len(seats) == 2 else "all seats", *seats], rows, notes)
    if categories := scores.get("by_category"):
        rows = [[name, str(mean["count"]), number(mean, digits=2)] for name, mean in categories.items()]
        print_table("By category", ["", "scores", "mean"], rows)
    if "agreement" in results:
        rows = [
            [name.replace("_", " "), str(compared["difference"]["count"]), f"{compared['logged']:.2f}"]
            + [number(compared["difference"], "+", 2), f"{compared['distance']:.2f}", _figure(compared["correlation"])]
            for name, compared in results["agreement"].items()
        ]
        header = ["", "pairs", "logged", "new less logged", "mean distance", "correlation"]
        print_table("Agreement with the logged scores", header, rows)


def _figure(value: float) -> str:
    return "none" if math.isnan(value) else f"{value:.2f}"


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {count}" for name, count in counts.items()) or "none"


def print_analyses(analyses: Mapping[str, Any]) -> None:
    printers = {"mentions": _mentions, "stages": _stages, "distractors": _distractors, "twins": _twins}
    for name, show in printers.items():
        if name in analyses:
            show(analyses[name])
    _console().print("", *(f"Left out: {name}. {why}" for name, why in analyses["left_out"].items()), sep="\n")


def _mentions(analysis: Mapping[str, Any]) -> None:
    names = {"letter": "by letter", "text": "by text", "reference": "by text, in the reference"}
    rows = [
        [names[name], str(series["anywhere"]["count"])]
        + [percent(value) for value in (series["anywhere"], series["by_end_of_tenth"][4], series["first_position"])]
        for name, series in analysis["series"].items()
    ]
    header = ["", "replies", "anywhere", "in the first half", "position of the first"]
    print_table("Option mentions in the reasoning, in percent", header, rows, _not_counted(analysis))


def _stages(analysis: Mapping[str, Any]) -> None:
    columns = ("right", "answer_if_right", "answer_if_wrong")
    rows = [[stage, *(percent(rates[name]) for name in columns)] for stage, rates in analysis["by_stage"].items()]
    flawed = analysis["right_answers_with_wrong_reasoning"]
    notes = [f"Of {flawed['count']} right answers, those after a wrong stage: {percent(flawed)}"]
    if not analysis["judge"]:
        notes.append("Exact match fits only a model warm-started on this wording. For any other, add --judge.model.")
    grader = f"judged by {analysis['judge']}" if analysis["judge"] else "by exact match with the reference"
    print_table(
        f"SIP stages of {analysis['answer']['count']} replies, {grader}, in percent",
        ["", "stage right", "answer right if it is", "answer right if it is not"],
        rows,
        notes + _not_counted(analysis),
    )


def _distractors(analysis: Mapping[str, Any]) -> None:
    header = ["sentences", "items", "accuracy", "change", "words", "change", "truncated"]
    rows = [
        [
            str(level["distractors"]),
            _count(level),
            percent(level["accuracy"]),
            percent(level["accuracy_change"], "+") if level["distractors"] else "",
            number(level["words"]),
            number(level["words_change"], "+") if level["distractors"] else "",
            percent(level["truncated"]),
        ]
        for level in analysis["levels"]
    ]
    shown = len(header) if any(level["words"]["count"] for level in analysis["levels"]) else header.index("change") + 1
    print_table(
        "Under distractors: accuracy in percent and words of reasoning, with paired changes",
        header[:shown],
        [row[:shown] for row in rows],
    )


def _twins(analysis: Mapping[str, Any]) -> None:
    columns = ("both_right", "one_right", "neither_right", "same_answer")
    row = [str(analysis["both_right"]["count"]), *(percent(analysis[name]) for name in columns)]
    header = ["pairs", *(name.replace("_", " ") for name in columns)]
    print_table("Twins, in percent", header, [row], _not_counted(analysis))


def _not_counted(analysis: Mapping[str, Any]) -> list[str]:
    reasons = {
        "no_reasoning": "Replies without a reasoning",
        "no_reference": "Questions without a four-stage reference",
        "judge_failed": "Failed judge calls, which the same command tries again",
        "incomplete": "Pairs with a twin that is absent or failed",
    }
    return [f"{reason}: {analysis[name]}, not counted." for name, reason in reasons.items() if analysis.get(name)]


def number(estimate: Estimate, sign: str = "", digits: int = 1) -> str:
    if not estimate["count"]:
        return "none"
    spec = f"{sign}.{digits}f"
    average = format(math.nan if estimate["mean"] is None else estimate["mean"], spec)  # None in a file
    return f"{average} [{estimate['low']:{spec}}, {estimate['high']:{spec}}]" if has_interval(estimate) else average


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)  # names from data stay text
    console.width = max(console.width, 120)
    return console


def _count(summary: Mapping[str, Any]) -> str:
    return str(summary["accuracy"]["count"]) + (f" (+{summary['failed']} failed)" if summary.get("failed") else "")
