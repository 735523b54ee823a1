"""A prompt that was written for another trainer, as a story and a question."""

import re
from typing import Any

from socialjax.data.cells import as_text
from socialjax.runtime.errors import UserError

_RENDERED_TURN = re.compile(r"<\|im_start\|>(\w+)\n(.*?)(?:<\|im_end\|>|\Z)", re.S)
_STORY = re.compile(r"(?:^|(?<=\s))[#* ]*(?:Story|Context|Scenario|Passage|故事)\**[:：]\**")
_QUESTION = re.compile(r"(?<=[\s。])[#* ]*(?:Question|问题)\**[:：]\**")


def is_chat(value: Any) -> bool:
    return (
        bool(value)
        and isinstance(value, list)
        and all(isinstance(message, dict) and "role" in message for message in value)
    )


def as_one_text(prompt: Any) -> str:
    """The text of every message in order, without the start of a reply that the prompt may end in."""
    messages = prompt if is_chat(prompt) else [{"role": "user", "content": prompt}]
    turns: list[tuple[str, str]] = []
    for message in messages:
        text = _content(message.get("content"))
        # Some files have a chat template's output in place of the message. The policy's own template is applied later.
        turns += _RENDERED_TURN.findall(text) if text.startswith("<|im_start|>") else [(message["role"], text)]
    while turns and turns[-1][0] == "assistant":
        turns.pop()
    texts = [f"Assistant: {text}" if role == "assistant" else text.strip() for role, text in turns]
    return "\n\n".join(filter(None, texts))


def _content(content: Any) -> str:
    if not isinstance(content, list):
        return as_text(content)
    if not all(isinstance(part, dict) and part.get("type", "text") == "text" for part in content):
        raise UserError("a message of the prompt has a part that is not text. Remove the part, or the row.")
    return "\n".join(as_text(part.get("text")) for part in content)


def story_and_question(text: str) -> tuple[str, str]:
    """Divided at "Story:" and "Question:", with what stands before both kept in the story. Else all is the question."""
    story, questions = _STORY.search(text), list(_QUESTION.finditer(text))
    if not story or len(questions) != 1 or questions[0].start() < story.end():
        return "", text
    parts = text[: story.start()], text[story.end() : questions[0].start()]
    return "\n\n".join(filter(None, map(str.strip, parts))), text[questions[0].end() :].strip()
