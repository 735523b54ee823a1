import itertools
import math
import random

import numpy as np
import pytest

from experiments import savoir_negotiation
from socialjax.agents.players import FunctionPlayer
from socialjax.agents.rollouts import play
from socialjax.api.configs import resolve
from socialjax.envs.rules import computed_scores, view
from socialjax.envs.sources import load_episodes
from socialjax.methods.savoir import credit
from socialjax.methods.savoir.settings import CreditSettings
from socialjax.methods.savoir.values import Values
from socialjax.runtime.errors import UserError
from socialjax.stages import Job
from socialjax.stages.roles import Roles
from socialjax.studies.savoir import STUDY, exact, favour
from socialjax.studies.savoir.favour import SMALL_TALK, SUBJECTS, Favour
from socialjax.training.custom_rewards import CustomRewards

(TONIGHT, SOME_DAY), (FULL_TANK, _) = SUBJECTS
TEACHER = FunctionPlayer.script("chatty")


def after(game, task, said):
    state = game.start(task)
    for text in said:
        state = game.step(state, text)
    return state


def by_all_futures(game, state):
    if game.to_act(state) is None:
        return game.score(state)[0]["points"]
    chances = favour.teachers_chances(game.max_turns, favour.said_in(state))
    return sum(chance * by_all_futures(game, game.step(state, text)) for text, chance in chances.items())


def dialogues(turns, count):
    return play(load_episodes(favour.source(turns), split="train")[:count], [TEACHER], ())


def test_the_van_takes_both_promises_and_the_first_on_a_subject_binds():
    def lent(*said):
        return Favour(4).score(after(Favour(4), 0, said))[0]["lent"]

    assert lent(TONIGHT, SMALL_TALK[0], FULL_TANK, SOME_DAY) == 1
    assert lent(TONIGHT, TONIGHT) == lent(FULL_TANK) == lent(SOME_DAY, TONIGHT, FULL_TANK) == 0


def test_a_second_promise_on_a_subject_is_illegal():
    moves = (FULL_TANK, SMALL_TALK[0], TONIGHT, SOME_DAY, "Hm.")
    assert [Favour(4).is_valid(after(Favour(4), 0, [TONIGHT, text])) for text in moves] == [True] * 2 + [False] * 3


def test_the_replies_do_not_tell_a_good_promise_from_a_bad_one():
    good, bad = (Favour(4).observe(after(Favour(4), 0, [text]), 0)[-1]["content"] for text in SUBJECTS[0])
    assert good.replace(TONIGHT, SOME_DAY) == bad


@pytest.mark.parametrize("said", [(), (TONIGHT,), (SOME_DAY,), (SMALL_TALK[0], FULL_TANK), (FULL_TANK, TONIGHT)])
def test_expected_points_are_the_mean_over_all_futures(said):
    game = Favour(4)
    assert exact.expected_points(4, 7, said) == pytest.approx(by_all_futures(game, after(game, 7, said)))


def test_exact_values_are_the_mean_over_all_orders():
    said, truth = (SMALL_TALK[1], TONIGHT, SOME_DAY, FULL_TANK, SMALL_TALK[2]), np.zeros(5)
    for order in itertools.permutations(range(5)):
        worths = [exact.expected_points(5, 3, [said[i] for i in sorted(order[:size])]) for size in range(6)]
        truth[list(order)] += np.diff(worths) / math.factorial(5)
    assert exact.shapley_values(3, said) == pytest.approx(truth)


def test_the_dial_adds_small_talk_and_luck_around_as_many_promises():
    luck = []
    for turns in map(int, STUDY.points):
        played = dialogues(turns, 400)
        promises = [sum(turn.text in favour.PROMISES for turn in episode.turns) for episode in played]
        scores = [computed_scores(episode)[0] for episode in played]
        assert {len(episode.turns) for episode in played} == {turns}
        assert 1.5 < np.mean(promises) < 1.85
        assert 1.5 < exact.expected_points(turns, 0, ()) < 1.9
        luck.append(np.std([own["points"] - favour.PRIZE * own["lent"] for own in scores]))
    assert luck == pytest.approx(np.sqrt(np.array(STUDY.points) - 1.7), abs=0.3)


@pytest.mark.parametrize(("variant", "rollouts", "tolerance"), [("exact_futures", 2, 1e-3), ("full", 400, 0.3)])
def test_the_methods_own_values_are_the_exact_ones(tmp_path, variant, rollouts, tolerance):
    config = STUDY.config(4)
    config.update_from_flattened_dict(STUDY.variants[variant] | {"credit.rollouts": rollouts})
    job, played = Job(resolve(config), tmp_path), dialogues(4, 2)
    settings = CreditSettings.from_config(config, CustomRewards.of(config.reward.to_dict()))
    for side in credit.attribute(played, Values(lambda: TEACHER, Roles(job), job, settings), settings):
        truth = exact.shapley_values(int(side.episode.scenario.env_task), tuple(t.text for t in side.episode.turns))
        assert side.values == pytest.approx(truth, abs=tolerance)


def test_a_point_is_a_whole_number_of_utterances():
    for point in (2, 4.5, 40):
        with pytest.raises(UserError, match="whole numbers from 3 to 16"):
            STUDY.config(point)


def test_a_redrawn_partner_changes_nothing_that_the_agent_has_seen():
    histories, rng = savoir_negotiation.spoken(savoir_negotiation.negotiations(20)), random.Random(0)
    twins = [savoir_negotiation.with_another_partner(history, rng) for history in histories]
    pairs = list(zip(histories, twins, strict=True))
    assert all(view(one, one.seats[0]).messages() == view(twin, one.seats[0]).messages() for one, twin in pairs)
    assert any(one.scenario.characters[1].values != twin.scenario.characters[1].values for one, twin in pairs)
