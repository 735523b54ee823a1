"""What `eval` and `attribute` store for the page alone."""

from collections.abc import Sequence

from socialjax.data.episodes import Episode, to_json
from socialjax.runtime.files import write_lines
from socialjax.runtime.paths import AnyPath

CREDITED_FILE = "credited.jsonl"  # of `attribute`: the episodes, as they were credited


def save_credited(episodes: Sequence[Episode], folder: AnyPath) -> None:
    """Credits hold only one side's turns."""
    write_lines(folder / CREDITED_FILE, map(to_json, {episode.id: episode for episode in episodes}.values()))
