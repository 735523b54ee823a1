"""Servers work while the model samples. These tests wait for events, and time nothing."""

import json
import threading

import pytest

from socialjax.agents.players import FunctionPlayer, ServerPlayer
from socialjax.agents.rollouts import play
from socialjax.engine.choice import SamplerSettings
from socialjax.judges import Dimension, Rubric, ServerJudge
from socialjax.runtime.errors import UserError
from socialjax.runtime.http import asking_ahead
from socialjax.runtime.replies import Failure
from tests.envs.test_rollouts import start
from tests.mock_server import MockServer, Response, prompt_of
from tests.runtime.test_http import connect, say


def test_a_started_request_is_sent_at_once_and_only_once(tmp_path):
    with MockServer(prompt_of) as server:
        client = connect(server.url, tmp_path)
        assert client.start(say("outside")) is None
        with asking_ahead():
            for text in "aba":
                client.start(say(text)).result()
            assert len(server.bodies) == 2
            assert [reply.text for reply in client.ask([say(text) for text in "cab"])] == list("cab")
    assert len(server.bodies) == client.calls == 3


def test_a_started_request_that_fails_is_not_paid_for_again(tmp_path):
    with MockServer("No.") as server:
        client = connect(server.url, tmp_path)
        with asking_ahead():
            client.start(say(), lambda _: False)
            assert client.ask([say()], lambda _: False) == [Failure("invalid reply")]
    assert len(server.bodies) == 3 and client.failures.total() == 1


def test_the_cap_holds_and_is_reported_whichever_request_meets_it(tmp_path):
    with MockServer("Fine.") as server, pytest.raises(UserError, match="cap of 2 calls"), asking_ahead():
        client = connect(server.url, tmp_path, max_calls=2, concurrency=1)
        for index in range(5):
            client.start(say(index))
        client.ask([say(4)])
    assert len(server.bodies) == 2


def test_ctrl_c_sends_nothing_more(tmp_path):
    with MockServer(Response("Fine.", delay=0.2)) as server:
        with pytest.raises(KeyboardInterrupt), asking_ahead():
            client = connect(server.url, tmp_path, concurrency=1)
            for index in range(50):
                client.start(say(index))
            raise KeyboardInterrupt
        assert len(server.bodies) < 5
        assert client.ask([say("later")])[0].text == "Fine."


def test_nor_to_one_server_while_another_is_still_answering(tmp_path):
    reached = threading.Event()

    def slowly(_):
        reached.set()
        return Response("Fine.", delay=1)

    with MockServer(Response("Fine.", delay=0.05)) as quick, MockServer(slowly) as slow:
        with pytest.raises(KeyboardInterrupt), asking_ahead():
            client = connect(quick.url, tmp_path / "quick", concurrency=1)
            for index in range(50):
                client.start(say(index))
            with asking_ahead():
                connect(slow.url, tmp_path / "slow").start(say())
                reached.wait()
                sent = len(quick.bodies)
                raise KeyboardInterrupt
        assert len(quick.bodies) <= sent + 2


def test_a_judge_scores_the_cases_that_it_started(tmp_path):
    rubric, cases = Rubric("r", "Rate.", (Dimension("q", "Good?", 0, 9),)), [{"text": str(n)} for n in range(3)]
    with MockServer(json.dumps({"q": 7})) as server, asking_ahead():
        judge = ServerJudge(connect(server.url, tmp_path))
        judge.start(rubric, cases[:2])
        assert judge.score(rubric, cases).tolist() == [[7]] * 3 and len(server.bodies) == 3


def test_a_dialogue_that_waits_for_its_partner_holds_up_no_other(tmp_path):
    others_ended = threading.Event()

    def partner(body):
        is_slow = "slow" in json.dumps(body["messages"])
        return "Late." if is_slow and not others_ended.wait(20) else "Yes."

    def on_turn(episodes):
        if all(len(episode.turns) == 6 for episode in episodes[1:]):
            others_ended.set()

    starts = [start(place, max_turns=6) for place in ("slow", "shop", "bar")]
    with MockServer(partner) as server:
        players = [
            FunctionPlayer("f", lambda _: "Hi."),
            ServerPlayer(connect(server.url, tmp_path), SamplerSettings(9)),
        ]
        episodes = play(starts, players, (0,), on_turn=on_turn)
    assert [[turn.text for turn in episode.turns] for episode in episodes] == [["Hi.", "Yes."] * 3] * 3
    assert len(server.bodies) == 9
