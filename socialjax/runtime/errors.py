"""Errors that the command line shows as one message, without a traceback."""

import difflib
from collections.abc import Collection, Iterable


class UserError(ValueError):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class Unreachable(UserError):
    """A server does not answer. That may pass, so the exit status tells a launcher to try again."""


class Stopped(BaseException):
    """The process was asked to end, and has saved its work."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known word, or lists them all."""
    known = sorted(known)
    close = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."


def require_at_least(minimum: float, prefix: str, **fields: float) -> None:
    for name, value in fields.items():
        if not value >= minimum:
            raise UserError(f"{prefix}{name} is {value}. It must be at least {minimum}.")


def require_one_of(known: Collection[str], field: str, value: str) -> None:
    if value not in known:
        raise UserError(f"{field} is {value!r}. {suggest(value, known)}")
