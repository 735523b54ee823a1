import itertools
import math
import re
import shutil

import numpy as np
import pytest
from socialjax.configs.savoir import PRESETS

from experiments.savoir_key_utterance import top_credit_rate
from socialjax.agents.players import FunctionPlayer
from socialjax.agents.rollouts import play
from socialjax.cli.config import load_config
from socialjax.cli.main import main
from socialjax.data.episodes import Character, Episode, Scenario, Turn, to_json
from socialjax.envs.negotiation import offers
from socialjax.envs.negotiation.scripts import TEMPERAMENTS
from socialjax.envs.rules import ending
from socialjax.methods.savoir.histories import history
from socialjax.methods.savoir.utility import rescale, rescale_errors
from socialjax.runtime.files import read_json, read_lines, write_lines
from tests.methods.negotiators import BARGAIN, TALK, episode, flags, verdict
from tests.mock_server import MockServer, Response

HAGGLING = episode(
    BARGAIN,
    *("You are greedy. Offer: I get 2 tea, 2 rice.", "Offer: I get 2 tea, 2 rice."),
    *("Please. I need tea. Offer: I get 2 tea, 1 rice.", "Offer: I get 1 tea, 2 rice."),
    "Accept.",
)
SCRIPTS = {"model.name": "script:fair", "partner.model": "script:touchy"}


def texts(one):
    return [turn.text for turn in one.turns]


def attribute(folder, episodes, fields):
    write_lines(folder / "episodes.jsonl", map(to_json, episodes))
    arguments = ["--config=savoir:cpu", f"--episodes={folder / 'episodes.jsonl'}", f"--workdir={folder / 'run'}"]
    main(["attribute", *arguments, *flags(fields)])
    sides = read_lines(folder / "run" / "credits.jsonl")
    return [{name: [row[name] for row in one["utterances"]] for name in ("value", "stderr", "credit")} for one in sides]


def test_an_utterance_brings_its_reply_and_the_opening_stays():
    talk = episode(TALK, "opening", "first", "reply", "second")
    assert texts(history(talk, 1, [False, False])) == ["opening"]
    assert texts(history(talk, 1, [False, True])) == ["opening", "second"]
    assert texts(history(talk, 0, [False, True])) == ["reply", "second"]
    assert ending(history(talk, 1, [True, True])) == "turn limit" and not ending(history(talk, 1, [True, False]))


def test_the_rules_are_replayed_over_what_is_kept():
    assert not ending(history(HAGGLING, 0, [False, False, True]))
    assert offers.points(BARGAIN, history(HAGGLING, 0, [False, True, True]).turns) == [5, 11]
    early = episode(BARGAIN, "Hi.", "Offer: I get 2 rice.", "Hm.", "Hello?", "Accept.", "No offer stood.")
    assert texts(history(early, 0, [True, False, True])) == ["Hi.", "Offer: I get 2 rice.", "Accept."]


def worth(kept, seat=0):
    """By hand: the kept utterances with their replies, played on by two deterministic scripts."""
    turns = [turn for index in kept for turn in HAGGLING.turns[2 * index : 2 * index + 2]]
    players = [FunctionPlayer(name, TEMPERAMENTS[name]) for name in ("fair", "touchy")]
    (played,) = play([Episode("", BARGAIN, tuple(turns))], players, ())
    return offers.points(BARGAIN, played.turns)[seat]


def by_permutations(value):
    values = np.zeros(3)
    for order in itertools.permutations(range(3)):
        for place, player in enumerate(order):
            values[player] += (value(sorted(order[: place + 1])) - value(sorted(order[:place]))) / 6
    return values


@pytest.mark.parametrize("estimator", ["paper", "gaussian_process"])
def test_credits_are_the_shapley_values_of_the_futures(tmp_path, estimator):
    (side,) = attribute(tmp_path, [HAGGLING], SCRIPTS | {"credit.estimator": estimator})
    truth = by_permutations(worth)
    assert truth[0] < 0 < truth[1]
    assert side["value"] == pytest.approx(truth, abs=1e-3)
    assert side["credit"] == pytest.approx(10 * (truth - truth.min()) / np.ptp(truth), abs=1e-2)


def test_the_ablations(tmp_path):
    (steps,) = attribute(tmp_path, [HAGGLING], SCRIPTS | {"credit.method": "expected_utility"})
    assert steps["value"] == np.diff([worth(range(count)) for count in range(4)]).tolist()
    # As they stand, only the history that keeps the second offer and the acceptance is worth anything.
    (as_they_stand,) = attribute(tmp_path, [HAGGLING], SCRIPTS | {"credit.method": "shapley"})
    assert as_they_stand["value"] == pytest.approx([0, 2.5, 2.5], abs=1e-4)
    others = [episode(BARGAIN, "Hi.", id_="none"), episode(BARGAIN, "Offer: I get 2 tea.", "Accept.", id_="good")]
    uniform = attribute(tmp_path, [HAGGLING, *others], SCRIPTS | {"credit.method": "uniform"})
    assert [side["credit"] for side in uniform] == [[5, 5, 5], [0], [10]]


def test_other_weights_need_no_new_rollouts(tmp_path, capsys):
    attribute(tmp_path, [HAGGLING], SCRIPTS)
    # In three of the coalitions the acceptance meets an offer, and ends the history.
    assert "8 coalitions: 10 rollouts to make (0 are saved) and at most 0 judge calls" in capsys.readouterr().err
    saved = read_lines(tmp_path / "run/futures/0000/rollouts.jsonl")
    assert sum(len(line["futures"]) for line in saved) == 10
    (side,) = attribute(tmp_path, [HAGGLING], SCRIPTS | {"reward.weights.partner_points": 2})
    assert "0 rollouts to make (10 are saved)" in capsys.readouterr().err
    assert side["value"] == pytest.approx(by_permutations(lambda kept: worth(kept) + 2 * worth(kept, 1)), abs=1e-3)


def test_judged_scores_are_weighted_and_kept_for_other_weights(tmp_path):
    def score(prompt, key):
        return {"goal_1": 8 * ("cash" in prompt), "knowledge_1": 5 * ("brakes" in prompt)}.get(key, 0)

    talks = [episode(TALK, "I pay cash.", "Good.", "How are the brakes?", "Worn.")]
    with MockServer(verdict(score)) as judge:
        fields = {"judge.model": "j", "judge.url": judge.url, "credit.method": "shapley"}
        assert attribute(tmp_path, talks, fields)[0]["value"] == pytest.approx([4, 1], abs=1e-4)
        assert attribute(tmp_path, talks, fields | {"reward.weights.goal": 0})[0]["credit"] == [0, 10]
    assert len(judge.bodies) == 4


def test_direct_attribution_shares_each_score_by_a_judges_ratings(tmp_path):
    ratings = {"goal_turn_1": 3, "goal_turn_3": 1, "knowledge_turn_3": 3, "goal_1": 9, "knowledge_1": 6}
    talks = [episode(TALK, "I pay cash.", "Good.", "How are the brakes?", "Worn.")]
    with MockServer(verdict(lambda _, key: ratings.get(key, 0))) as judge:
        (side,) = attribute(tmp_path, talks, {"judge.model": "j", "judge.url": judge.url, "credit.method": "direct"})
    assert side["credit"] == pytest.approx([(10 + 5 + 0) / 3, (0 + 5 + 10) / 3]) and len(judge.bodies) == 2


def test_a_failed_partner_gives_no_credit_and_is_asked_again(tmp_path, capsys):
    refusal = Response("The request was flagged.", status=400)
    fields = {"model.name": "script:fair", "partner.model": "p"}
    with MockServer(refusal) as partner, pytest.raises(SystemExit, match="2"):
        attribute(tmp_path, [HAGGLING], fields | {"partner.url": partner.url})
    assert "Nothing was scored. The partner failed" in capsys.readouterr().err
    (failed,) = read_lines(tmp_path / "run" / "credits.jsonl")
    assert [row["credit"] for row in failed["utterances"]] == [None] * 3
    with MockServer("Accept.") as partner:
        (side,) = attribute(tmp_path, [HAGGLING], fields | {"partner.url": partner.url})
    assert None not in side["credit"]


def test_a_coalitions_rollouts_stay_apart_also_in_a_warm_cache(tmp_path):
    """The empty history is worth 2, 4 and 9, and the whole episode nothing."""
    people = tuple(Character(name, "Get rice.", values={"rice": 1}) for name in ("Al", "Bo"))
    lost = Episode("e", Scenario("s", "Rice.", people, max_turns=3, items={"rice": 9}), (Turn(0, "leave"),), seats=(0,))
    offers = iter([7, 5, 0])
    fields = {"model.name": "script:generous", "partner.model": "p", "credit.rollouts": 3}
    with MockServer(lambda _: f"Please. Offer: I get {next(offers)} rice.") as partner:
        fields |= {"partner.url": partner.url, "credit.method": "expected_utility"}
        cold = attribute(tmp_path, [lost], fields)
        shutil.rmtree(tmp_path / "run" / "futures")
        assert attribute(tmp_path, [lost], fields) == cold
    assert cold == [{"value": [-5], "stderr": [pytest.approx(np.std([2, 4, 9], ddof=1) / 3**0.5)], "credit": [5]}]


def test_a_long_log_keeps_its_outcome_and_its_turns_numbers(tmp_path):
    long = episode(BARGAIN, *["Hm."] * 10, "Offer: I get 2 tea.", "Accept.")
    for limit, turns in [("None", [0, 2, 4, 6, 8, 10]), (5, [8, 10])]:
        (side,) = attribute(tmp_path, [long], SCRIPTS | {"credit.method": "uniform", "data.max_turns": limit})
        (saved,) = read_lines(tmp_path / "run" / "credits.jsonl")
        assert set(side["value"]) == {10} and [row["turn"] for row in saved["utterances"]] == turns


def test_one_future_gives_no_error(tmp_path):
    assert attribute(tmp_path, [HAGGLING], SCRIPTS | {"credit.rollouts": 1})[0]["stderr"] == [None] * 3


def test_rescaling():
    assert rescale([np.array([1.0, 1.0 + 1e-6])])[0].tolist() == [5, 5]
    first, second = rescale([np.array([-1.0, np.nan]), np.array([0.0, 3.0])])
    assert (first[0], *second) == (0, 2.5, 10) and math.isnan(first[1])


def test_errors_are_rescaled_with_their_values():
    (errors,) = rescale_errors([np.array([0.48, -0.15])], [np.array([0.69, 0.69])])
    assert errors == pytest.approx([6.9 / 0.63] * 2)
    assert np.isnan(rescale_errors([np.array([0.3, 0.3])], [np.array([0.69, 0.69])])).all()


@pytest.mark.parametrize("method", ["savoir", "expected_utility"])
@pytest.mark.parametrize("scale", ["dialogue", "data"])
def test_a_noisy_credit_is_shown_with_its_error_on_its_own_scale(tmp_path, capsys, method, scale):
    other = episode(BARGAIN, "Hi.", "Hello.", "Nice day.", "Yes.", id_="other")
    fields = {"model.name": "script:varied", "credit.method": method, "credit.rescale": scale, "credit.rollouts": 4}
    attribute(tmp_path, [HAGGLING, other], SCRIPTS | fields)
    rows, shown = read_lines(tmp_path / "run" / "credits.jsonl")[0]["utterances"], capsys.readouterr().out
    stretch = np.ptp([row["credit"] for row in rows]) / np.ptp([row["value"] for row in rows])
    assert any(row["stderr"] for row in rows)
    for row in rows:
        assert row["credit_stderr"] == pytest.approx(stretch * row["stderr"])
        assert re.search(rf"{row['credit']:.1f}\W+± {1.96 * row['credit_stderr']:.1f}", shown)


def test_every_preset_takes_the_estimator_with_the_least_error():
    assert {load_config(f"savoir:{name}").credit.estimator for name in PRESETS} == {"gaussian_process"}


@pytest.mark.parametrize("name", ["credits.jsonl", "results.json", "config.json"])
def test_a_users_files_are_not_overwritten(tmp_path, name):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / name).write_text("{}")
    with pytest.raises(SystemExit, match="2"):
        attribute(tmp_path, [HAGGLING], SCRIPTS)
    assert {file.name: file.read_text() for file in (tmp_path / "run").iterdir()} == {name: "{}"}


def test_the_futures_of_another_server_are_not_reused(tmp_path, capsys):
    fields = {"model.name": "script:fair", "partner.model": "p"}
    with MockServer("Accept.") as first, MockServer("No.") as second:
        attribute(tmp_path, [HAGGLING], fields | {"partner.url": first.url})
        assert read_json(tmp_path / "run" / "results.json")["servers"]["partner"]["model"] == "p"
        with pytest.raises(SystemExit, match="2"):
            attribute(tmp_path, [HAGGLING], fields | {"partner.url": second.url})
    assert "partner.url" in capsys.readouterr().err


def test_the_utterance_that_earns_the_payoff_gets_the_top_credit(tmp_path):
    assert top_credit_rate("savoir", tmp_path, episodes=20) >= 0.9


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"credit.method": "shaply"}, "Did you mean 'shapley'"),
        ({"credit.rollouts": 0}, "credit.rollouts is 0"),
        ({"credit.method": "direct", "judge.model": ""}, "Set judge.model"),
        ({"reward.weights.points": 0}, "worth 0"),
        ({"model.name": "scratch"}, "untrained model"),
        ({"partner.url": "http://127.0.0.1:1/v1", "partner.model": ""}, "needs partner.model"),
        (SCRIPTS | {"credit.budget": 2}, "credit.budget is 2"),
    ],
)
def test_mistakes_are_named(tmp_path, capsys, fields, message):
    with pytest.raises(SystemExit, match="2"):
        attribute(tmp_path, [HAGGLING], fields)
    assert message in capsys.readouterr().err
