import dataclasses
import math
import random
import shutil
import statistics
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

import socialjax
from socialjax.agents.players import ModelPlayer
from socialjax.cli.config import load_config
from socialjax.data.actions import read_turn
from socialjax.data.episodes import Episode, Turn, to_json
from socialjax.engine.choice import SamplerSettings
from socialjax.engine.requests import Completion
from socialjax.envs import check_environment, rules
from socialjax.envs.sources import load_episodes
from socialjax.methods import ampo
from socialjax.runtime.files import read_lines, write_lines
from socialjax.runtime.replies import Failure
from socialjax.stages import DialogueStages, Hindsight, Job, SampledTurns
from socialjax.stages.running import costs, outlook
from socialjax.studies.ampo import rumours
from socialjax.training.roles import PlayerSettings
from tests.methods.negotiators import SMALL, TALK, episode, flags, metrics, train
from tests.mock_server import MockServer

NAN = math.nan
ALL_PARTS = dict.fromkeys(ampo.MODES[4], "Hm.")
RUMOURS = f"env:{rumours.__name__}:RELAYED_2"


def of_modes(modes, rewards, lengths):
    return ampo.mode_advantages(np.array(modes), np.array(rewards, float), np.array(lengths, float))


def test_a_modes_advantage_is_its_standardised_mean_reward():
    """The means are 0.2, 0.5 and 0.8, so their mean is 0.5 and their standard deviation 0.3."""
    found = of_modes([1, 1, 3, 4, 4, 4], [0.1, 0.3, 0.5, 0.8, 0.7, 0.9], [5, 5, 50, 90, 90, 90])
    assert found == pytest.approx([-1, -1, 0, 1, 1, 1], abs=1e-5)


def test_among_equal_rewards_the_shorter_mode_wins():
    """The mean lengths are 10, 40 and 70."""
    found = of_modes([1, 1, 2, 4], [0.7] * 4, [8, 12, 40, 70])
    assert found == pytest.approx([math.tanh(1), math.tanh(1), 0, -math.tanh(1)], abs=1e-5)


def test_one_mode_no_mode_and_no_reward_give_no_advantage():
    assert not of_modes([2, 2], [0, 1], [3, 9]).any() and not of_modes([2, 2], [1, 1], [3, 9]).any()
    assert not of_modes([1, 2], [NAN, NAN], [3, 9]).any()
    assert of_modes([0, 1, 2, 4], [-2, 0, 1, NAN], [1] * 4) == pytest.approx([0, -(0.5**0.5), 0.5**0.5, 0], abs=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_against_plain_statistics(seed):
    rng = random.Random(seed)
    modes, lengths = [1, 4, *rng.choices(range(5), k=6)], rng.sample(range(1, 999), 8)
    rewards = [0.5] * 8 if seed % 2 else [rng.random() for _ in modes]
    values, squash = (lengths, lambda z: -math.tanh(z)) if seed % 2 else (rewards, float)
    means = {m: statistics.mean(x for x, own in zip(values, modes, strict=True) if own == m) for m in set(modes) - {0}}
    centre, spread = statistics.mean(means.values()), statistics.stdev(means.values())
    expected = [squash((means[mode] - centre) / spread) if mode else 0 for mode in modes]
    assert of_modes(modes, rewards, lengths) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("mode", ampo.MODES)
def test_thinking_is_private_and_keeps_its_mode_whatever_its_parts_say(mode):
    turn = read_turn(0, ampo.write_thinking(mode, dict.fromkeys(ALL_PARTS, "Goal: win. Draft: this")) + "Hello.")
    assert (turn.text, ampo.mode_of(turn)) == ("Hello.", mode)


@pytest.mark.parametrize(
    "thinking",
    [
        "",
        "<think>Hm.</think>",
        "<think>Mode 5.</think>",
        "<think>Mode 1. I think at length anyway.</think>",
        "<think>Mode 2. Strategy: Win. Intent: Hm.</think>",
        "<think>Mode 3. Intent: Hm. Strategy: Win.</think>",
        "<think>Mode 3. Strategy: </think>",
        "<think>Mode 4. Strategy: Win.</think>",
        "<think>Mode 2. Intent: Hm. Intent: Hm.</think>",
        "<think>Mode 1.</think><think>More.</think>",
    ],
)
def test_a_turn_that_departs_from_its_mode_has_none(thinking):
    assert ampo.mode_of(Turn(0, text="Hello.", private=thinking)) == ampo.NO_MODE


def penalty(episode, seat):
    return -5.0


def scored(monkeypatch, replies, **fields):
    """A group on a task whose answer is open, and whose goal score is 10 before the turn. A character is a token."""
    task = next(
        task
        for task in load_episodes(RUMOURS, split="train")
        if rumours.RELAYED_2.news(int(task.scenario.env_task)) == [1]
    )
    history = dataclasses.replace(task, seats=(0,))
    turns = [rules.view(history, 0).read_turn(reply) for reply in replies]
    sampled = SampledTurns(history, [1], [SimpleNamespace(tokens=reply) for reply in replies], turns)
    dialogues = DialogueStages(Job(load_config("ampo:tiny", flags({"data.train": RUMOURS, **fields}))))
    monkeypatch.setattr(dialogues, "sample", lambda *_: [sampled])
    rollout = ampo._rollout(dialogues, [history.then(turns[0])], range(1, 4))
    return rollout(SimpleNamespace(chat=SimpleNamespace(encode=list)), 1, 0, nullcontext)[0]


def reply(mode, answer):
    return ampo.write_thinking(mode, ALL_PARTS) + answer


def test_the_advantage_is_that_of_the_sample_and_that_of_its_mode(monkeypatch):
    shut, open_ = rumours.ANSWERS
    replies = [reply(1, shut), reply(1, open_), reply(3, open_), reply(3, open_)]
    group = scored(monkeypatch, replies)
    assert group.rewards.tolist() == [0, 0.5, 0.5, 0.5] and group.metrics == {"mode/1": 0.5, "mode/2": 0, "mode/3": 0.5}
    of_samples, root = np.array([-1.5, 0.5, 0.5, 0.5]), 0.5**0.5
    assert group.advantages == pytest.approx(of_samples + [-root, -root, root, root], abs=1e-4)
    plain = scored(monkeypatch, replies, **{"reward.mode_advantage": False})
    assert plain.advantages == pytest.approx(of_samples, abs=1e-4)


def test_the_length_factor_counts_the_answer_and_not_the_thinking(monkeypatch):
    group = scored(monkeypatch, [reply(mode, "It is open.") for mode in (1, 3)], **{"reward.target_tokens": 5})
    assert group.rewards == pytest.approx([0.5 * 5 / 11] * 2)
    assert group.advantages == pytest.approx([math.tanh(0.5**0.5), -math.tanh(0.5**0.5)], abs=1e-4) and not group.flat


def test_a_malformed_turn_gets_minus_two_and_never_more_than_a_sound_one(monkeypatch):
    replies = [reply(1, "It is open."), "It is open.", reply(2, "Perhaps."), reply(4, "It is open.")]
    assert scored(monkeypatch, replies).rewards.tolist() == [0.5, -2, -2, -2]
    assert scored(monkeypatch, replies, **{"reward.custom": f"{__file__}:penalty"}).rewards.tolist() == [-4.5] * 4


def test_thinking_that_is_cut_off_is_a_malformed_turn_and_no_failed_episode():
    chat = SimpleNamespace(decode=lambda _: "<think>Mode 3. History: and so on", opening="")
    player = ModelPlayer("m", SimpleNamespace(chat=chat), SamplerSettings(4), thinking_tokens=16)
    seat = SimpleNamespace(generate=lambda _, __, sampler: {0: Completion([1] * sampler.max_new_tokens, [], True)})
    views = {0: rules.view(episode(TALK), 0)}
    (turn,) = player._write(seat, {0: [1]}, views).values()
    assert turn.malformed and turn.truncated and not turn.text and player.writer.max_new_tokens == 20
    assert isinstance(dataclasses.replace(player, thinking_tokens=0)._write(seat, {0: [1]}, views)[0], Failure)


def test_a_teacher_model_is_asked_for_the_parts_of_each_mode_once(tmp_path):
    logged = [episode(TALK, "Fifty?", "No.", id_=f"e{n}") for n in range(12)]
    with MockServer(lambda body: f"Answer {len(body['messages']) // 2}.") as server:
        fields = {"teacher.model": "m", "teacher.url": server.url}
        dialogues = DialogueStages(Job(load_config("ampo:tiny", flags(fields)), tmp_path))
        first = ampo._with_thinking(logged, range(1, 5), Hindsight(dialogues, "thoughts", 8), 0)
    assert ampo._with_thinking(logged, range(1, 5), Hindsight(dialogues, "thoughts", 8), 0) == first
    modes = [ampo.mode_of(e.turns[0]) for e in first]
    assert set(modes) == {1, 2, 3, 4} and not any(e.turns[1].private for e in first)
    assert len(read_lines(tmp_path / "thoughts.jsonl")) == 12 - modes.count(1)
    intentional = first[modes.index(2)].turns[0].private
    assert intentional == "<think>Mode 2. Intent: Answer 1. Style: Answer 2. Draft: Fifty?</think>"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"modes.shallowest": 3, "modes.deepest": 2}, "go from 1 to 4"),
        ({"reward.target_tokens": 0}, "at least 1"),
        ({"model.thinking": True}, "block of its own"),
        ({"reward.weights.goal": 2}, "weight of no reward"),
        ({"reward.exact": False}, "A judge must score"),
    ],
)
def test_mistakes_are_refused_before_any_work(tmp_path, fields, message):
    with pytest.raises(socialjax.UserError, match=message):
        job = Job(load_config("ampo:tiny", flags(fields)), tmp_path / "run")
        outlook(job, ampo.recipe(job))
    assert not (tmp_path / "run").exists()


def test_plan_counts_the_judges_calls_where_it_is_needed(tmp_path):
    write_lines(tmp_path / "talk.jsonl", [to_json(Episode("talk", TALK))])
    judged = {"data.train": tmp_path / "talk.jsonl", "judge.model": "m", "judge.url": "http://127.0.0.1:9/v1"}
    for fields, calls in ((SMALL, 0), (SMALL | judged, 2 * 2 * 3)):
        stages = ampo.recipe(Job(load_config("ampo:tiny", flags(fields))))
        assert [cost.judge_calls for cost in costs(stages) if cost.name == "grpo"] == [calls]


def test_only_the_deep_modes_of_the_teacher_trace_a_rumour():
    game, right = rumours.RELAYED_2, {}
    assert check_environment(game) == {"points"}
    for task in load_episodes(RUMOURS, split="train"):
        seen = rules.view(task, 0, (task.id,))
        turn, heard = seen.read_turn(game.all_scripts()["varied"](seen)), seen.heard[-1]["content"]
        is_open = ("open" in heard) != heard.count("liar") % 2
        points = rules.computed_scores(task.then(turn))[0]["points"]
        assert points == 10 * (turn.text == rumours.ANSWERS[is_open])
        right.setdefault("via" in heard and ampo.mode_of(turn) < 3, []).append(points)
    assert min(right[False]) == 10 and 3.5 < statistics.mean(right[True]) < 6.5


@pytest.mark.slow
def test_a_copy_outside_the_package_gives_the_same_run(tmp_path):
    fields = SMALL | {"data.train": RUMOURS, "partner.model": "", "sft.steps": 120, "episodes.count": 200}
    fields |= {
        "sampler.max_new_tokens": 4,
        "thinking_tokens": 16,
        "grpo.group_size": 8,
        "eval.limit": 16,
        "eval.batch_size": 16,
    }
    copy = shutil.copy(ampo.__file__, tmp_path / "my_ampo.py")
    ours = train("ampo:tiny", tmp_path / "a", fields)
    theirs = train("ampo:tiny", tmp_path / "b", fields | {"method": f"{copy}:recipe"})
    assert ours == theirs and metrics(tmp_path / "a") == metrics(tmp_path / "b")
    assert all(step["reward/format"] > 0.2 for step in metrics(tmp_path / "a", "grpo"))
    ((turn, _, *shares, _),) = ours["tables"][1]["rows"]
    assert turn == "1" and sum(map(float, shares)) == pytest.approx(100, abs=0.3)
    assert "Thinking modes by turn: grpo" in (tmp_path / "a" / "report.html").read_text()
    seated = PlayerSettings(str(tmp_path / "a"), step="2").open(SamplerSettings(3), tmp_path, None)
    assert seated.writer.max_new_tokens == 3 + 16
