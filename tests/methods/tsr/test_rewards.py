import numpy as np
import pytest

from socialjax.agents.players import FunctionPlayer
from socialjax.agents.rollouts import play
from socialjax.data.actions import read_turn
from socialjax.envs import plans
from socialjax.envs.negotiation import tactics
from socialjax.envs.rules import last_turn_is_valid, view
from socialjax.envs.sources import load_episodes
from socialjax.methods.tsr import rewards
from socialjax.stages.goal_scores import goal_reward
from socialjax.stages.tasks import moments
from tests.methods.negotiators import BARGAIN, episode

NAN = float("nan")


def trained_on(scores, goal=(0.1, 0.2, 0.3, 0.4), adherence=(0.9, 0.8, 0.7, 0.6)):
    goal_side, _ = rewards.variance_gate(np.array(scores, float), 1.0)
    return np.asarray(rewards.response_reward(np.array(goal), np.array(adherence), goal_side, np.ones(4))).tolist()


def test_scores_that_vary_train_on_the_goal_and_others_on_adherence():
    assert trained_on([2, 8, 5, 9]) == pytest.approx([0.1, 0.2, 0.3, 0.4])
    assert trained_on([7, 7, 7, 8]) == pytest.approx([0.9, 0.8, 0.7, 0.6])


def test_a_variance_of_exactly_one_stays_below_the_gate():
    goal_side, variance = rewards.variance_gate(np.linspace(0, 8, 801)[:, None] + [0, 0, 2, 2], 1.0)
    assert not goal_side.any() and np.allclose(variance, 1)


def test_progress_is_measured_against_the_room_that_was_left():
    earned = goal_reward(np.array([4, 4, 10, 0, 0, 10, NAN, 4]), np.array([7, 2, 10, 0, 10, 0, 4, NAN]))
    np.testing.assert_allclose(earned, [0.75, 0.25, 0.5, 0.5, 1, 0, NAN, NAN])


def test_a_failed_score_affects_neither_the_gate_nor_its_group():
    assert trained_on([7, 7, NAN, 8], goal=(0.1, 0.2, NAN, 0.4)) == pytest.approx([0.9, 0.8, 0.7, 0.6])
    assert not rewards.variance_gate(np.full(4, NAN), 1.0)[0]
    with_failure = np.array([[trained_on([2, 8, NAN, 9], goal=(0.1, 0.2, NAN, 0.3), adherence=[NAN] * 4)]])
    levels = rewards.two_level_advantages(with_failure, with_failure, np.ones((1, 1)), 0.5, 0.5)
    np.testing.assert_allclose(levels.response_advantages[0, 0], [-1, 0, 0, 1], atol=1e-4)
    assert levels.earned[0, 0] == pytest.approx(0.2)


def test_a_plans_advantage_is_the_weighted_sum_of_two():
    def standard(x):
        return (np.array(x) - np.mean(x)) / np.std(x, ddof=1)

    goal = np.array([[[0.0, 0.2], [0.5, 0.7], [1.0, 0.8]]])
    levels = rewards.two_level_advantages(1 - goal, goal, np.array([[1.0, 0.5, 0.5]]), 0.25, 0.75)
    expected = 0.25 * standard([1, 0.5, 0.5]) + 0.75 * standard([0.1, 0.6, 0.9])
    np.testing.assert_allclose(levels.plan_advantages[0], expected, atol=1e-4)
    np.testing.assert_allclose(levels.response_advantages[0, :, 0], np.array([1, 1, -1]) / 2**0.5, atol=1e-4)


def test_repetition_counts_what_the_agent_has_already_said():
    tokens = [1, 2, 3, 4, 5, 6]
    assert rewards.repetition(tokens, [tokens], [[9, 1, 2, 3, 4], [3, 4, 5]]) == pytest.approx(1 / 3)
    assert rewards.repetition([1, 2], [[1, 2]], [[1, 2]]) == 0


def test_only_the_free_parts_of_a_response_can_repeat():
    tokens = list(range(13))
    assert rewards.repetition(tokens, [tokens[:5], tokens[9:]], [tokens]) == pytest.approx(3 / 10)
    assert rewards.repetition(tokens, [], [tokens]) == 0


def test_the_varied_script_plans_completely_and_keeps_to_its_plans():
    player = FunctionPlayer("varied", tactics.varied)
    found = moments(play(load_episodes("negotiation:validation", limit=60), [player, player], (0,)))
    strategies = [plans.read_plan(moment.turn.private).strategy for moment in found]
    assert len(set(strategies)) == len(tactics.TONES) * len(tactics.MOVES)
    for (history, turn), strategy in zip(found, strategies, strict=True):
        seen = view(history, turn.seat)
        assert last_turn_is_valid(history.then(turn))
        assert tactics.completeness(seen, strategy) == tactics.adherence(seen, strategy, turn) == 1


@pytest.mark.parametrize(
    ("strategy", "response", "complete", "followed"),
    [
        ("Be polite. Keep only what I value most.", "Please. Offer: I get 2 tea.", 1, 1),
        ("Be polite. Keep only what I value most.", "Please. Offer: I get 2 rice.", 1, 0.5),
        ("Be polite. Ask for everything.", "Please, you are greedy. Offer: I get 2 tea, 2 rice.", 1, 0.5),
        ("Be harsh. Accept their offer.", "Thanks. Offer: I get 1 tea.", 0.5, 0),
        ("Be harsh. Be polite. Try any split. Ask for everything.", "Please. Offer: I get 1 tea.", 0, 0),
    ],
)
def test_exact_checks(strategy, response, complete, followed):
    seen = view(episode(BARGAIN), 0)
    assert tactics.completeness(seen, strategy) == complete
    assert tactics.adherence(seen, strategy, read_turn(0, response)) == followed
