"""From the name of a source to its questions: a benchmark, generated stories or a `Location`."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from socialjax.data import benchmarks, dialogues, records, stories, subsets
from socialjax.data.locations import Location, locate, not_found
from socialjax.data.questions import Question
from socialjax.runtime.errors import UserError


class _BuiltIn(NamedTuple):
    kind: Literal["benchmark", "stories"]
    name: str
    parts: tuple[str, ...]  # the variant or the split


_BUILT_IN = {
    **{name: _BuiltIn("benchmark", name, one.variants[:1]) for name, one in benchmarks.BENCHMARKS.items()},
    **{
        f"{name}:{variant}": _BuiltIn("benchmark", name, (variant,))
        for name, one in benchmarks.BENCHMARKS.items()
        for variant in one.variants
    },
    **{f"{name}:{split}": _BuiltIn("stories", name, (split,)) for name in stories.NAMES for split in stories.SPLITS},
}


def load_questions(source: str, *, limit: int | None = None) -> Sequence[Question]:
    """The questions of a source, or a fixed, representative sample of `limit` of them.

    Generated stories are made on demand and may be very many: index them, do not copy them.
    """
    subsets.check_limit(limit)
    parsed = _parse(source)
    if isinstance(parsed, Location):
        parsed.check_hints(records.HINTS)
        rows = parsed.rows(functools.partial(records.is_header, hints=parsed.hints))
        questions = records.to_questions(rows, parsed.hints)
    elif parsed.kind == "stories":
        return stories.load(parsed.name, parsed.parts[0], limit)
    else:
        questions = benchmarks.BENCHMARKS[parsed.name].load(parsed.parts[0])
    if not questions:
        raise UserError(f"{source} holds no questions. Add some, or name another source.")
    return questions if limit is None else subsets.subsample(questions, limit)


def fingerprint(source: str) -> str | None:
    """A digest of what a local file or folder holds, wherever it lies. None for every other source."""
    location = None if source in _BUILT_IN or source in dialogues.NAMES else locate(source)
    return location.fingerprint() if location else None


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


def _parse(source: str) -> _BuiltIn | Location:
    # Built-in names come first, so that a stray folder cannot stand in for a benchmark; ./tombench names the folder.
    if source in _BUILT_IN:
        return _BUILT_IN[source]
    if source in dialogues.NAMES:
        raise UserError(f"{source} holds dialogues, and questions are needed here. Try stories:train or tombench.")
    if source.partition("::")[0] not in _BUILT_IN and (location := locate(source)):
        return location
    raise not_found(source, [*_BUILT_IN, *dialogues.NAMES])
