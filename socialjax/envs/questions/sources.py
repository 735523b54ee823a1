"""From the name of a source to its questions: a benchmark, generated stories or a `Location`."""

import contextlib
import dataclasses
import functools
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from socialjax.data import benchmarks, copies, mixtures, records, stories, subsets
from socialjax.data.benchmarks import hitom
from socialjax.data.cells import listed, warn_once
from socialjax.data.locations import Location, locate, not_found
from socialjax.data.questions import Question
from socialjax.data.rows import brief_errors, digest_of
from socialjax.envs import outside
from socialjax.envs import sources as dialogues
from socialjax.runtime.errors import UserError

_GENERATED_IN_A_MIXTURE = 10_000


class _BuiltIn(NamedTuple):
    kind: Literal["benchmark", "stories"]
    name: str
    parts: tuple[str, ...]  # the variant or the split


_BUILT_IN = {
    **{name: _BuiltIn("benchmark", name, benchmark.variants[:1]) for name, benchmark in benchmarks.BENCHMARKS.items()},
    **{
        f"{name}:{variant}": _BuiltIn("benchmark", name, (variant,))
        for name, benchmark in benchmarks.BENCHMARKS.items()
        for variant in benchmark.variants
    },
    **{f"{name}:{split}": _BuiltIn("stories", name, (split,)) for name in stories.NAMES for split in stories.SPLITS},
}


@brief_errors()
def load_questions(source: str, *, limit: int | None = None) -> Sequence[Question]:
    """The questions of a source, or a fixed, representative sample of `limit` of them.

    Generated stories are made on demand and may be very many: index them, do not copy them.
    """
    subsets.check_limit(limit)
    parsed = _parse(source)
    if isinstance(parsed, Location):
        parsed.check_hints(records.HINTS)
        rows = parsed.rows(functools.partial(records.is_header, hints=parsed.hints))
        questions = list(map(hitom.as_asked, records.to_questions(rows, parsed.hints)))
    elif parsed.kind == "stories":
        return stories.load(parsed.name, parsed.parts[0], limit)
    else:
        questions = benchmarks.BENCHMARKS[parsed.name].load(parsed.parts[0])
    if not questions:
        raise UserError(f"{source} holds no questions. Add some, or name another source.")
    return questions if limit is None else subsets.subsample(questions, limit)


def fingerprint(source: str) -> str | None:
    """A digest of what a source holds, wherever it lies. None if it cannot change, or cannot be read just now."""
    location = None if source in _BUILT_IN or source in dialogues.NAMES else locate(source)
    with contextlib.suppress(UserError):  # whoever needs the data will say what is wrong
        if location:
            return location.fingerprint()
        if source in _BUILT_IN and _BUILT_IN[source].name in copies.UNPINNED:
            return digest_of(
                (question.story, question.question, question.options, question.answer)
                for question in load_questions(source)
            )
    return None


def overlap(trained_on: str, other: str) -> bool:
    """Whether `other` names questions that a run on `trained_on` trains or validates on, however it is spelled."""
    first, second = _parse(trained_on), _parse(other)
    if first.kind == second.kind == "path":
        trained, tested = Path(first.name).resolve(), Path(second.name).resolve()
        return trained.is_relative_to(tested) or tested.is_relative_to(trained)
    if first.kind == second.kind == "stories":
        return first.name == second.name and second.parts != ("test",)
    return (first.kind, first.name, first.parts) == (second.kind, second.name, second.parts)


def check_trainable(source: str) -> None:
    """Refuses a set that is only for evaluation, by whichever name it is asked for, and a copy of it on disk."""
    _refuse_by_name(source)
    if isinstance(parsed := _parse(source), Location) and Path(parsed.name).exists():
        _refuse_copies(source, load_questions(source))


def training_split(source: str, size: int, evaluated_on: str) -> tuple[Sequence[Question], Sequence[Question]]:
    """(train, validation) as `split_validation` gives them, with no question of a test set or of `evaluated_on`."""
    if source.startswith(mixtures.PREFIX):
        return _mixed_split(mixtures.parts(source), size, evaluated_on)
    _refuse_by_name(source)
    questions, parsed = load_questions(source), _parse(source)
    if isinstance(parsed, Location):
        _refuse_copies(source, questions)
    if overlap(source, evaluated_on) or (parsed.kind == "stories" and _shares_stories(parsed.name, evaluated_on)):
        raise UserError(f"The run trains or validates on {evaluated_on}. Give data.eval questions held out of that.")
    if parsed.kind == "stories":
        return split_validation(source, size)
    if (parsed.kind, _parse(evaluated_on).kind) == ("benchmark", "stories"):  # nothing in common, and slow to generate
        return _hold_out(source, questions, size)
    shared = copies.also_in(questions, load_questions(evaluated_on))
    if len(shared) == len(questions):
        raise UserError(f"Every question of {source} is also in {evaluated_on}. Give data.eval other questions.")
    if shared:
        warn_once(
            f"{len(shared):,} of the {len(questions):,} questions of {source} are also in {evaluated_on}, and are left "
            f"out of training and validation: {listed([questions[index].id for index in sorted(shared)])}."
        )
    return _hold_out(source, [question for index, question in enumerate(questions) if index not in shared], size)


def _mixed_split(parts: Sequence[mixtures.Part], size: int, evaluated_on: str) -> tuple[list[Question], list[Question]]:
    """Each source is checked and split by itself, and its ids get its number."""

    def numbered(questions: Sequence[Question], number: int) -> list[Question]:
        listed = questions if isinstance(questions, list) else questions[:_GENERATED_IN_A_MIXTURE]
        return [dataclasses.replace(q, id=f"{number}/{q.id}", group=q.group and f"{number}/{q.group}") for q in listed]

    splits = [training_split(part.source, round(size * part.share), evaluated_on) for part in parts]
    validation = [question for number, (_, held) in enumerate(splits) for question in numbered(held, number)]
    sources = []
    for number, (train, _) in enumerate(splits):
        shared = copies.also_in(questions := numbered(train, number), validation)  # one source may hold another's
        sources.append([question for index, question in enumerate(questions) if index not in shared])
    blended, rng = mixtures.blend(sources, [part.share for part in parts]), random.Random(0)
    return sorted(blended, key=lambda _: rng.random()), validation


def split_validation(source: str, size: int) -> tuple[Sequence[Question], Sequence[Question]]:
    """(train, validation), with about `size` validation questions whose stories are not trained on."""
    parsed = _parse(source)
    if parsed.kind == "stories":
        if parsed.parts != ("train",):
            raise UserError(f"{source} is held out from training. Use {parsed.name}:train.")
        return load_questions(source), stories.load(parsed.name, "validation", size) if size > 0 else []
    return _hold_out(source, load_questions(source), size)


def _hold_out(source: str, questions: Sequence[Question], size: int) -> tuple[list[Question], list[Question]]:
    train, validation = subsets.hold_out(questions, size)
    if size > 0 and not validation:
        raise UserError(
            f"{source} is too small to hold out a story for validation: at most a fifth of its {len(train)} "
            "questions may go, with whole stories and clusters. Add questions on other stories."
        )
    return train, validation


def _shares_stories(generator: str, other: str) -> bool:
    """Whether `other` holds stories on which the generator trains or validates, without making all of those."""
    parsed = _parse(other)
    if parsed.kind == "benchmark":
        return False
    family = generator.removeprefix("easy-").removeprefix("open-")  # the same stories, with fewer options
    found = map(copies.generated_split, load_questions(other, limit=1 if parsed.kind == "stories" else None))
    return not {f"{family}:train", f"{family}:validation"}.isdisjoint(found)


def _refuse_by_name(source: str) -> None:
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
        raise UserError(f"{source} is for evaluation only: {_spoils(held_out)} Use {_instead_of(held_out)}.")


def _refuse_copies(source: str, questions: Sequence[Question]) -> None:
    if found := copies.of_test_sets(questions):
        name, ids = next(iter(found.items()))
        raise UserError(
            f"{source} holds {len(ids):,} questions of a set that is for evaluation only: {_spoils(name)} "
            f"Remove them ({listed(ids)}), or use {_instead_of(name)}."
        )


def _spoils(name: str) -> str:
    return f"training on it would spoil {name}'s scores."


def _instead_of(name: str) -> str:
    has_train = name == "socialiqa" or name in stories.NAMES
    return f"{name}:train" if has_train else "stories:train, socialiqa:train or questions of your own"


def _parse(source: str) -> _BuiltIn | Location:
    # Built-in names come first, so that a stray folder cannot stand in for a benchmark; ./tombench names the folder.
    if source in _BUILT_IN:
        return _BUILT_IN[source]
    mixtures.refuse(source)
    if source in dialogues.NAMES or source.startswith(outside.PREFIXES):
        raise UserError(f"{source} holds dialogues, and questions are needed here. Try stories:train or tombench.")
    if source.partition("::")[0] not in _BUILT_IN and (location := locate(source)):
        return location
    raise not_found(source, [*_BUILT_IN, *dialogues.NAMES])
