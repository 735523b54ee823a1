"""The models that flags name: judges, and the players of a dialogue."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from socialjax.runtime.errors import UserError
from socialjax.runtime.server import FIELDS, Server

if TYPE_CHECKING:  # they bring in the model, which --help has no need of
    from socialjax.judges.roles import JudgeSettings
    from socialjax.training.roles import PlayerSettings


def add_server_flags(add: Callable[..., object], role: str = "model") -> None:
    flag = f"--{_prefix(role)}"
    add(f"{flag}url", metavar="URL", help="an OpenAI-compatible server, such as http://localhost:8000/v1")
    add(f"{flag}key_env", metavar="VARIABLE", help="the environment variable that holds this server's key")
    add(f"{flag}extra", metavar="JSON", help="""further request fields, such as '{"reasoning_effort": "low"}'""")
    add(f"{flag}max_calls", metavar="N", type=int, help="stop after this many requests, over all starts")
    add(f"{flag}concurrency", metavar="N", type=int, help="requests in flight (default: 8)")
    add(f"{flag}timeout", metavar="SECONDS", type=float, help="for one request (default: 600)")


def server(args: argparse.Namespace, role: str = "model") -> Server | None:
    """None where the role has no URL."""
    return Server.read(_flags(args, role), role)


def seat(args: argparse.Namespace, role: str = "model", **local: Any) -> "PlayerSettings | None":
    """None where the role is not filled. `local` is for a model run here: step, dtype, thinking, plan_tokens."""
    from socialjax.training.roles import PlayerSettings

    return PlayerSettings.read(_flags(args, role), role, **local)


def judge_settings(args: argparse.Namespace, reasons: bool = False) -> "JudgeSettings | None":
    """With `reasons` a served judge reasons before each score."""
    from socialjax.judges.roles import JudgeSettings

    flags = _flags(args, "judge", "batch_size", "max_tokens")
    given = {name: value for name, value in flags.items() if value is not None}
    return JudgeSettings(**given, reasons=reasons) if given else None


def turn_tokens(args: argparse.Namespace) -> int:
    from socialjax.training.saved import as_trained

    if args.max_new_tokens is not None:
        return args.max_new_tokens
    return ({} if args.url else as_trained(args.model)).get("max_turn_tokens", 128)


def _flags(args: argparse.Namespace, role: str, *others: str) -> dict[str, Any]:
    prefix = _prefix(role)
    flags = {name: getattr(args, prefix + name) for name in (*FIELDS, *others)}
    for name in (name for name, value in flags.items() if value is not None):
        if not flags["model"]:
            raise UserError(f"--{prefix}{name} needs --{prefix}model: a hub name, a folder or a server's model.")
        if not flags["url"] and name not in ("model", "url", "batch_size"):
            raise UserError(f"--{prefix}{name} is for a server. Add --{prefix}url, or leave it out.")
    return flags


def _prefix(role: str) -> str:
    return "" if role == "model" else f"{role}."
