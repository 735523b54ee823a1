"""How a turn's private plan is written: a thought and a strategy, and then the response that carries it out."""

import re
from typing import NamedTuple

INSTRUCTION = "Plan each turn in private with <think> and <strategy>. Carry out a given strategy in <response>."
TAGS = tuple(f"<{end}{name}>" for name in ("think", "strategy", "response") for end in ("", "/"))
PHRASES = (f"\n{INSTRUCTION}", *TAGS)

_TAG = re.compile(r"<\s*/?\s*(?:think|thinking|strategy|response)\s*>", re.I)
_PLAN = re.compile(r"<think>(.*?)</think>\s*<strategy>(.*)</strategy>", re.I | re.S)
_RESPONSE = re.compile(r"<response>(.*)</response>", re.I | re.S)


class Plan(NamedTuple):
    think: str
    strategy: str


def write_plan(plan: Plan) -> str:
    return f"<think>{plan.think}</think><strategy>{plan.strategy}</strategy>"


def write_stem(strategy: str) -> str:
    """What the execution level has after the context. The think text is withheld."""
    return f"<strategy>{strategy}</strategy>"


def write_response(text: str) -> str:
    return f"<response>{text}</response>"


def read_plan(text: str) -> Plan | None:
    """The `think` and the `strategy` in a turn's private text."""
    parts = _parts(_PLAN, text)
    return Plan(*parts) if parts else None


def read_response(text: str) -> str | None:
    parts = _parts(_RESPONSE, text)
    return parts[0] if parts else None


def without_tags(text: str) -> str:
    return " ".join(_TAG.sub(" ", text).replace("<", "(").replace(">", ")").split())


def _parts(form: re.Pattern[str], text: str) -> list[str] | None:
    """None unless the text is that form and nothing else, with words and no further tag in each part."""
    found = form.fullmatch(text.strip())
    parts = [part.strip() for part in found.groups()] if found else []
    return parts if parts and all(part and not _TAG.search(part) for part in parts) else None
