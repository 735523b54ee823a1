"""Any reply is a turn, and what is written for the other seat reads back as that turn."""

from hypothesis import given, settings
from hypothesis import strategies as st

from socialjax.data.actions import read_turn, write_turn
from socialjax.data.episodes import KINDS, Turn

MARKS = ["[action]", "[Non-Verbal]", "[non-verbal communication]:", "[NONE]", "[leave]", "<think>", "</think>"]
NOISE = ["hi", " ", "\n", ".", "[", "]", "<", "İ", "小", "leave"]


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.lists(st.sampled_from(MARKS + NOISE), max_size=8).map("".join))
def test_any_reply_is_a_turn(reply):
    turn = read_turn(1, reply)
    assert turn.kind in KINDS and turn.text == turn.text.strip() and turn.text in reply and "think>" not in turn.text
    assert bool(turn.text) == (turn.kind != "none") or turn.kind == "leave"
    assert not turn.malformed or turn.kind == "none"


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.sampled_from(KINDS), st.lists(st.sampled_from(NOISE), max_size=6).map("".join))
def test_any_turn_reads_back(kind, words):
    turn = Turn(0, kind, "" if kind == "none" else f"so {words} long")
    assert read_turn(0, write_turn(turn)) == turn
