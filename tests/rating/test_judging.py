"""`socialjax judge`, with scripted judges whose biases are known."""

import dataclasses
import json

import numpy as np
import pytest

from socialjax.cli.main import main
from socialjax.judges.roles import JudgeSettings
from socialjax.report.rating.judging import take_study
from tests.mock_server import MockServer, prompt_of
from tests.rating.design_sources import dialogue, filed, rate
from tests.rating.test_report_study import choose_tuned, figures, make_study, refusal, send


def judge(folder, server, *flags, model="j"):
    return ["judge", str(folder), f"--judge.model={model}", f"--judge.url={server.url}", *flags]


def likes_long(body):
    prompt = prompt_of(body)
    return json.dumps({"better": 1 if prompt.index("GOOD") < prompt.index("<dialogue_B>") else 3})


def test_both_orders_tell_a_preference_from_a_bias_for_position(tmp_path, capsys):
    make_study(tmp_path, "agents")
    with MockServer(likes_long) as steady, MockServer('{"better": 1}') as biased:
        main(judge(tmp_path, steady, model="steady"))
        main(judge(tmp_path, biased, model="biased"))
    assert "No rater has answered yet" in capsys.readouterr().out
    prompts = set(map(prompt_of, steady.bodies))
    assert len(prompts) == len(steady.bodies) == 16
    assert not any(word in prompt for prompt in prompts for word in ("tuned", "base", "PRIVATE"))
    find = figures(capsys, tmp_path)
    columns = ("first wins (%)", "same in both orders (%)", "longer wins (%)")
    assert [find("bias", name, by="steady") for name in columns] == [50, 100, 100]
    assert [find("bias", name, by="biased") for name in columns] == [100, 0, 50]
    assert [find("win rates", "win rate (%)", by=by, source="base") for by in ("steady", "biased")] == [0, 50]

    choose_tuned(tmp_path, but={"i0": {"choice": "tie"}})
    find = figures(capsys, tmp_path)
    assert [find("judge agreement", "same choice (%)", by=by) for by in ("steady", "biased")] == [87.5, 12.5]
    assert find("bias", "longer wins, minus raters (%)", by="steady") == 6.25


def test_it_resumes_and_a_pair_needs_both_orders(tmp_path, capsys):
    make_study(tmp_path, "agents")
    failing = ["Task 3."]

    def answer(body):
        is_lost = any(text in prompt_of(body) for text in failing) and "1" in likes_long(body)
        return "No idea." if is_lost else likes_long(body)

    with MockServer(answer) as server:
        assert "max_calls" in refusal(capsys, *judge(tmp_path, server, "--judge.max_calls=5"))
        main(judge(tmp_path, server))
        assert "1 of 8 items" in capsys.readouterr().err
        find = figures(capsys, tmp_path)
        assert (find("answered", "missing", by="j"), find("win rates", "losses")) == (1, 7)
        answered = [prompt_of(body) for body in server.bodies if answer(body) != "No idea."]
        assert len(answered) == len(set(answered)) == 15
        failing.clear()
        calls = len(server.bodies)
        main(judge(tmp_path, server))
    assert len(server.bodies) == calls + 1 and figures(capsys, tmp_path)("win rates", "losses") == 8


def test_credit(tmp_path, capsys):
    make_study(tmp_path, "credit")

    def likes_uneven(body):
        return json.dumps({"fairer": 1 if "Ann.\nTurn 1: 9.0\nTurn 3: 1.0\n</credit_A>" in prompt_of(body) else 3})

    with MockServer(likes_uneven) as server:
        main(judge(tmp_path, server))
    assert figures(capsys, tmp_path)("win rates", "losses", source="base") == 8


def test_dimensions(tmp_path, capsys):
    make_study(tmp_path, "dimensions")
    send(tmp_path / "ratings.json", "rater-1", {f"i{n}": {"scores": {"goal": n}} for n in range(8)})
    with MockServer(
        lambda body: json.dumps({"goal_1": 9 * ("GOOD" in prompt_of(body)), "social_rules_1": -1})
    ) as server:
        main(judge(tmp_path, server))
    find = figures(capsys, tmp_path)
    assert find("judge means", "mean", dimension="social_rules", source="base") == -1
    assert [find("judge agreement", "judge minus raters", source=name) for name in ("base", "tuned")] == [-3, 5]
    assert find("bias", "correlation", by="j", dimension="goal") == 1 > find("bias", "correlation", by="raters")


class Hesitant:
    """As a judge in JAX, it gives expectations."""

    def score(self, rubric, cases):
        return np.array(
            [[1.4 if "GOOD" in case.get("dialogue_A", "") else 2.2] * len(rubric.dimensions) for case in cases]
        )


def test_expectations_count_as_shares_of_a_win(tmp_path, capsys, monkeypatch):
    make_study(tmp_path / "study", "agents")
    monkeypatch.setattr(JudgeSettings, "open", lambda *_: Hesitant())
    with MockServer() as server:
        main(judge(tmp_path / "study", server))
    find = figures(capsys, tmp_path / "study")
    assert (find("win rates", "win rate (%)"), find("win rates", "losses")) == (pytest.approx(30), 8)
    assert find("bias", "first wins (%)") == pytest.approx(60)


def test_an_item_is_asked_only_for_its_scenarios_dimensions(tmp_path):
    study = make_study(tmp_path, "dimensions")
    other = dataclasses.replace(study.dimensions[0], name="of another scenario")
    rows = take_study(Hesitant(), dataclasses.replace(study, dimensions=[other, study.dimensions[0]]))
    assert list(rows["i0"]) == ["goal"]


@pytest.mark.parametrize("kind", ["dimensions", "agents"])
def test_a_users_game_is_judged_without_its_code(tmp_path, kind):
    files = [filed(tmp_path / name, dialogue(0, env_class="Game@0", env_task="1")) for name in ("a.jsonl", "b.jsonl")]
    study = rate(tmp_path / "s", *files, f"--kind={kind}")
    assert take_study(Hesitant(), study).keys() == study.items.keys()


def test_refusals(tmp_path, capsys):
    assert "is not a study" in refusal(capsys, "judge", tmp_path, f"--judge.model={tmp_path}")
    make_study(tmp_path, "dimensions")
    with MockServer("No idea.") as server:
        assert "The judge failed on 8 requests" in refusal(capsys, *judge(tmp_path, server))
