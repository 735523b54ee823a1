import collections
import json
import re
import signal

import pytest

from socialjax.agents.rollouts import play
from socialjax.cli.config import load_config
from socialjax.cli.main import main
from socialjax.data.episodes import Episode
from socialjax.engine.choice import SamplerSettings
from socialjax.judges.episodes import judge_episodes
from socialjax.runtime import usage
from socialjax.runtime.errors import Unreachable
from socialjax.stages import DialogueStages, Job
from socialjax.stages.roles import Roles
from tests.methods.negotiators import SMALL, TALK, flags, metrics, verdict
from tests.mock_server import MockServer

FIELDS = {name: value for name, value in SMALL.items() if name != "grpo.steps"}


def compare(folder, *words, fields=FIELDS):
    main(["compare", *words, f"--workdir={folder}", "--seeds=1", *flags(fields)])
    return (folder / "budget.md").read_text()


def total(run):
    return sum(usage.by_stage(run).values(), collections.Counter())


def test_a_stage_keeps_what_all_its_starts_spent_but_not_its_evaluations(tmp_path):
    for amount in (3, 4):
        with pytest.raises(KeyboardInterrupt), usage.recorded(tmp_path, "grpo"):
            usage.count("tokens", amount)
            with usage.uncounted():
                usage.count("tokens", 100)
            assert total(tmp_path)[usage.UNFINISHED] == 1  # as a kill would leave it
            raise KeyboardInterrupt
    assert total(tmp_path) == {"tokens": 7}
    for stage in ("later", "grpo"):
        with usage.recorded(tmp_path, stage):
            usage.count("tokens", 10)
    assert total(tmp_path) == {"tokens": 17}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["savoir:cpu", "tsr:cpu"], "for all"),
        (["tsr:tiny", "social_r1:tiny"], "no method on dialogues"),
        (["tsr:tiny", "savoir:tiny+unifrom"], "uniform"),
        (["tsr:tiny", "ampo:tiny+modes.deepest=7"], "go from 1 to 4"),
        (["tsr:tiny+grpo.steps=3"], "The budget sets"),
        (["tsr:tiny+seed=3"], "same seeds"),
        (["tsr:tiny", "ampo:tiny+model.scratch.width=128"], "Set --config.model.scratch.width for all"),
        (["tsr:tiny", "--judge_calls=5000000"], "ask no judge"),
    ],
)
def test_a_mistake_in_any_method_is_refused_before_the_first_trains(tmp_path, capsys, words, message):
    with pytest.raises(SystemExit):
        compare(tmp_path, *words, *["--tokens=5000000"] * ("--" not in words[-1]), fields={})
    assert message in capsys.readouterr().err and not list(tmp_path.glob("*/seed-0"))


@pytest.mark.slow
def test_each_method_takes_the_steps_that_its_budget_pays_for(tmp_path):
    """A step of AMPO has 2 x 2 samples. One of TSR has as many plans with 2 responses each, after 4 games."""
    methods = "ampo:tiny", "tsr:tiny+planning.contexts=4+planning.responses=2"
    fields = FIELDS | {"eval.validation_size": 4, "sampler.max_new_tokens": 24}
    table = compare(tmp_path, *methods, "--rollouts=30", fields=fields)
    ampo, tsr = sorted(tmp_path.glob("*/seed-0"))
    assert [(len(metrics(run, "grpo")), total(run)["rollouts"]) for run in (ampo, tsr)] == [(7, 28), (2, 28)]
    assert total(ampo)["tokens"] == round(sum(4 * step["length"] for step in metrics(ampo, "grpo")))
    assert re.search(r"fine-tuning .*\| 0 \| 0 \| 0 \| 0 \|", table) and re.search(r"\| 7 \| \S+ \| 28 \| 0 \|", table)
    assert "over the budget" not in table and compare(tmp_path, *methods, "--rollouts=30", fields=fields) == table

    assert "over the budget" in compare(tmp_path, *methods, "--rollouts=20", fields=fields)
    table = compare(tmp_path, methods[0], "--rollouts=41", fields=fields)
    assert table.count("has not used its budget") == 1 and re.search(r"tsr\S* has not used", table)
    assert len(metrics(ampo, "grpo")) == 10 and json.loads((ampo / "results.json").read_text())["scores"]["grpo"]


@pytest.mark.slow
@pytest.mark.parametrize("fault", [None, "an outage in step 3", "SIGTERM in step 4"])
def test_steps_that_grow_dearer_do_not_overrun_the_budget(tmp_path, monkeypatch, fault):
    """The first step has 4 rollouts, from which the next 8 seem to fit. Each of those has 40."""
    sample, pending = DialogueStages.sample, [fault]

    def dearer(self, policy, contexts, step, round_):
        usage.count("rollouts", 36 * (step > 1))
        if pending == ["an outage in step 3"] and step == 3:
            raise Unreachable(pending.pop())
        if pending == ["SIGTERM in step 4"] and step == 4:
            pending.pop()
            signal.raise_signal(signal.SIGTERM)
        return sample(self, policy, contexts, step, round_)

    monkeypatch.setattr(DialogueStages, "sample", dearer)
    if fault:
        with pytest.raises(SystemExit):
            compare(tmp_path, "ampo:tiny", "--rollouts=124")
    table = compare(tmp_path, "ampo:tiny", "--rollouts=124")
    (run,) = tmp_path.glob("*/seed-0")
    assert (len(metrics(run, "grpo")), total(run)["rollouts"]) == (4, 124) and "over the budget" not in table
    assert (run / "evals" / "grpo_4.jsonl").exists() and compare(tmp_path, "ampo:tiny", "--rollouts=124") == table


def test_the_counts_of_served_roles_are_what_their_server_saw(tmp_path):
    def reply(body):
        return verdict(lambda *_: 0)(body) if "response_format" in body else "Hello there."

    with MockServer(reply) as server:
        fields = {
            f"{role}.{name}": x for role in ("teacher", "judge") for name, x in (("model", "m"), ("url", server.url))
        }
        roles = Roles(Job(load_config("ampo:tiny", flags(fields)), tmp_path))
        with usage.recorded(tmp_path, "episodes"):
            played = play([Episode("talk", TALK)], [roles.open(roles.teacher, SamplerSettings(8))] * 2, (0,), futures=3)
            judge_episodes(roles.open_judge(), played[:1])
    spent = total(tmp_path)
    assert (spent["rollouts"], spent["judge_calls"]) == (3, 1)
    assert spent["tokens"] >= 3 * TALK.max_turns or spent[usage.UNREPORTED] == 3 * TALK.max_turns
