import dataclasses

import pytest

from socialjax.agents import players
from socialjax.agents.players import FunctionPlayer, ModelPlayer
from socialjax.agents.rollouts import play
from socialjax.agents.seats import Seat
from socialjax.data.actions import read_turn
from socialjax.data.episodes import Character, Episode, Scenario, Turn
from socialjax.engine.choice import SamplerSettings
from socialjax.engine.engine import Engine
from socialjax.engine.generate import generate
from socialjax.engine.requests import Completion
from socialjax.envs.rules import ending, view
from socialjax.model.chat import Chat
from socialjax.model.paged import PAGE_TOKENS
from tests.checkpoints import assemble_qwen

PEOPLE = (Character("Al", "Buy."), Character("Bo", "Sell."))
GREEDY, RANDOM = SamplerSettings(5, temperature=0), SamplerSettings(5, temperature=3.0)


def start(name, *said, max_turns=6):
    turns = tuple(Turn(index % 2, text=text) for index, text in enumerate(said))
    return Episode(name, Scenario(name, f"A {name}.", PEOPLE, max_turns=max_turns), turns)


STARTS = [start("shop"), start("long street", "Hi."), start("bar", "Hi.", "Yes?", max_turns=3)]


def saying(*replies):
    return FunctionPlayer("script", lambda view: replies[len(view.heard) % len(replies)])


@dataclasses.dataclass
class Rereader:
    """The same model without a kept cache, one dialogue at a time."""

    player: ModelPlayer

    @property
    def name(self):
        return self.player.name

    def sit(self, *_):
        return lambda views: {row: self.turn(view) for row, view in views.items()}

    def turn(self, view):
        policy, (prompt, dropped) = self.player.policy, self.player.prompt(view)
        prompts = [prompt, [1] * 256]  # so that one program serves all lengths
        arguments = prompts, [view.identity, ()], self.player.sampler, policy.chat.end_ids
        (reply,), _ = generate(policy.model, policy.variables, *arguments)
        return dataclasses.replace(
            read_turn(view.seat, policy.chat.decode(reply.tokens), reply.truncated), dropped=dropped
        )


@pytest.fixture
def engines(monkeypatch):
    made = []
    monkeypatch.setattr(players, "Engine", lambda *arguments: made.append(Engine(*arguments)) or made[-1])
    return made


@pytest.mark.parametrize(
    ("replies", "turns", "reason"),
    [
        (["Hi."], 20, "turn limit"),
        (["Hi.", "[leave]"], 2, "left"),
        (["[none]"], 3, "stale"),
        (["[none]", "[none]", "Hm."], 20, "turn limit"),
    ],
)
def test_endings(replies, turns, reason):
    (episode,) = play([start("shop", max_turns=20)], [saying(*replies)] * 2, (0,))
    assert (len(episode.turns), ending(episode)) == (turns, reason)


def test_an_ended_history_stays_as_it_is(policies):
    history = start("shop", "Hi.").then(Turn(1, "leave"))
    episodes = play([history], [ModelPlayer("m", policies[0], GREEDY)] * 2, (0,), futures=2)
    assert [episode.turns for episode in episodes] == [history.turns] * 2


def test_a_partner_that_raises_fails_its_episode_alone():
    partner = FunctionPlayer("partner", lambda view: str(1 / ("bar" not in view.briefing)))
    sound, broken = play([start("shop"), start("bar")], [saying("Hi."), partner], (0,))
    assert (ending(sound), ending(broken), len(broken.turns)) == ("turn limit", "failed", 1)
    assert "partner: ZeroDivisionError" in broken.failure


@pytest.mark.parametrize("sampler", [GREEDY, RANDOM])
@pytest.mark.parametrize("partner", [0, 1])
def test_kept_caches_equal_reading_each_prompt_afresh(policies, sampler, partner):
    seats = [ModelPlayer("m", policies[0], sampler), ModelPlayer("p", policies[partner], sampler)]
    episodes = play(STARTS, seats, (0,))
    assert episodes == play(STARTS, list(map(Rereader, seats)), (0,))
    assert [len(episode.turns) for episode in episodes] == [6, 6, 3]


def test_futures_differ_and_share_the_reading_of_their_history(policies, engines):
    seats = [ModelPlayer("m", policies[0], RANDOM)] * 2
    forked = play(STARTS, seats, (0,), futures=2)
    copies = [dataclasses.replace(one, id=f"{one.id}/{future}") for one in STARTS for future in range(2)]
    assert forked == play(copies, seats, (0,))
    assert forked[0].turns != forked[1].turns and forked[2].turns[0] == STARTS[1].turns[0]
    history = start("bar", "Hi.", "Yes?", max_turns=3)
    play([history], [ModelPlayer("m", policies[0], RANDOM)] * 2, (0,), futures=6)
    context = len(seats[0].prompt(view(history, 0))[0]) - 1
    assert context > 3 * PAGE_TOKENS and engines[-1].tokens_read == context + 5 * (context % PAGE_TOKENS)


def test_a_long_dialogue_drops_its_oldest_turns_and_keeps_the_goal(policies):
    player, history = (
        ModelPlayer("m", policies[0], GREEDY, 120),
        start("shop", *(f"Turn {n}." for n in range(10)), max_turns=13),
    )
    tokens, dropped = player.prompt(view(history, 0))
    text = policies[0].chat.decode(tokens)
    assert len(tokens) <= 120 and "Your goal: Buy." in text
    assert [f"Turn {n}." in text for n in range(10)] == [n >= dropped for n in range(10)] and 0 < dropped < 9
    (episode,) = play([history], [player] * 2, (0,), batch_size=3)
    assert episode.turns[10].dropped == dropped and [episode] == play([history], [Rereader(player)] * 2, (0,))

    (episode,) = play([start("shop", "Hi. " * 99)], [player] * 2, (0,), batch_size=3)
    assert episode.failure == "m: the prompt is too long"


def test_private_text_leaves_the_cache(policies):
    class Thinking(Chat):
        def decode(self, ids):
            return f"<think>{super().decode(ids)}</think>Said."

    chat = Thinking(policies[0].chat.tokenizer, policies[0].chat.end_ids)
    player = ModelPlayer("m", dataclasses.replace(policies[0], chat=chat), RANDOM)
    episodes = play(STARTS, [player] * 2, (0,))
    assert episodes == play(STARTS, [Rereader(player)] * 2, (0,))
    assert all(turn.private and turn.text == "Said." for turn in episodes[0].turns)


@pytest.mark.parametrize(
    ("opened", "written", "said"),
    [("[THINK]", "HIDDEN[/THINK]Hi", "Hi"), ("<reasoning>", "HIDDEN", None), ("", "[THINK]HIDDEN", None)],
)
def test_a_local_thinker_speaks_after_its_block_or_fails_at_the_limit(policies, monkeypatch, opened, written, said):
    completion = Completion(policies[0].chat.encode(written), [], truncated=said is None)
    monkeypatch.setattr(Seat, "generate", lambda _, prompts, *rest: dict.fromkeys(prompts, completion))
    monkeypatch.setattr(Chat, "opening", opened)
    (episode,) = play([start("shop", max_turns=1)], [ModelPlayer("m", policies[0], GREEDY)] * 2, (0,))
    assert [turn.text for turn in episode.turns] == [said] * bool(said)
    assert ("limit of 5 tokens" in episode.failure) == (said is None)


@pytest.mark.parametrize("name", ["Qwen3-0.6B", "Qwen2.5-7B-Instruct"])
def test_under_qwens_templates_only_the_last_exchange_is_new(tmp_path, name):
    chat, history = Chat.load(assemble_qwen(tmp_path, name)), start("shop", "Hi.", "Yes?", "How much?", "Ten.")
    before, now = (
        chat.prompt(view(dataclasses.replace(history, turns=history.turns[:n]), 0).messages()) for n in (2, 4)
    )
    empty_thinking = 4 if name.startswith("Qwen3") else 0
    assert now[: len(before) - empty_thinking] == before[: len(before) - empty_thinking]
