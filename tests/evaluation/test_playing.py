"""Dialogues stream through a batch: one that ends gives its row to the next."""

import dataclasses
import signal

import pytest

from socialjax.agents.players import FunctionPlayer
from socialjax.agents.rollouts import play
from socialjax.evaluation.playing import play_all
from socialjax.runtime import stopping
from socialjax.runtime.errors import Stopped
from socialjax.runtime.files import read_lines
from tests.envs.test_rollouts import start

STARTS = [start(f"place {index}", max_turns=2 if index else 12) for index in range(7)]
ROLLING = FunctionPlayer("dice", lambda view: f"I roll {view.random().random()}.")


@dataclasses.dataclass
class Watched:
    """Notes how many turns it is asked for at a time, and fails at one of its calls."""

    fails_at: int = -1
    name: str = "dice"
    sizes: list = dataclasses.field(default_factory=list)

    def sit(self, rows, steady):
        def speak(views):
            if len(self.sizes) == self.fails_at:
                raise KeyboardInterrupt
            assert max(views) < rows
            self.sizes.append(len(views))
            return ROLLING.sit()(views)

        return speak


def test_a_long_dialogue_leaves_no_row_idle_and_changes_no_other():
    player = Watched()
    assert play_all(lambda _: player, STARTS, 0, 2, None) == play(STARTS, [ROLLING] * 2, (0, "eval"))
    assert player.sizes == [2] * 12


def test_what_has_ended_is_saved_while_the_long_one_goes_on_and_a_resume_gives_the_same_file(tmp_path):
    whole, cut = tmp_path / "whole.jsonl", tmp_path / "cut.jsonl"
    expected = play_all(lambda _: ROLLING, STARTS, 0, 2, whole)
    failing, resumed = Watched(fails_at=9), Watched()
    with pytest.raises(KeyboardInterrupt):
        play_all(lambda _: failing, STARTS, 0, 2, cut)
    assert [line["id"] for line in read_lines(cut)] == [episode.id for episode in STARTS[1:5]]
    assert play_all(lambda _: resumed, STARTS, 0, 2, cut) == expected
    assert sum(resumed.sizes) == 12 + 2 + 2 and cut.read_bytes() == whole.read_bytes()


def test_a_stop_finishes_and_saves_the_dialogues_under_way_and_begins_no_other(tmp_path):
    stopper = FunctionPlayer("dice", lambda _: signal.raise_signal(signal.SIGTERM) or "Hello.")
    with stopping.listening(), pytest.raises(Stopped):
        play_all(lambda _: stopper, STARTS, 0, 3, tmp_path / "episodes.jsonl")
    assert [len(line["turns"]) for line in read_lines(tmp_path / "episodes.jsonl")] == [2, 2, 12]
