"""Dialogues with each utterance's value and credit."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from socialjax.data.actions import write_turn
from socialjax.envs.files.native import read_record
from socialjax.report.drawing import whiskers
from socialjax.report.examples import CREDITED_FILE
from socialjax.report.explorer import cards
from socialjax.report.explorer.cards import Card, View, given
from socialjax.report.measures import Line
from socialjax.report.runs import RunRecord
from socialjax.runtime.files import read_lines

_ABOUT = (
    "A value is in units of utility, with its 95% margin. "
    "The credit is that value rescaled to between 0 and 10, and its margin is rescaled with it."
)


def view(run: RunRecord, name: str, room: int) -> View:
    sides = read_lines(run.folder / "credits.jsonl")
    files = (CREDITED_FILE, "episodes.jsonl") if sides else ()
    episodes = {line["id"]: line for file in files for line in read_lines(run.folder / file)}
    shown = cards.fitting(sides, lambda side: _card(name, side, episodes), room)
    shown.sort(key=lambda card: sum("numbers" in turn for turn in card["entries"][0]["turns"]) < 2)  # nothing to divide
    note = cards.held(len(shown), len(sides), "credited sides", "evenly spaced", "credits.jsonl", name)
    return View("credit", "Credit", _ABOUT, shown, [note] if sides else [])


def _card(name: str, side: Line, episodes: Mapping[str, Line]) -> Card:
    seat, rows = side["seat"], _with_credit_errors(side["utterances"])
    episode = read_record(line, "") if (line := episodes.get(side["episode"])) else None
    if episode and [write_turn(turn) for turn in episode.turns if turn.seat == seat] != [row["text"] for row in rows]:
        episode = None
    marks = whiskers([_with_interval(row) for row in rows])
    figures = (_figures(row) | given(whisker=mark) for row, mark in zip(rows, marks, strict=True))
    if episode is None:
        turns = [{"speaker": f"turn {row['turn'] + 1}", "text": [("", row["text"])], "own": True} for row in rows]
    else:
        turns = [cards.turn(episode, turn, turn.seat == seat) for turn in episode.turns]
    return {
        "key": f"{name}/{side['episode']}/{seat}".removeprefix("/"),
        "title": f"{side['episode']}, seat {seat}",
        "entries": [{"turns": [turn | next(figures) if turn.get("own") else turn for turn in turns]}],
    } | given(run=name, context=episode and cards.setting(episode.scenario))


def _figures(row: Line) -> dict[str, Any]:
    errors = {"value": row["stderr"], "credit": row["credit_stderr"] or None}
    return {
        "numbers": cards.numbers({name: row[name] for name in errors}),
        "margins": cards.numbers({name: 1.96 * error for name, error in errors.items() if error is not None}),
    }


def _with_credit_errors(rows: Sequence[Line]) -> list[Line]:
    """Version 0.1.0 stored no errors of credits. They are the values' errors, stretched as the values were."""
    known = [row for row in rows if None not in (row["value"], row["credit"])]
    values, credits = (np.ptp([row[name] for row in known] or [0]) for name in ("value", "credit"))
    return [
        {"credit_stderr": row["stderr"] * credits / values if row["stderr"] and values else None, **row} for row in rows
    ]


def _with_interval(row: Line) -> tuple[float, float, float] | None:
    margin = math.nan if row["stderr"] is None else 1.96 * row["stderr"]
    return None if row["value"] is None else (row["value"], row["value"] - margin, row["value"] + margin)
