"""Text to token ids and back, through a model's own chat template."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from socialjax.model.huggingface import locate
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json
from socialjax.runtime.paths import AnyPath

Messages = Sequence[Mapping[str, str]]

_BREAK = "\ufdd0"  # a Unicode noncharacter: marks where text is tokenised in separate pieces


class Chat:
    """A tokenizer for which the text of messages stays text, even where it spells a control token."""

    def __init__(self, tokenizer: Any, end_ids: Sequence[int], thinking: bool = False) -> None:
        self.tokenizer = tokenizer
        self.end_ids = tuple(end_ids)  # the first ends a turn
        self.thinking = thinking  # for templates with a thinking mode of their own, such as Qwen3's
        self.vocab: int = max(tokenizer.get_vocab().values()) + 1
        controls = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._control = re.compile("|".join(map(re.escape, controls)))

    @classmethod
    def load(cls, name_or_dir: str | AnyPath, thinking: bool = False) -> "Chat":
        from transformers import AutoTokenizer  # takes seconds to import

        folder = locate(name_or_dir, weights=False)
        try:
            tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:  # `tokenizers` raises plain Exception
            raise UserError(
                f"{folder} has no usable tokenizer ({error}). Download it again, or save one beside the weights."
            ) from None
        if not tokenizer.chat_template:
            raise UserError(f"{name_or_dir} has no chat template. Use its instruction-tuned version.")
        end_ids = [tokenizer.eos_token_id]
        for file in (folder / "generation_config.json", folder / "config.json"):
            listed = read_json(file).get("eos_token_id") if file.is_file() else None
            end_ids += listed if isinstance(listed, list) else [listed]
        return cls(tokenizer, [token for token in dict.fromkeys(end_ids) if token is not None], thinking)

    def prompt(self, messages: Messages) -> list[int]:
        """The ids of a conversation, up to where the assistant starts to write."""
        quoted = [{**message, "content": self._quote(message["content"])} for message in messages]
        try:
            text = self.tokenizer.apply_chat_template(
                quoted, tokenize=False, add_generation_prompt=True, enable_thinking=self.thinking
            )
        except Exception as error:  # it runs in Jinja's sandbox, and its expressions can raise anything
            raise UserError(f"The model's chat template refuses our messages ({error}). Use another model.") from None
        return self._tokenize(text)

    def encode(self, text: str) -> list[int]:
        return self._tokenize(self._quote(text))

    def reply(self, text: str) -> list[int]:
        """The ids of an assistant's turn, with its end token."""
        return [*self.encode(text), self.end_ids[0]]

    def decode(self, ids: Sequence[int]) -> str:
        """The text of `ids`, without a final end token."""
        ids = ids[:-1] if ids and ids[-1] in self.end_ids else ids
        return self.tokenizer.decode(ids, clean_up_tokenization_spaces=False)

    def _quote(self, text: str) -> str:
        return self._control.sub(lambda control: control[0][:1] + _BREAK + control[0][1:], text)

    def _tokenize(self, text: str) -> list[int]:
        encode = self.tokenizer.encode
        return [token for piece in text.split(_BREAK) for token in encode(piece, add_special_tokens=False)]
