"""TextArena's games, unchanged, against TextArena's own loop."""

import json
import random

import pytest

from socialjax.cli.main import main
from socialjax.envs.sources import load_episodes
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json, read_lines
from tests.methods.negotiators import SMALL, metrics, train
from tests.mock_server import MockServer

textarena = pytest.importorskip("textarena")

MOVES = {
    "IteratedUltimatumGame-v0": ["[Offer: $10]", "[Offer: $30] [leave]", "[Accept]", "[Reject]", "[none]"],
    "KuhnPoker-v0": ["[check]", "[bet]", "[call]", "[fold]"],  # whose cards are dealt at random
    "ThreePlayerIPD-v0": [
        "Trust me.",
        "[0 defect] [1 defect] [2 defect]",
        "[1 cooperate] [2 defect]",
        "[to Player 1] Hi",
    ],
}


def by_textarena(name, episode):
    """The rewards and the observations of its own loop, for the same moves."""
    env, seen = textarena.make(name), []
    env.reset(num_players=len(episode["scenario"]["characters"]), seed=json.loads(episode["scenario"]["env_task"]))
    for turn in episode["turns"]:
        seat, observation = env.get_observation()
        seen.append(observation)
        assert seat == turn["seat"]
        done, _ = env.step(action=turn.get("text", ""))
    assert done
    return env.close()[0], seen


@pytest.mark.parametrize(("name", "seats"), list(zip(MOVES, (2, 2, 3), strict=True)))
def test_eval_gives_its_rewards_and_shows_its_observations(tmp_path, name, seats):
    before = random.getstate()
    with MockServer(lambda body: f"<think>SECRET</think>{random.Random(body['seed']).choice(MOVES[name])}") as server:
        main(
            [
                "eval",
                f"--data=textarena:{name}",
                "--model=m",
                f"--url={server.url}",
                "--limit=12",
                f"--workdir={tmp_path}",
            ]
        )
    assert random.getstate() == before and "SECRET" not in str(server.bodies)
    shown, outcomes = {body["messages"][-1]["content"] for body in server.bodies}, set()
    for episode in read_lines(tmp_path / "episodes.jsonl"):
        rewards, seen = by_textarena(name, episode)
        assert [scores["points"] for scores in episode["scores"]] == [rewards[seat] for seat in range(seats)]
        assert set(seen) <= shown and {turn["text"] for turn in episode["turns"]} <= set(MOVES[name])
        outcomes.add(str(rewards))
    assert len(outcomes) > 1


@pytest.mark.parametrize("name", ["IteratedUltimatumGame-v0", "KuhnPoker-v0"])
def test_the_script_plays_legal_moves_to_the_end(tmp_path, name):
    main(["eval", f"--data=textarena:{name}", "--model=script:mixed", "--limit=3", f"--workdir={tmp_path}"])
    scores = read_json(tmp_path / "results.json")["scores"]
    assert scores["endings"] == {"finished": 3} and scores["turns"]["invalid_moves"] == 0


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("textarena:KuhnPocker-v0", "Did you mean 'KuhnPoker-v0'"),
        ("textarena:KuhnPoker-v0::players=3", "does not start with 3 players"),
        ("textarena:KuhnPoker-v0:dev", "is not understood"),
    ],
)
def test_a_mistake_is_named(source, message):
    with pytest.raises(UserError, match=message):
        load_episodes(source)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "name"), [("tsr", "KuhnPoker-v0"), ("savoir", "ThreePlayerIPD-v0")])
def test_a_short_run_trains(tmp_path, method, name):
    fields = {key: value for key, value in SMALL.items() if key != "data.max_turns"}
    fields |= {"data.train": f"textarena:{name}", "episodes.count": 6, "eval.limit": 1, "sampler.max_new_tokens": 8}
    if method == "savoir":
        fields |= {"heads.steps": 1, "heads.batch_size": 1, "credit.method": "uniform"}
    else:
        fields |= {"planning.contexts": 2, "planning.responses": 2}
    results = train(f"{method}:tiny", tmp_path, fields)
    assert len(metrics(tmp_path, "grpo")) == 2 and results["data"] == f"textarena:{name}:test"
    assert results["scores"]["grpo"]["dimensions"]["points"]["both"]["count"] == (3 if method == "savoir" else 2)
