"""Each test item with what every evaluation made of it: before and after training, or row by row."""

import collections
import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from socialjax.envs.files.native import read_record
from socialjax.envs.rules import ending
from socialjax.evaluation.dialogues import dimensions_of
from socialjax.report.explorer import cards
from socialjax.report.explorer.cards import Card, Entry, View, given
from socialjax.report.measures import Line
from socialjax.report.runs import Evaluation, RunRecord, latest
from socialjax.report.spans import spans
from socialjax.runtime.files import read_lines
from socialjax.training.examples import read_questions

_ABOUT = (
    "Each task stands with what every model made of it, and a change is the last one's score less the reference's. "
    "In a dialogue, blue names are under evaluation, and a dashed box holds a plan that the other side never sees."
)


class Column(NamedTuple):
    name: str
    run: RunRecord
    evaluation: Evaluation


class _Met(NamedTuple):
    column: Column
    line: Line
    question: str


def view(columns: Sequence[Column], room: int) -> View:
    tasks: dict[tuple[str, str], list[_Met]] = collections.defaultdict(list)
    for column in columns:
        questions = read_questions(column.run.folder)
        for line in latest([line for line in read_lines(column.evaluation.path) if "id" in line]):
            tasks[line["id"], _wording(line)].append(_Met(column, line, questions.get(line["id"], "")))
    ordered = [tasks[key] for key in sorted(tasks)]
    worded = ordered
    if any(met.question for task in ordered for met in task):  # an episode holds its own wording
        worded = [task for task in ordered if any(met.question or "scenario" in met.line for met in task)]
    shown = cards.fitting(worded, _card, room)
    for place, card in enumerate(shown):  # one id may stand for two tasks
        card["key"] += f"#{place}" if place and shown[place - 1]["title"] == card["title"] else ""
    files = ", ".join(dict.fromkeys(column.evaluation.path.name for column in columns))
    rule = "evenly spaced by their ids" + " among those whose wording is stored" * (len(worded) < len(ordered))
    note = cards.held(len(shown), len(tasks), "test items", rule, files)
    return View("tests", "Test items", _ABOUT, shown, [note])


def _wording(line: Line) -> str:
    if "scenario" not in line:
        return line["digest"]
    return json.dumps([line["scenario"].get(name) for name in ("situation", "characters", "items", "env_task")])


def _card(task: Sequence[_Met]) -> Card:
    line = task[0].line
    entries: list[Entry] = [
        {"title": met.column.name} | (_dialogue if "scenario" in met.line else _reply)(met.line) for met in task
    ]
    if "scenario" in line:
        context = cards.setting(read_record(line, "").scenario)
    else:
        context = [("", met.question) for met in task if met.question][:1]
    # Within a run the reference is what GRPO started from, and among runs it is the first.
    start = entries[-2:][0] if task[0].column.run is task[-1].column.run else entries[0]
    changes = _changes(start.get("numbers", {}), entries[-1].get("numbers", {})) if len(entries) > 1 else {}
    title = line["id"] + (f", {line['category']}" if line.get("category") else "")
    return {"key": line["id"], "title": title, "entries": entries} | given(context=context, numbers=changes)


def _changes(before: Mapping[str, float | None], after: Mapping[str, float | None]) -> dict[str, float | None]:
    pairs = {name: (before.get(name), value) for name, value in after.items()}
    return cards.numbers(
        {f"change in {name}": new - old for name, (old, new) in pairs.items() if old is not None and new is not None}
    )


def _reply(record: Line) -> Entry:
    if record["failed"]:
        return {
            "text": spans(record.get("text", ""), staged=True),
            "notes": ["The call failed, so this is not counted."],
        }
    is_open = "answer" in record
    answer = record["answer"] if is_open else ", ".join(record["choice"])
    notes = ["A judge accepted it."] * bool(record.get("judged") and record["correct"])
    return {
        "text": spans(record["text"].strip(), staged=True),
        "numbers": cards.numbers({name: record[name] for name in ("correct", "format", "tokens")}),
        "verdict": cards.verdict(record["correct"], answer, record["gold"], is_open),
    } | given(notes=notes)


def _dialogue(line: Line) -> Entry:
    episode = read_record(line, "")
    names, own = episode.scenario.names, [dimensions_of(episode, seat) for seat in episode.seats]
    means = {
        name: sum(known) / len(known) if (known := [x for seat in own if (x := seat.get(name)) is not None]) else None
        for name in own[0]
    }
    notes = [f"Ending: {ending(episode) or 'unfinished'}" + f" ({episode.failure})" * bool(episode.failure)]
    for seat, scores in enumerate(episode.scores):
        if scores and episode.seats != (seat,):
            figures = (
                f"{name} {'n/a' if x is None else format(x, 'z.3g')}" for name, x in cards.numbers(scores).items()
            )
            notes.append(f"{names[seat]}: {', '.join(figures)}")
    turns = [cards.turn(episode, turn, turn.seat in episode.seats) for turn in episode.turns]
    return {"turns": turns, "numbers": cards.numbers(means), "notes": notes}
