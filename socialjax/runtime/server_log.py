"""What a run folder records of its servers: how many calls each role has made, with what settings, and what failed."""

import collections
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from socialjax.runtime import hosts
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json, write_json
from socialjax.runtime.paths import AnyPath, children, make_folder, writing
from socialjax.runtime.replies import Reply
from socialjax.runtime.server import Server, servers_in

FOLDER = "calls"


class ServerLog:
    """A call is an empty file, made before it is sent. So the count survives a kill, in a bucket too."""

    def __init__(self, run_folder: AnyPath, server: Server) -> None:
        self._calls, self._summary = run_folder / FOLDER / server.role, _summary(run_folder, server)
        self._server, self._models = server, _read(self._summary).get("answered_as", [])

    def check_model(self, name: str) -> None:
        """llama.cpp answers with what it has loaded, and an alias may move. A router shows several names at once."""
        if name and len(self._models) == 1 and name not in self._models:
            raise UserError(
                f"{self._server.address} answers as {name}, and the replies in this folder are from {self._models[0]}. "
                f"Serve that model again, or use another --workdir. If they are the same, add the name to answered_as "
                f"in {self._summary}."
            )

    def count_calls(self) -> int:
        """All hosts call it, so none sends before all have counted."""
        return max(hosts.gather(len(children(self._calls))))

    def add_call(self) -> AnyPath:
        with writing(path := self._calls / uuid.uuid4().hex):
            make_folder(self._calls)
            path.write_bytes(b"")
        return path

    def summarise(self, replies: Sequence[Reply], failures: Mapping[str, int]) -> None:
        """`replies` add to those of earlier starts. `failures` replace theirs, which this start asks for again."""
        before = _read(self._summary)
        used = list(before.get("settings", []))
        for settings in (reply.settings for reply in replies):
            used += [dict(settings)] if settings and settings not in used else []
        self._models = sorted({*self._models, *(reply.model for reply in replies if reply.model)})
        after = {"settings": used, "answered_as": self._models, "failures": dict(failures)}
        if hosts.anywhere(after != before):
            write_json(self._summary, after)


def servers_used(run_folder: AnyPath) -> dict[str, Any]:
    """For a result: each served role's model and address, the settings that its server accepted, and its failures."""
    return {
        server.role: {"model": server.model, "url": server.address, "extra": server.extra_fields, **summary}
        for server in servers_in(_read(run_folder / "config.json").get("config", {}))
        if (summary := _read(_summary(run_folder, server)))
    }


def require_scores(count: int, run_folder: AnyPath) -> None:
    """Ends a command that scored nothing, with what its servers' failures say about why."""
    if count:
        return
    roles = servers_used(run_folder).items()
    causes = [f" The {role} {describe(entry['failures'])}." for role, entry in roles if entry["failures"]]
    raise UserError(f"Nothing was scored.{''.join(causes)} Mend the cause, and run the command again.")


def describe(failures: Mapping[str, int]) -> str:
    commonest = collections.Counter(failures).most_common(3)
    return "failed on " + "; on ".join(f"{count} request{'s' * (count > 1)}: {reason}" for reason, count in commonest)


def _summary(run_folder: AnyPath, server: Server) -> AnyPath:
    return run_folder / FOLDER / f"{server.role}-{server.identity}.json"


def _read(path: AnyPath) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}
