"""A turn as a player writes it: plain words speak, and a word in brackets marks the other four kinds."""

import re

from socialjax.data.episodes import Kind, Turn
from socialjax.runtime import thinking
from socialjax.runtime.text import encodable

INSTRUCTION = (
    "Write only your own next turn, briefly: the words you say, or [action] and what you do, or [non-verbal] and "
    "your gesture, or [none] to do nothing, or [leave] to end the conversation."
)

_MARKERS: dict[Kind, str] = {
    "non-verbal communication": "[non-verbal]",
    "action": "[action]",
    "none": "[none]",
    "leave": "[leave]",
}
_MARKED = re.compile(r"\[(non-?verbal(?: communication)?|action|none|leave)\]:?\s*(.*)", re.I | re.S)
_PARTING = re.compile(r"(.*)\[leave\]\.?", re.I | re.S)
_WRAPPED = re.compile(r"<(answer|response|output)>(.*)</\1>", re.I | re.S)  # as Hunyuan and ERNIE end their replies
PRIVATE_TAGS = ("strategy", "plan")  # beside those in which models think


def write_turn(turn: Turn) -> str:
    return f"{_MARKERS.get(turn.kind, '')} {turn.text}".strip()


def read_turn(seat: int, reply: str, truncated: bool = False) -> Turn:
    public, private = split_private(encodable(reply))
    if wrapped := _WRAPPED.fullmatch(public):
        public = wrapped[2].strip()
    kind: Kind = "speak"
    if marked := _MARKED.fullmatch(public):
        kind = next((kind for kind in _MARKERS if kind == marked[1].lower()), "non-verbal communication")
        public = "" if kind == "none" else marked[2]
    if parting := _PARTING.fullmatch(public):
        kind, public = "leave", parting[1].rstrip()
    malformed = not public and kind not in ("none", "leave")
    return Turn(seat, "none" if malformed else kind, public, private, malformed, truncated)


def joined(*parts: str) -> str:
    return " ".join(filter(None, parts))


def split_private(reply: str) -> tuple[str, str]:
    """(public, private). The private part keeps its markers. Where a block is left open, nothing is public."""
    blocks = thinking.blocks(reply, PRIVATE_TAGS)
    if any(thinking.split(block.content, tags=PRIVATE_TAGS).cut_off or not block.closed for block in blocks):
        return "", reply.strip()
    # All up to the end of the last block, since what stands between two blocks may be more of the same.
    end = blocks[-1].end if blocks else 0
    return thinking.unframed(reply[end:]), reply[:end].strip()
