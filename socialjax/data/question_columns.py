"""Which column of a table holds which field of a question."""

import difflib
import re
from collections.abc import Sequence
from typing import NamedTuple

from socialjax.data.cells import Aliases, Hints, find_columns, listed, plain, warn_once
from socialjax.runtime.errors import UserError

MAIN = ("story", "question", "options", "answer")
ALIASES: Aliases = {
    "id": ("qid", "uid", "questionid", "itemid"),
    "story": ("context", "scenario", "passage", "narrative", "situation", "storytext"),
    "question": ("query", "questiontext", "prompt"),
    "options": ("choices", "answerchoices", "answeroptions", "candidates", "endings"),
    "answer": (
        *("label", "gold", "goldlabel", "goldanswer", "answerkey", "answerindex", "answeridx", "target"),
        *("correct", "correctanswer", "correctoption", "correctchoice"),
    ),
    "category": ("dimension", "ability"),
    "group": (),
    "cluster": ("storyid",),
    "language": ("lang",),
    "reasoning": ("rationale",),
    "meta": (),
}
TELLINGS = ("infilledstory", "storystructure")  # ExploreToM has each story in prose and as its bare events
# Names that count only where a field has no other column, the first of them before the later ones.
_LAST_RESORTS: Aliases = {
    "story": TELLINGS,
    "question": ("stem", "questionstem"),
    "options": ("questionchoices", "questionoptions", "cands"),
    "answer": (
        *("expectedanswer", "groundtruth", "rewardmodelgroundtruth", "rewardmodelgroundtruthtarget", "rewardmodel"),
        *("acceptedanswers", "goldenanswers", "goldanswers", "correctanswers", "referenceanswer", "answers"),
    ),
}
_OPTION_COLUMN = re.compile(r"(?:answer|option|choice|opt|ans|ending)(?:s(?=.))?([a-z]|\d+)|([a-z])")


class Columns(NamedTuple):
    fields: dict[str, str]  # the column of each field that has one
    options: list[str]  # the columns that hold an option each
    others: list[str]


def main_fields_among(names: Sequence[str], hints: Hints) -> int:
    given = {plain(name) for name in names} - {""}
    return sum(
        bool(given & {field, *ALIASES[field], *_LAST_RESORTS[field], plain(hints.get(field, ""))}) for field in MAIN
    )


def columns_for(field: str, names: Sequence[str], hints: Hints) -> list[str]:
    """The columns that could hold a main field."""
    if field in hints:
        return [name for name in names if hints[field] and plain(name) == plain(hints[field])]
    known = {field, *ALIASES[field], *_LAST_RESORTS[field]} - set(map(plain, hints.values()))
    return [name for name in names if plain(name) in known]


def find(names: Sequence[str], hints: Hints, origin: str) -> Columns:
    fields = find_columns(names, ALIASES, hints)
    others = [name for name in names if name not in fields.values()]
    option_columns = [] if "options" in fields else _option_columns(others)
    for field, known in _LAST_RESORTS.items():
        found = [name for wanted in known for name in others if plain(name) == wanted]
        if found and field not in (*fields, *hints) and not (field == "options" and option_columns):
            fields[field] = found[0]
    if "question" not in fields and columns_for("question", [fields.get("options", "")], {}):
        fields["question"] = fields["options"]  # ::options=question, for options that stand inside it
    others = [name for name in others if name not in (*option_columns, *fields.values())]
    if option_columns and (stray := _next_option(option_columns[-1], others)):
        warn_once(f"{origin}: column {stray!r} is not read as an option. If it is one, name it like the others.")

    required = ["question", "answer"]
    # Another column may be the story, under a name not known here. CommonsenseQA's topic is not.
    if set(map(plain, others)) - {"questionconcept"} and "story" not in hints:
        required.append("story")
    for field in required:
        if field not in fields:
            headless = " If these are not names, the file has no header row: add one." * (not fields)
            raise UserError(
                f"no column holds the {field}; there are {listed(names)}. Call it {field!r}, or append "
                f"::{field}=COLUMN to the source{' (::story= if there is none)' * (field == 'story')}.{headless}"
            )
    return Columns(fields, option_columns, others)


def _option_columns(names: Sequence[str]) -> list[str]:
    ranked = []
    for name in names:
        if name.lower() not in ("answers", "options", "choices") and (match := _OPTION_COLUMN.fullmatch(plain(name))):
            label = match[1] or match[2]
            ranked.append((int(label) if label.isdigit() else ord(label) - ord("a"), not match[1], name))
    # A bare letter is an option only where no column says so in words, and only as part of A, B, C, ...
    ranked = sorted([item for item in ranked if not item[1]] or [item for item in ranked if item[0] <= len(ranked)])
    ranks = [rank for rank, _, _ in ranked]
    if ranks and ranks not in (list(range(len(ranks))), list(range(1, len(ranks) + 1)) * ranked[0][2].endswith("1")):
        found = listed([name for _, _, name in ranked])
        raise UserError(f"the option columns {found} skip or repeat one. Call them option_a, option_b, ...")
    return [name for _, _, name in ranked]


def _next_option(last: str, others: Sequence[str]) -> str | None:
    """A column that may be meant to follow the `last` option: one that is misspelt, or that begins with its label."""
    label = chr(ord(plain(last)[-1]) + 1)
    for name in others:
        words = re.findall(r"[^\W_]+", name.lower())
        if words[:1] == [label] or (
            label in words and difflib.get_close_matches(plain(name), [plain(last)[:-1] + label], cutoff=0.5)
        ):
            return name
    return None
