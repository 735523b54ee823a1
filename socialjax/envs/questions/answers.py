"""Reading a reply to a question: its reasoning, its answer, and whether that is right."""

import dataclasses
import re
from collections.abc import Sequence

from socialjax.data.questions import LETTERS, Question
from socialjax.envs.questions import open_answers
from socialjax.envs.questions.choices import read_choice, same_text
from socialjax.runtime import thinking

NATIVE_TAG = "think"  # in which most models think of their own accord, and may try out answers

_ANSWER_TAG = re.compile(r"<(/?)answer>", re.I)


@dataclasses.dataclass(frozen=True)
class Reading:
    well_formed: bool  # the model's own thinking if it has any, one reasoning block, and then one answer block
    reasoning: str  # all that precedes the end of the last block, so that no verdict escapes a reward or an analysis
    choice: frozenset[str]  # empty for no answer, and for a question without options
    answer: str  # the text of the answer block or, if there is none, whatever follows the reasoning


def read_answer(question: Question, text: str, tag: str, thought: str = "") -> Reading:
    """`read_reply` with all that the question tells: several letters are a hedge unless it asks for several."""
    return read_reply(text, question.options, tag, thought, several=not isinstance(question.answer, str))


def read_reply(text: str, options: Sequence[str], tag: str, thought: str = "", several: bool | None = None) -> Reading:
    """`text` begins with the marker that the template opened, if any. `thought` is a server's reasoning field."""
    tag = tag.lower()
    blocks = _blocks(text, tag)
    end = blocks[-1].end if blocks else 0
    ends = [0, *(block.end for block in blocks)]
    between = [text[start : block.start] for start, block in zip(ends, blocks, strict=False)]
    parts = [part for before, block in zip(between, blocks, strict=True) for part in (before, block.content)]
    reasoning = "\n".join(filter(None, map(thinking.unframed, [thought, *parts])))

    said = thinking.unframed(text[end:])
    marks = [mark[1] for mark in _ANSWER_TAG.finditer(said)]
    answer = said
    if marks:
        paired = marks == ["", "/"] * (len(marks) // 2)
        given = {part.strip() for part in _ANSWER_TAG.split(said)[2::4]} - {""}
        answer = given.pop() if paired and len(given) == 1 else ""

    if thought.strip():
        blocks = [thinking.Block(NATIVE_TAG, thought, 0, 0, True, True), *blocks]
    well_formed = (
        marks == ["", "/"]
        and _reasons_as_asked(blocks, tag)
        and not any(map(_ANSWER_TAG.search, between))
        and not thinking.blocks(said, [tag])
    )
    return Reading(well_formed, reasoning, read_choice(answer, options, several) if options else frozenset(), answer)


def with_servers_opening(question: Question, text: str, tag: str, truncated: bool) -> str:
    """A server's template may have opened a block that the reply does not show. This puts its marker in front.

    It did if the reply closes such a block. It may have if the reply was cut off in unmarked prose, which is then
    unfinished reasoning either way.
    """
    if blocks := thinking.blocks(text, [tag]):
        opened = blocks[0].kind == NATIVE_TAG and not blocks[0].has_opening
    else:
        first_sentence = re.split(r"(?<=\w\w[.!?。])\s|\n", text.strip(), maxsplit=1)[0]
        answers_first = _ANSWER_TAG.match(first_sentence) or read_choice(first_sentence, question.options)
        opened = truncated and not answers_first and not open_answers.matches(first_sentence, question.gold)
    return f"<{NATIVE_TAG}>{text}" if opened else text


def is_right(question: Question, reading: Reading) -> bool:
    """Options with one text are one answer. An open answer must be an accepted one, after normalising."""
    if question.is_open:
        return open_answers.matches(reading.answer, question.gold, question.question)
    texts = dict(zip(LETTERS, map(same_text, question.options), strict=False))
    return {texts[letter] for letter in reading.choice} == {texts[letter] for letter in question.gold}


def _blocks(text: str, tag: str) -> list[thinking.Block]:
    blocks = thinking.blocks(text, [tag])
    if blocks and not blocks[-1].closed:
        # A block that names its own tag only looks unfinished, if the asked format follows its closing tag.
        flat = thinking.blocks(text, [tag], nest=False)
        goes_on = re.compile(rf"\s*<(?:answer|{re.escape(tag)})>", re.I)
        return flat if all(goes_on.match(text, block.end) for block in flat) else blocks
    # Reasons that are given after the answer, under another tag, leave it standing.
    if blocks and blocks[-1].kind != tag and blocks[-1].has_opening and not text[blocks[-1].end :].strip():
        return blocks[:-1] if text[: blocks[-1].start].rstrip().lower().endswith("</answer>") else blocks
    return blocks


def _reasons_as_asked(blocks: Sequence[thinking.Block], tag: str) -> bool:
    if len(blocks) == 2 and (blocks[0].kind != tag or (tag == NATIVE_TAG and blocks[0].has_opening)):
        blocks = blocks[1:]
    if len(blocks) != 1 or blocks[0].kind != tag or not blocks[0].has_opening:
        return False
    if tag == NATIVE_TAG:
        return not blocks[0].content.lstrip().lower().startswith(f"<{tag}>")  # opened twice
    return not re.search(rf"</?(?:answer|{re.escape(tag)})>", blocks[0].content, re.I)
