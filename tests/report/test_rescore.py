import dataclasses
import tarfile
from pathlib import Path

import pytest

from socialjax.cli.main import main
from socialjax.data.episodes import Turn
from socialjax.data.questions import Question
from socialjax.runtime.files import read_json, read_lines, write_json, write_lines
from socialjax.stages import Sample, sample_records
from tests.methods import negotiators
from tests.methods.negotiators import BARGAIN, episode
from tests.mock_server import MockServer
from tests.report.folders import evaluated, records, sample

RELEASED = Path(__file__).parents[1] / "released" / "format-1"
QUESTION = Question("q", "Al leaves.", "Where?", ("bag", "box"), "A", meta={"bonus": 3, "seen": Path("x")})
REWARDS = """
def bonus(sample): return sample.question.meta["bonus"] * ("box" in sample.reasoning) + len(sample.tokens) / 10
def ids(sample): return sum(sample.tokens)
def closes(episode, seat, step): return step * episode.scores[seat]["points"] if episode.ending == "deal" else 0
def brief(episode, seat): return -len(episode.turns[-1].text) / 100
"""


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.py").write_text(REWARDS)
    return f"--config.reward.custom={tmp_path / 'mine.py'}"


def released(folder, name, lines=None, **reward):
    """A run of the first release, or its config with these `lines` as its only step."""
    with tarfile.open(RELEASED / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    run, stored = folder / name, read_json(folder / name / "config.json")
    stored["config"]["reward"] |= reward
    write_json(run / "config.json", stored)
    if lines:
        for path in (run / "rollouts").iterdir():
            path.unlink()
        write_lines(run / "rollouts" / "000002.jsonl", lines)
    return run


def replies(folder):
    """A right reply, a wrong one and a malformed one, of a run whose own reward must not run."""
    texts = [f"<thinking>the {place}</thinking><answer>{x}</answer>" for place, x in (("bag", "A"), ("box", "B"))] + [
        "box"
    ]
    stored = sample_records.of_replies(
        [Sample(QUESTION, text, [1] * 5, "", frozenset(), True) for text in texts], "", {}
    )
    terms = [(2.5, 1, 1, 0.5), (0.25, 1, 0, 0.25), (0, 0, 0, None)]
    lines = [
        sample("q", text, reward, format=format_, outcome=outcome, length=1, custom=custom) | record
        for text, (reward, format_, outcome, custom), record in zip(texts, terms, stored, strict=True)
    ]
    lines[0]["prompt"] = "?"
    (folder / "stored.py").write_text("raise SystemExit('The stored reward ran.')")
    weights = {"outcome": 2, "structure": 0, "content": 0, "length": 1, "custom": 1}
    return released(folder, "social_r1", lines, custom=f"{folder / 'stored.py'}:reward", weights=weights)


def turns(folder, scenario=BARGAIN):
    history = episode(scenario, "Offer: I get 2 tea, 0 rice.", seats=(1,))
    said = [Turn(1, text="Accept."), Turn(1, text="No.", private="<think>Hm.</think>")]
    stored = sample_records.of_turns(history, said, {})
    lines = [sample("e", turn.text, 4, credit=4, format=1) | record for turn, record in zip(said, stored, strict=True)]
    return released(folder, "savoir", [lines[0] | {"prompt": "?"}, lines[1]])


def rescored(run, *flags):
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    main(["rescore", str(run), *flags, f"--to={run.parent / 'again'}"])
    assert {path: path.read_bytes() for path in run.rglob("*") if path.is_file()} == before
    return read_lines(run.parent / "again" / "rescored.jsonl")


@pytest.mark.parametrize(("method", "weight"), [("social_r1", "outcome"), ("tsr", "goal")])
def test_the_first_release_is_scored_as_it_was_and_by_other_weights(tmp_path, capsys, method, weight):
    run = released(tmp_path, method)
    lines = rescored(run, f"--config.reward.weights.{weight}", "0")
    stored = [line["reward"] for path in (run / "rollouts").iterdir() for line in read_lines(path)]
    known = [sorted(x for x in rewards if x is not None) for rewards in (stored, [x["reward_before"] for x in lines])]
    assert known[0] == pytest.approx(known[1], abs=1e-5) and "warning" not in capsys.readouterr().err


def test_a_weight_scales_the_stored_values_of_a_reward_that_is_not_run(tmp_path):
    lines = rescored(replies(tmp_path), "--config.reward.weights.custom=-10")
    assert [line["reward"] for line in lines] == [-3, -2.5, -3]  # a malformed reply escapes no penalty


def test_a_reward_may_be_named_like_a_metric_of_ours(tmp_path):
    lines = [sample("e", "Hi.", 4 + x, credit=4, format=1, missing_please=x) for x in (0, 1)]
    run = released(tmp_path, "savoir", lines, custom="mine.py:f as missing_please", weights={"custom": 1})
    again = rescored(run, "--config.reward.weights.missing_please=-2")
    assert [(line["reward_before"], line["reward"]) for line in again] == [(4, 4), (5, 2)]


def test_a_weight_that_a_credited_reward_shares_is_refused(tmp_path, capsys):
    lines = [sample("e", "Hi.", 4 + x, credit=4, format=1, wordy=x) for x in (0, 1)]
    run = released(tmp_path, "savoir", lines, custom="mine.py:polite,mine.py:wordy", weights={"custom": 1})
    with pytest.raises(SystemExit, match="2"):
        rescored(run, "--config.reward.weights.custom=2")
    assert "the weight of 'polite' too" in capsys.readouterr().err
    assert [line["reward"] for line in rescored(run, "--config.reward.weights.wordy=2")] == [4, 6]


def test_a_named_reward_replaces_the_runs_own(tmp_path, mine, capsys):
    lines = rescored(replies(tmp_path), f"{mine}:bonus")
    assert [(line["reward_before"], line["reward"]) for line in lines] == [(2.5, 2.5), (0.25, 3.5), (0, 0)]
    said = " ".join(capsys.readouterr().out.split())
    assert "wrong answers with an advantage 0 of 2 1 of 2" in said and "0.25 -> 3.50 -0.48 -> +0.83" in said


def test_a_reward_on_dialogues_gets_the_episode_with_its_ending(tmp_path, mine):
    assert [line["reward"] for line in rescored(turns(tmp_path), f"{mine}:closes")] == [4 + 2 * 10, 4]


@pytest.mark.parametrize(
    ("make", "flags", "message"),
    [
        (replies, "", "No change is named"),
        (replies, "--config.reward.weights.content=1", "never scored content"),
        (replies, "--config.reward.weights.outcom=1", "Did you mean 'outcome'"),
        (replies, "--config.reward.weights.outcome=nan", "takes a number"),
        (replies, "--config.reward.weights.outcome=-1", "at least 0"),
        (replies, "--config.reward.length.min_tokens=1", "without training again"),
        (replies, "MINE:ids", "only the number"),
        (replies, "MINE:bonus --steps=3-9", "within the run's 2-2"),
        (replies, "MINE:bonus --to=RUN/again", "leaves as it is"),
        (turns, "--config.reward.weights.points=2", "trained again"),
        (turns, "MINE:brief", "no parameter `step`"),
        (lambda folder: turns(folder, dataclasses.replace(BARGAIN, env_class="Game@1")), "MINE:closes", "--env=env:"),
        (lambda folder: released(folder, "tsr"), "MINE:brief", "stored no questions or histories"),
        (lambda folder: evaluated(folder / "e", records("01")), "MINE:bonus", "Only a run of train"),
    ],
)
def test_what_cannot_be_computed_is_refused(tmp_path, mine, capsys, make, flags, message):
    run = make(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        main(["rescore", str(run), *flags.replace("MINE", mine).replace("RUN", str(run)).split()])
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_tsr_stores_its_judges_reasons_and_is_scored_again_as_it_was_trained(tmp_path, mine):
    score = negotiators.verdict(lambda prompt, _: len(prompt) % 11)
    fields = negotiators.SMALL | {"sft.steps": 250, "sft.optimizer.decay_steps": 230, "episodes.count": 200}
    fields |= {"data.max_turns": 4, "sampler.max_new_tokens": 32, "planning.contexts": 16, "grpo.prompts": 4}
    fields |= {"grpo.group_size": 4, "reward.exact": False, "reward.custom": f"{mine.partition('=')[2]}:brief"}
    with MockServer(lambda body: f"<think>{score(body)}</think>{score(body)}") as server:
        negotiators.train("tsr:tiny", run := tmp_path / "run", fields | {"judge.model": "m", "judge.url": server.url})
    stored = read_lines(run / "rollouts" / "000002.jsonl")
    for term in ("completeness", "adherence", "goal"):
        scored = [line for line in stored if line.get(term) is not None]
        assert scored and all(term in line["reasons"][term] for line in scored)
        assert term == "goal" or all(f": {round(10 * line[term])}}}" in line["reasons"][term] for line in scored)
    again = rescored(run, f"{mine}:brief", "--steps=2")
    for line, new in zip(sorted(stored, key=lambda line: "/plan" in line["id"]), again, strict=True):
        assert new["reward"] == pytest.approx(line["reward"], abs=1e-5)
        assert new["advantage"] == pytest.approx(line["advantage"] or 0, abs=1e-3)
