"""A user's own rewards: named, negative, slow, aware of the step, and on dialogues."""

import asyncio
import threading

import numpy as np
import pytest
from socialjax.configs import savoir, social_r1, tsr

import socialjax
from socialjax.cli.config import load_config
from socialjax.cli.sweep_variants import grid
from socialjax.methods.social_r1.rewards import combine
from socialjax.runtime.errors import UserError
from socialjax.training.custom_rewards import CustomRewards, plugins, worst_unless
from tests.methods.negotiators import SMALL, flags
from tests.methods.savoir.test_credit import HAGGLING, SCRIPTS, attribute


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("r.py:f", {"custom": ("r.py", "f")}),
        ("lr=1,b=2/r.py:f", {"custom": ("lr=1,b=2/r.py", "f")}),
        ("r.py:f, pkg.mod:g as kind", {"f": ("r.py", "f"), "kind": ("pkg.mod", "g")}),
    ],
)
def test_names(text, named):
    assert plugins(text) == named


def test_calls_run_side_by_side_in_their_order_and_get_the_step_if_they_ask():
    together, alone = threading.Barrier(4, timeout=20), asyncio.Lock()

    def slow(number):
        together.wait()
        return -number

    async def later(number, step):
        async with alone:
            await asyncio.sleep(0.01)
        return None if number == 2 else step

    rewards = CustomRewards({"slow": slow, "later": later}, {"slow": 2, "later": 0}, concurrency=4)
    terms = rewards([(number,) for number in range(4)], step=7)
    np.testing.assert_equal(terms, {"slow": [0, -1, -2, -3], "later": [7, 7, np.nan, 7]})
    assert rewards.total(terms).tolist() == [0, -2, -4, -6]


def test_neither_a_broken_format_nor_a_bad_length_escapes_a_penalty():
    rng = np.random.default_rng(0)
    terms = {"format": rng.binomial(1, 0.7, 400) * 1.0, "length": rng.random(400), "custom": rng.normal(size=400)}
    rewards = combine(terms, {"custom": 1, "length": 1}, tau=1)
    assert (rewards <= combine(terms | {"length": np.ones(400)}, {"custom": 1, "length": 1}, tau=1)).all()
    valid = terms["format"].reshape(-1, 4) == 1
    for own, scored in zip(valid, worst_unless(valid, rewards.reshape(-1, 4)), strict=True):
        assert scored[~own].max(initial=-9) <= scored[own].min(initial=0)


@pytest.mark.parametrize("module", [social_r1, savoir, tsr])
@pytest.mark.parametrize(
    ("custom", "weights", "message"),
    [
        ({"brevity": len}, {"brevety": 1.0}, "brevety is the weight of no reward. Did you mean 'brevity'"),
        ({"format": len}, {}, "The name 'format' is taken"),
        ("r.py:f,s.py:f", {}, "needs a name of its own"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(module, custom, weights, message, tmp_path):
    config = module.get_config("tiny")
    config.reward.custom = custom
    config.reward.weights.update(weights)
    config.data.train = config.data.train.replace("negotiation:train", "negotiation:validation")
    with pytest.raises(UserError, match=message):
        socialjax.train(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_named_reward_has_its_weight_or_else_that_of_custom(tmp_path):
    (tmp_path / "r.py").write_text("def f(sample): return 1\ndef g(sample): return 2")
    fields = {
        "reward.weights.g": -3,
        "reward.weights.custom": 0.5,
        "reward.custom": f"{tmp_path}/r.py:f,{tmp_path}/r.py:g",
    }
    assert CustomRewards.of(load_config("social_r1:tiny", flags(fields)).reward).weights == {"f": 0.5, "g": -3}


def test_a_grid_may_set_a_named_rewards_weight():
    config = load_config("tsr:tiny", flags({"reward.weights.goals": 2, "reward.custom": "r.py:goals,r.py:wordy"}))
    assert list(grid(config, ["reward.weights.wordy=0,1"])) == ["reward.weights.wordy=1", "reward.weights.wordy=0"]


def test_savoir_credits_the_utterance_that_earned_a_reward(tmp_path, monkeypatch):
    code = "def rude(episode, seat):\n    assert episode.ending or not episode.scores\n"
    code += "    return sum('greedy' in turn.text for turn in episode.turns if turn.seat == seat)"
    (tmp_path / "r.py").write_text(code)
    fields = {"reward.custom": f"{tmp_path}/r.py:rude", "reward.weights.custom": -4, "reward.weights.points": 0}
    (side,) = attribute(tmp_path, [HAGGLING], SCRIPTS | fields)
    assert side["value"] == pytest.approx([-4, 0, 0], abs=1e-3)
    monkeypatch.setattr(CustomRewards, "__call__", None)  # its values are saved
    assert attribute(tmp_path, [HAGGLING], SCRIPTS | fields) == [side]


@pytest.mark.slow
@pytest.mark.parametrize("module", [savoir, tsr])
def test_each_reward_on_dialogues_has_a_metric(module, tmp_path):
    config = module.get_config("tiny")
    fields = SMALL | {"sft.steps": 150, "sft.optimizer.learning_rate": 0.01, "eval.validation_size": 4}
    fields |= {"heads.steps": 1, "credit.episodes": 5} if module is savoir else {"planning.contexts": 4}
    config.update_from_flattened_dict(fields | {"grpo.prompts": 8, "sampler.temperature": 0.3})
    config.reward.custom = {"turns": lambda episode, seat: len(episode.turns), "late": lambda episode, seat, step: step}
    config.reward.weights.late = -100.0
    run = socialjax.train(config, tmp_path)
    assert [line["reward/late"] for line in run.metrics if line["stage"] == "grpo"] == [1, 2]
    assert 1 <= run.metrics[-1]["validation/turns"] <= 3
    assert all(record["scores"][record["seats"][0]]["turns"] == len(record["turns"]) for record in run.records)
    scored = [sample for sample in run.rollouts if sample.get("late")]
    assert scored and all(sample["reward"] < -50 * sample["step"] for sample in scored)
