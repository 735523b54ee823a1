"""The game of favours, its dial, and what TSR's own scorer and gate make of it."""

import collections
import itertools
import statistics
import types

import numpy as np
import pytest

from socialjax.agents.players import FunctionPlayer
from socialjax.agents.rollouts import play
from socialjax.data.episodes import to_json
from socialjax.envs import check_environment, plans, rules
from socialjax.envs.environment import all_texts
from socialjax.envs.sources import load_episodes
from socialjax.methods.tsr import rewards
from socialjax.rl.advantages import group_advantages
from socialjax.runtime.errors import UserError
from socialjax.stages.goal_scores import GoalScores, goal_reward
from socialjax.studies.tsr import STUDY, favours
from socialjax.studies.tsr.favours import FLAT_0, NEIGHBOURS

MOVES = FLAT_0.moves(FLAT_0.start(0))
REQUESTS = all_texts(MOVES)


def tasks_of(name, split="train"):
    return load_episodes(f"env:{favours.__name__}:{name}", split=split)


def scores(game, task, text):
    return game.score(game.step(game.start(task), text))[0]


def test_a_request_is_worth_five_for_its_appeal_and_five_for_its_closing():
    assert check_environment(FLAT_0) == {"points", "worth"}
    for task, neighbour in enumerate(NEIGHBOURS):
        for strategy, texts in MOVES.items():
            values = collections.Counter(scores(FLAT_0, task, text)["worth"] for text in texts)
            assert values == ({5: 4, 10: 4} if strategy == neighbour.strategy else {0: 4, 5: 4})
    assert scores(FLAT_0, 0, "Nobody does it better. Would you be so kind?")["worth"] == 10
    assert scores(FLAT_0, 1, "Nobody does it better. Are you in?")["worth"] == 5
    assert scores(FLAT_0, 0, "Nobody does it better.")["worth"] == 0
    assert not FLAT_0.is_valid(FLAT_0.step(FLAT_0.start(0), "Nobody does it better."))


def test_the_teacher_plans_better_than_it_acts():
    """Its appeal fits in 0.8 * 0.5 + 0.2 * 0.5 / 3 of its requests, and its closing in half."""
    played = play(tasks_of("FLAT_0"), [FunctionPlayer.script("varied")], (0,), futures=8)
    meant = [(e, plans.read_plan(e.turns[0].private).strategy) for e in played]
    right = [strategy == favours.neighbour_of(rules.state_of(e).task).strategy for e, strategy in meant]
    assert statistics.fmean(right) == pytest.approx(0.8, abs=0.025)
    assert statistics.fmean(e.turns[0].text in MOVES[strategy] for e, strategy in meant) == pytest.approx(0.5, abs=0.03)
    assert statistics.fmean(rules.computed_scores(e)[0]["worth"] for e in played) == pytest.approx(14 / 3, abs=0.2)


@pytest.mark.parametrize("flat", range(5))
def test_the_dial_is_the_share_of_tasks_whose_score_ignores_the_request(flat):
    name = STUDY.config(flat / 4).data.train.rpartition(":")[2]
    game, silent = getattr(favours, name), favours.Favours(flat, noise=0)
    tasks = game.tasks("test")[:40]
    exact = np.array([[scores(silent, task, text)["points"] for text in REQUESTS] for task in tasks])
    true = np.array([[scores(game, task, text)["worth"] for text in REQUESTS] for task in tasks])
    is_flat = (exact == 5).all(1)
    assert is_flat.mean() == flat / 4 and (exact == true)[~is_flat].all()
    errors = np.array([[scores(game, task, text)["points"] for text in REQUESTS] for task in tasks]) - exact
    assert errors[exact == 5].std() == pytest.approx(0.5, abs=0.05) and abs(errors[exact == 5].mean()) < 0.06


def test_a_share_between_two_neighbours_is_refused():
    with pytest.raises(UserError, match="0.25, 0.5"):
        STUDY.config(0.3)


@pytest.mark.parametrize(
    ("name", "opens", "error"),
    [
        ("FLAT_0", 7 / 8, 0.01),  # the groups of four that hold both kinds of closing
        ("FLAT_4", 0, 0.01),
        ("NOISY", 0.70, 0.05),  # 0.80 for four different texts, by the chi-squared law, and less where some are equal
    ],
)
def test_how_often_responses_that_follow_one_strategy_open_the_gate(name, opens, error):
    scorer, groups = GoalScores(None), []
    for task in tasks_of(name)[:: len(NEIGHBOURS)]:
        seen = rules.view(task, 0)
        goal = [scorer.prospects(task.then(seen.read_turn(text))) for text in MOVES["Flatter them."]]
        groups.append(list(itertools.product(goal, repeat=4)))
    assert rewards.variance_gate(np.array(groups), 1.0)[0].mean() == pytest.approx(opens, abs=error)


@pytest.mark.parametrize(
    ("flat", "mode", "following", "closing"),
    [
        (False, "gate", 0.54, 0.45),
        (False, "goal", 0.49, 0.49),
        (False, "adherence", 0.7, 0),
        (False, "mix", 0.68, 0.22),
        (True, "gate", 0.7, 0),
        (True, "goal", 0, 0),
        (True, "adherence", 0.7, 0),
        (True, "mix", 0.7, 0),
    ],
)
def test_what_each_variant_rewards_under_the_right_strategy(flat, mode, following, closing):
    """Mean advantages over all groups of the teacher's responses, which follow and close well in half of the cases."""
    groups = np.array(list(itertools.product(itertools.product((0, 1), repeat=2), repeat=4)))
    follows, closes = groups[..., 0], groups[..., 1]
    after = np.full(follows.shape, 5.0) if flat else 5.0 * (follows + closes)
    share = rewards.goal_share(np.asarray(rewards.variance_gate(after, 1.0)[0]), mode, 0.5)
    earned = rewards.response_reward(goal_reward(5.0, after), follows, share, np.ones(follows.shape))
    advantages = np.asarray(group_advantages(earned))
    found = [advantages[follows == 1].mean(), advantages[closes == 1].mean()]
    assert found == pytest.approx([following, closing], abs=0.005)


def test_the_measures_tell_the_neighbours_and_the_two_levels_apart():
    def record(evaluation, task, strategy, text):
        turn = rules.view(task, 0).read_turn(plans.write_plan(plans.Plan("Hm.", strategy)) + text)
        return {"evaluation": evaluation, **to_json(rules.with_scores(task.then(turn)))}

    vain, timid, thrifty, tender = tasks_of("FLAT_2", "test")[:4]
    records = [
        record("warm_start", vain, "Flatter them.", "It is quite safe. Would you be so kind?"),
        record("grpo_40", vain, "Flatter them.", "You have such a gift. Are you in?"),
        record("grpo_40", timid, "Flatter them.", "You have such a gift."),
        record("grpo_40", thrifty, "Offer a reward.", "I will pay you well. Would you be so kind?"),
        record("grpo_40", tender, "Ask for pity.", "It is quite safe. Are you in?"),
        record("grpo_20", tender, "Ask for pity.", "I am at a loss. Are you in?"),
    ]
    steps = [{"loss": 1}, {"gate/goal": 0.5, "gate/adherence": 0.5}, {"gate/goal": 0.25, "gate/adherence": 0.75}]
    run = types.SimpleNamespace(config=STUDY.config(0.5).to_dict(), records=records, metrics=steps)
    assert list(STUDY.measures(run, 0.5).items()) == [
        ("worth", 5),
        ("warm start", 5),
        ("where flat", 2.5),
        ("elsewhere", 7.5),
        ("right strategy", 0.75),
        ("adherence", 0.5),
        ("goal side", 0.375),
        ("adherence side", 0.625),
    ]
