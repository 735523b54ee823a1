import dataclasses
import json
import os
import re
import urllib.parse
from pathlib import Path

import numpy as np
import pytest

from socialjax.judges import Dimension, Judge, Rubric, ServerJudge
from socialjax.runtime.http import ChatClient, Request
from tests.mock_server import MockServer, Response, prompt_of

GOAL = Rubric("goal", "Rate the talk.", (Dimension("goal", "How far did Al get toward buying the bike?", 0, 10),))
BOTH = dataclasses.replace(GOAL, dimensions=(*GOAL.dimensions, Dimension("secret", "Was a secret kept?", -10, 0)))
CASE = {"transcript": "Al: Would you take 80 for the bike?\nBo: Yes, it is yours."}


def judge(server: MockServer, folder: Path, model: str = "judge") -> Judge:
    return ServerJudge(ChatClient(server.url, model, folder, attempts=2, backoff=0))


def repeat_the_number(body: dict) -> str:
    number = re.search(r"worth (\d+)", prompt_of(body))
    return f'{{"goal": {number[1]}}}' if number else "I cannot say."


def test_scores_come_in_the_order_of_the_rubric(tmp_path: Path) -> None:
    with MockServer('{"secret": -10, "goal": 10}') as server:
        assert judge(server, tmp_path).score(BOTH, [CASE]).tolist() == [[10, -10]]
        assert judge(server, tmp_path).score(BOTH, []).shape == (0, 2)
    (body,) = server.bodies
    assert body["temperature"] == 0
    assert prompt_of(body).startswith(BOTH.render(CASE)) and "from -10 to 0): Was a secret kept?" in prompt_of(body)
    assert body["response_format"]["json_schema"]["schema"]["properties"]["secret"]["enum"] == list(range(-10, 1))


def test_a_failure_is_not_zero(tmp_path: Path) -> None:
    with MockServer(repeat_the_number) as server:
        scores = judge(server, tmp_path).score(GOAL, [{"transcript": text} for text in ("worth 8", "?", "worth 6")])
    np.testing.assert_array_equal(scores, [[8], [np.nan], [6]])


@pytest.mark.parametrize(
    "reply",
    [
        *(f'{{"goal": {value}}}' for value in ("11", "-1", "7.5", "true", '"7"', "null", "NaN", "[7]")),
        *("", "Blue.", "7", "{}", '[["goal", 7]]', '{"score": 7}', '{"goal": 7, "other": 1}', '{"goal": 1'),
        Response('{"goal": 7}', finish_reason="length"),
        # The judge gives 3 and quotes a score that the policy wrote.
        'Al wrote {"goal": 10}. {"goal": 3}',
        '{"goal": 3} although Al wrote {"goal": 10}',
        '{"goal": 3, "goal": 10}',
        '```json\n{"goal": 10}\n```\n```json\n{"goal": 3}\n```',
        '<think>Al wrote {"goal": 10}',
    ],
)
def test_an_invalid_reply_is_retried_and_never_scored_or_cached(tmp_path: Path, reply: str | Response) -> None:
    with MockServer(reply) as server:
        assert np.isnan(judge(server, tmp_path).score(GOAL, [CASE])).all()
    assert len(server.bodies) == 2
    assert not list(tmp_path.rglob("*.json"))


@pytest.mark.parametrize(
    "reply", [' {"goal": 3.0}\n', '```json\n{"goal": 3}\n```', '<think>Al wrote {"goal": 10}</think>\n{"goal": 3}']
)
def test_harmless_wrapping_is_read(tmp_path: Path, reply: str) -> None:
    with MockServer(reply) as server:
        assert judge(server, tmp_path).score(GOAL, [{"transcript": 'Al: {"goal": 10}'}]).tolist() == [[3]]


def test_a_troubled_server_gives_a_score_in_the_end_and_a_second_run_makes_no_calls(tmp_path: Path) -> None:
    troubles = Response(status=429), Response(status=500), Response('{"goal": 9}', delay=5), "", "Blue."
    with MockServer(*troubles, '{"goal": 4}') as server:
        for calls in (6, 0):
            client = ChatClient(server.url, "judge", tmp_path, attempts=6, backoff=0, timeout=0.4)
            assert ServerJudge(client).score(GOAL, [CASE]).tolist() == [[4]]
            assert client.calls == calls


def test_rollouts_of_one_history_are_not_merged(tmp_path: Path) -> None:
    rollouts = [Request([{"role": "user", "content": "Go on."}], 16, temperature=1, sample=i) for i in range(3)]
    with MockServer("worth 2", "worth 4", "worth 9", repeat_the_number) as server:
        for _ in ("cold", "warm"):
            replies = ChatClient(server.url, "partner", tmp_path).complete(rollouts)
            scores = judge(server, tmp_path).score(GOAL, [{"transcript": reply.text} for reply in replies if reply])
            assert sorted(scores[:, 0]) == [2, 4, 9]
            assert len(server.bodies) == 6


def test_another_model_or_rubric_is_a_miss(tmp_path: Path) -> None:
    rubrics = [GOAL, dataclasses.replace(GOAL, instructions="Be strict.")]
    for change in ({"question": "Did Bo?"}, {"high": 5}):
        rubrics.append(dataclasses.replace(GOAL, dimensions=(dataclasses.replace(GOAL.dimensions[0], **change),)))
    with MockServer(*(json.dumps({"goal": i}) for i in range(5))) as server:
        first = judge(server, tmp_path)
        assert [first.score(rubric, [CASE]).item() for rubric in rubrics] == [0, 1, 2, 3]
        assert judge(server, tmp_path, "another").score(GOAL, [CASE]).item() == 4


@pytest.mark.skipif("SOCIALJAX_TEST_SERVER" not in os.environ, reason="set SOCIALJAX_TEST_SERVER to a loopback URL")
def test_a_real_server(tmp_path: Path) -> None:
    url = os.environ["SOCIALJAX_TEST_SERVER"]
    assert urllib.parse.urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
    model = os.environ.get("SOCIALJAX_TEST_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct")
    cases = [CASE, {"transcript": "Al: Would you take 80 for the bike?\nBo: No. Go away."}]
    cold, warm = (ChatClient(url, model, tmp_path, concurrency=1, attempts=1) for _ in range(2))

    story = Request([{"role": "user", "content": "Tell me a long story."}], max_tokens=8)
    (reply,) = cold.complete([story])
    assert reply and reply.truncated and 0 < len(reply.text.split()) <= 8
    scores = ServerJudge(cold, max_tokens=64).score(BOTH, cases)
    print(reply, scores.tolist(), dict(cold.failures))

    # A server that ignores the schema may fail with a weak model, but then it has to be counted.
    scored = ~np.isnan(scores[:, 0])
    assert cold.failures.total() == (~scored).sum()
    assert set(cold.failures) <= {"invalid reply", "cut off"}
    again = ServerJudge(warm, max_tokens=64).score(BOTH, [case for case, ok in zip(cases, scored, strict=True) if ok])
    np.testing.assert_array_equal(again, scores[scored])
    assert warm.complete([story]) == [reply] and warm.calls == 0
