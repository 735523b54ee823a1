"""Few-shot prompts and majority voting."""

import itertools
import json
import types

import pytest

import socialjax
from socialjax.data.questions import Question
from socialjax.engine.choice import SamplerSettings
from socialjax.envs.questions.prompting import Prompting
from socialjax.envs.questions.sources import load_questions
from socialjax.evaluation import responders, scoring
from socialjax.evaluation.responders import Response, together
from tests.mock_server import MockServer, prompt_of
from tests.mock_server import Response as Reply
from tests.small import small_model

CHOICE = Question("q", "Ann moves the key.", "Where is the key?", ("jar", "box", "bag"), "B")
OPEN = Question("q", "Ann moves the key.", "Where is the key?", (), "box")


def told(*stories, question="Where is it?"):
    return [
        {"id": f"{name}{len(question)}", "story": f"{name} hides a key.", "question": question}
        | {"options": ["jar", "box"], "answer": "B"}
        for name in stories
    ]


def voted(question, replies):
    response = together([Response(f"<answer>{reply}</answer>", tokens=2) for reply in replies])
    return scoring.answer_all(lambda _: [response], [question], "thinking", 1)[0]


def evaluate(server, folder, data, **flags):
    return socialjax.evaluate("m", url=server.url, data=data, workdir=folder, **flags)


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("socialjax.api.evaluation.write_report", lambda _: None)


def test_every_vote_goes_to_a_commonest_answer_and_no_letter_wins_more_ties():
    won = []
    for replies in itertools.product("ABC?", repeat=4):
        record, counts = voted(CHOICE, replies), {letter: replies.count(letter) for letter in "ABC"}
        leaders = [letter for letter, count in counts.items() if count == max(counts.values()) > 0]
        assert record["choice"] == [reply for reply in replies if reply in leaders][:1]
        assert (record["tied"], record["unreadable"]) == (len(leaders) > 1, replies.count("?"))
        assert (record["no_answer"], record["correct"], record["tokens"]) == (not leaders, record["choice"] == ["B"], 8)
        won += record["choice"]
    assert won.count("A") == won.count("B") == won.count("C")


def test_a_vote_is_over_what_was_read_and_not_its_wording():
    assert voted(CHOICE, ["A", "A", "(b)", "the box", r"\boxed{B}"])["correct"]
    assert voted(OPEN, ["jar", "jar", "The key is in the box.", "In the box.", "Box"])["correct"]
    assert not voted(OPEN, ["box", "box", "The key is in the jar.", "In the jar.", "Jar"])["correct"]


def test_a_served_vote_asks_each_sample_once_and_waits_for_all_of_them(tmp_path):
    flags = {"votes": 4, "temperature": 0.7, "concurrency": 1}
    with MockServer("A", "B", "Hm.", Reply("B", finish_reason="content_filter"), "B") as server:
        first = evaluate(server, tmp_path, told("Al", "Bo"), **flags).results
        asked = len(server.bodies)
        run = evaluate(server, tmp_path, told("Al", "Bo"), **flags)
        assert evaluate(server, tmp_path, told("Al", "Bo"), **flags).results == run.results
        with pytest.raises(socialjax.UserError, match="votes: 4 -> None"):
            evaluate(server, tmp_path, told("Al", "Bo"), temperature=0.7)
    assert (first["scores"]["failed"], asked, len(server.bodies)) == (1, 8, 9)
    assert len({body["seed"] for body in server.bodies}) == 8
    assert run.results["votes"] == {"count": 4, "tied_questions": 0, "unreadable_replies": 1}
    assert run.results["scores"]["accuracy"]["mean"] == 1
    assert ["A", "B", "Hm.", "B"] in [[reply["text"] for reply in record["replies"]] for record in run.records]


def test_a_local_model_draws_a_sample_for_each_vote():
    model, variables = small_model()
    chat = types.SimpleNamespace(prompt=lambda _: [3, 4, 5], decode=lambda ids: str(list(ids)), end_ids=(1,))
    policy = types.SimpleNamespace(model=model, variables=variables, chat=chat)
    (response,) = responders.by_generation(policy, Prompting(), SamplerSettings(6, 1.0), 1, 0, votes=3)([CHOICE])
    assert len({sample.text for sample in (response, *response.others)}) == 3


def test_examples_are_never_on_a_story_under_test_and_follow_from_the_seed(tmp_path):
    tested, others = told("Al", "Bo", "Cy"), told("Di", "Ed", "Fay", "Gus")
    copy = [row | {"id": "copy", "story": "", "question": "AL hides a key! Where is it?"} for row in told("Al")]
    pool = [*tested, *copy, *told("Bo", "Cy", question="Who knows?"), *others]
    with MockServer("B") as server:
        drawn = [
            evaluate(server, tmp_path / str(n), tested, shots=2, shots_from=pool, seed=seed, limit=limit).results
            for n, (seed, limit) in enumerate([(0, 1), (0, 2), (1, 1), (2, 1), (3, 1)])
        ]
        with pytest.raises(socialjax.UserError, match="has 4 questions that are no part"):
            evaluate(server, tmp_path / "many", tested, shots=5, shots_from=pool)
        with pytest.raises(socialjax.UserError, match="shots_digest"):
            evaluate(server, tmp_path / "0", tested, shots=2, shots_from=told("Hal", "Ida"))
    ids = [tuple(results["shots"]["ids"]) for results in drawn]
    assert ids[0] == ids[1] and len(set(ids)) > 1 and set().union(*ids) <= {row["id"] for row in others}
    messages = server.bodies[0]["messages"]
    assert [message["role"] for message in messages] == ["system", *["user", "assistant"] * 2, "user"]
    assert messages[1]["content"].startswith(ids[0][0][:2]) and messages[2]["content"] == "<answer>B</answer>"


def test_nor_on_a_story_that_one_under_test_goes_on_from(tmp_path):
    story = "Mia puts the key in the jar and goes out to the garden. Then Tom moves the key to the box."
    tested, pool = ([row | {"story": text} for row in told("Al")] for text in (f"{story} Mia comes back.", story))
    with MockServer("B") as server, pytest.raises(socialjax.UserError, match="has 0 questions that are no part"):
        evaluate(server, tmp_path, tested, shots=1, shots_from=pool)


def test_generated_stories_draw_on_their_training_split_with_its_reasoning(tmp_path):
    with MockServer("B") as server:
        shots = evaluate(server, tmp_path, "stories:test", shots=1, limit=1).results["shots"]
    example = load_questions("stories:train")[int(shots["ids"][0].rpartition("-")[2])]
    assert shots["source"] == "stories:train" and example.story not in prompt_of(server.bodies[0])
    assert server.bodies[0]["messages"][2]["content"] == Prompting().sound_reply(example)


def test_likelihood_shows_its_examples_without_their_options():
    def direct_prompt(messages):
        raise InterruptedError(json.dumps([message["content"] for message in messages]))

    policy = types.SimpleNamespace(chat=types.SimpleNamespace(direct_prompt=direct_prompt), model=None)
    with pytest.raises(InterruptedError) as seen:
        responders.by_likelihood(policy, 1, [CHOICE])([Question("r", "", "Why?", ("so", "no"), "A")])
    assert json.loads(str(seen.value)) == ["Ann moves the key.\nWhere is the key?", "box", "Why?"]


@pytest.mark.parametrize(
    "flags, message",
    [
        ({"votes": 3}, "At temperature 0"),
        ({"votes": 3, "temperature": 1, "mode": "likelihood"}, "samples nothing"),
        ({"votes": 0}, "at least 1"),
        ({"shots": -1}, "at least 0"),
        ({"shots": 2}, "no training split"),
        ({"shots_from": "stories:train"}, "needs --shots"),
        ({"shots": 2, "shots_from": "tombench"}, "for evaluation only"),
        ({"shots": 2, "shots_from": told("Al")}, "overlap"),
        ({"shots": 2, "data": "negotiation:test"}, "not for dialogues"),
    ],
)
def test_mistakes_are_refused_before_any_work(tmp_path, flags, message):
    with pytest.raises(socialjax.UserError, match=message):
        socialjax.evaluate("m", **{"data": told("Al"), "workdir": tmp_path / "e"} | flags)
    assert not (tmp_path / "e").exists()
