"""The one way in: from the name of a source to its questions.

A source is a benchmark (`tombench:zh`), generated stories (`stories:train`), a file or folder, or
`hf:NAME[:config][:split]`. The last two take hints after `::`, as in `mine.csv::story=text,answer_as=1-based`.
"""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from socialjax.data import benchmarks, dialogues, records, stories, subsets, tables
from socialjax.data.hub import read_hub_rows
from socialjax.data.questions import Question
from socialjax.runtime.errors import UserError, suggest


@dataclasses.dataclass(frozen=True)
class _Source:
    kind: Literal["benchmark", "stories", "hub", "path"]
    name: str
    parts: tuple[str, ...] = ()  # what follows the name: a variant, or a config and a split
    hints: records.Hints = dataclasses.field(default_factory=dict)


def load_questions(source: str, *, limit: int | None = None) -> Sequence[Question]:
    """The questions of a source, or a fixed, representative sample of `limit` of them.

    Generated stories are made on demand and may be very many: index them, do not copy them.
    """
    if limit is not None and limit < 1:
        raise UserError(f"The limit must be at least 1, not {limit}. Leave it out to read everything.")
    parsed = _parse(source)
    if parsed.kind == "stories":
        return stories.load(parsed.name, parsed.parts[0], limit)
    if parsed.kind == "benchmark":
        questions = benchmarks.BENCHMARKS[parsed.name].load(parsed.parts[0])
    elif parsed.kind == "hub":
        questions = records.to_questions(read_hub_rows(parsed.name, parsed.parts), parsed.hints)
    else:
        rows = tables.read_rows(Path(parsed.name), functools.partial(records.is_header, hints=parsed.hints))
        questions = records.to_questions(rows, parsed.hints)
    if not questions:
        raise UserError(f"{source} holds no questions. Add some, or name another source.")
    return questions if limit is None else subsets.subsample(questions, limit)


def fingerprint(source: str) -> str | None:
    """A digest of what a local file or folder holds, wherever it lies. None for every other source."""
    if source.partition(":")[0] in {name.partition(":")[0] for name in dialogues.NAMES}:
        return None
    parsed = _parse(source)
    if parsed.kind != "path":
        return None
    digest = hashlib.sha256()
    for file in tables.data_files(Path(parsed.name)):
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()


def overlap(trained_on: str, other: str) -> bool:
    """Whether `other` names questions that a run on `trained_on` trains or validates on, however it is spelled."""
    first, second = _parse(trained_on), _parse(other)
    if first.kind == second.kind == "path":
        one, two = Path(first.name).resolve(), Path(second.name).resolve()
        return one.is_relative_to(two) or two.is_relative_to(one)
    if first.kind == second.kind == "stories":
        return first.name == second.name and second.parts != ("test",)
    return (first.kind, first.name, first.parts) == (second.kind, second.name, second.parts)


def check_trainable(source: str) -> None:
    """Refuses a set that is only for evaluation, by whichever name, path or hub name it is asked for."""
    parsed = _parse(source)
    if parsed.kind == "stories":
        held_out = parsed.name if parsed.parts == ("test",) else None
    else:
        held_out = benchmarks.by_name(parsed.name)
        if held_out == "socialiqa" and parsed.parts[-1:] == ("train",):
            held_out = None
        if not held_out and parsed.kind != "benchmark":
            held_out = benchmarks.by_path(Path(parsed.name))
    if held_out:
        has_train = held_out == "socialiqa" or held_out in stories.NAMES
        instead = f"{held_out}:train" if has_train else "stories:train, socialiqa:train or questions of your own"
        raise UserError(
            f"{source} is for evaluation only: training on it would spoil {held_out}'s scores. Use {instead}."
        )


def split_validation(source: str, size: int) -> tuple[Sequence[Question], Sequence[Question]]:
    """(train, validation), with about `size` validation questions whose stories are not trained on."""
    parsed = _parse(source)
    if parsed.kind == "stories":
        if parsed.parts != ("train",):
            raise UserError(f"{source} is held out from training. Use {parsed.name}:train.")
        return load_questions(source), stories.load(parsed.name, "validation", size) if size > 0 else []
    train, validation = subsets.hold_out(load_questions(source), size)
    if size > 0 and not validation:
        raise UserError(
            f"{source} is too small to hold out a story for validation: at most a fifth of its {len(train)} "
            "questions may go, with whole stories and clusters. Add questions on other stories."
        )
    return train, validation


def _parse(source: str) -> _Source:
    location, _, hint_text = source.partition("::")
    hints = records.parse_hints(hint_text)
    name, *parts = location.split(":")
    if name == "hf" and parts:
        if len(parts) > 3 or not all(parts):
            raise UserError(f"{location!r} is not a data set's name. Write hf:NAME[:config][:split].")
        return _Source("hub", os.path.expanduser(parts[0]), tuple(parts[1:]), hints)

    # Built-in names come first, so that a stray folder cannot stand in for a benchmark; ./tombench names the folder.
    known: dict[str, _Source] = {}
    for key, benchmark in benchmarks.BENCHMARKS.items():
        known[key] = _Source("benchmark", key, benchmark.variants[:1])
        known |= {f"{key}:{part}": _Source("benchmark", key, (part,)) for part in benchmark.variants}
    for key in stories.NAMES:
        known |= {f"{key}:{split}": _Source("stories", key, (split,)) for split in stories.SPLITS}
    if location in known:
        if hints:
            raise UserError(f"{location} has fixed columns. Remove '::{hint_text}'.")
        return known[location]

    if location in dialogues.NAMES:
        raise UserError(f"{location} holds dialogues, and questions are needed here. Try stories:train or tombench.")

    path = os.path.expanduser(location)
    if os.path.exists(path):
        return _Source("path", path, hints=hints)
    if variants := [key for key in known if key.startswith(f"{name}:")]:
        raise UserError(f"There is no source {location!r}. Choose from: {', '.join(variants)}.")
    if os.sep in path or Path(path).suffix:
        folder = Path(path).parent
        nearby = [str(file) for file in folder.glob("*") if file.suffix.lower() in tables.SUFFIXES][:20]
        remedy = suggest(path, nearby) if nearby else "Check the path; a Hugging Face data set is written hf:NAME."
        raise UserError(f"There is no file or folder {location!r}. {remedy}")
    raise UserError(
        f"{location!r} is neither a known source nor a file. {suggest(location.lower(), [*known, *dialogues.NAMES])}"
    )
