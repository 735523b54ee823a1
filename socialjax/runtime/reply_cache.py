"""A server's replies, kept in the run folder so that none is paid for twice."""

import dataclasses
import json

from socialjax.runtime.paths import AnyPath, as_path, make_folder, writing

VERSION = 1  # of the entries and of their keys


@dataclasses.dataclass(frozen=True)
class Reply:
    text: str
    truncated: bool  # cut off by the limit on tokens


class ReplyCache:
    """One file per reply: a bucket cannot append, and threads and hosts then need no lock."""

    def __init__(self, folder: str | AnyPath) -> None:
        self._folder = as_path(folder) / f"v{VERSION}"
        make_folder(self._folder)

    def get(self, key: str) -> Reply | None:
        """The saved reply. A half-written entry is a miss, and the next `put` replaces it."""
        try:
            return Reply(**json.loads((self._folder / f"{key}.json").read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def put(self, key: str, reply: Reply) -> None:
        with writing(path := self._folder / f"{key}.json"):
            path.write_text(json.dumps(dataclasses.asdict(reply)))
