"""How a question is put to a model, in training and in evaluation alike."""

import dataclasses
import re
from collections.abc import Sequence

from socialjax.data.questions import LETTERS, Question
from socialjax.model.chat import Chat, Messages
from socialjax.runtime.errors import UserError

INSTRUCTION = (
    "Reason inside <{tag}></{tag}> in four labelled steps, each on a new line. "
    "Cues: what happens in the story and who perceives it. "
    "Interpretation: what each person therefore believes, wants or feels. "
    "Goal: what the people are trying to achieve. "
    "Response: what follows for the question. "
    "Leave the options aside until the last step. Then give the letter of your choice inside <answer></answer>."
)


@dataclasses.dataclass(frozen=True)
class Prompting:
    tag: str = "thinking"  # around the reasoning
    instruction: str = INSTRUCTION  # the system message; {tag} stands for the tag

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w+", self.tag) or self.tag.lower() == "answer":
            raise UserError(f"The reasoning tag {self.tag!r} must be one word without brackets, other than 'answer'.")

    @property
    def system(self) -> str:
        return self.instruction.replace("{tag}", self.tag)

    def messages(self, question: Question) -> Messages:
        return [{"role": "system", "content": self.system}, {"role": "user", "content": describe(question)}]

    def sound_reply(self, question: Question) -> str:
        letters = ", ".join(sorted(question.gold))
        return f"<{self.tag}>\n{question.reasoning}\n</{self.tag}>\n<answer>{letters}</answer>"

    def opening(self, chat: Chat) -> str:
        """The reasoning tag if the chat template writes it for the model, so that a reply only closes it."""
        ending = chat.decode(chat.prompt([{"role": "user", "content": "?"}])).rstrip()
        if ending.endswith(f"</{self.tag}>"):
            raise UserError(
                f"With thinking off, this chat template closes <{self.tag}> before the model writes. "
                "Turn thinking on, or use another reasoning tag."
            )
        return f"<{self.tag}>" if ending.endswith(f"<{self.tag}>") else ""


def describe(question: Question) -> str:
    several = [] if isinstance(question.answer, str) else ["Choose every option that applies, separated by commas."]
    parts = [question.story, question.question, *_lettered(question.options), *several]
    return "\n".join(part for part in parts if part)


def _lettered(options: Sequence[str]) -> list[str]:
    return [f"{letter}. {option}" for letter, option in zip(LETTERS, options, strict=False)]
