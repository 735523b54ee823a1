"""SOTOPIA's tags in scenarios and goals. They are not always closed, and a bare `&` keeps them from being XML."""

import re

from socialjax.runtime.errors import UserError

_FOR_THE_JUDGE = re.compile(r"<p\s+viewer\s*=\s*[\"']?environment[\"']?\s*>(.*?)(?:</p\s*>|\Z)", re.S | re.I)
_HINT_TAG = re.compile(r"</?(?:extra_info|strategy_hint|clarification_hint)>")


def split_hidden(*texts: str) -> tuple[list[str], str]:
    """Each text as its owner may read it, and what only the judge may read in all of them."""
    hidden = [part.strip() for text in texts for part in _FOR_THE_JUDGE.findall(text)]
    return [_without_tags(_FOR_THE_JUDGE.sub("", text)) for text in texts], " ".join(hidden)


def _without_tags(text: str) -> str:
    if other := re.search(r"<[^<>]*\bviewer\s*=[^<>]*>", text):
        raise UserError(f"{other[0]} would be shown to a seat. Move its text to a goal, a secret or judge_only.")
    if not _HINT_TAG.search(text):
        return text.strip()
    return re.sub(r" +", " ", _HINT_TAG.sub(" ", text)).replace("( ", "(").replace(" )", ")").strip()
