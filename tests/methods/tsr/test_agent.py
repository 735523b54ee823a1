"""The two-level agent and its rollout, on a stand-in for the sampler that writes what a test tells it to."""

import contextlib
import dataclasses
import io

import numpy as np
import pytest

from socialjax.agents import players
from socialjax.agents.planning import PlanningPlayer
from socialjax.agents.players import FunctionPlayer
from socialjax.agents.rollouts import play
from socialjax.cli.config import load_config
from socialjax.cli.main import main
from socialjax.data.episodes import Episode
from socialjax.engine.choice import SamplerSettings
from socialjax.engine.requests import Completion
from socialjax.envs.plans import TAGS, read_plan
from socialjax.judges.episodes import judges_case
from socialjax.methods.tsr import rollout, warm_start
from socialjax.methods.tsr.scores import Scorer
from socialjax.methods.tsr.settings import RewardSettings
from socialjax.model import scratch
from socialjax.model.policy import PolicySettings, load_policy
from socialjax.runtime.errors import UserError
from socialjax.runtime.metrics import Stopwatch
from socialjax.stages import DialogueStages, GoalScores, Job
from socialjax.stages.opening import open_training
from socialjax.stages.tasks import Moment
from socialjax.training.groups import describe
from tests.methods.negotiators import BARGAIN, SMALL, TALK, episode, flags, metrics, train, verdict
from tests.mock_server import MockServer, Response, prompt_of

PLAN = "<think>THOUGHT</think>\n<strategy>STRATEGY</strategy>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    scratch.create(path, scratch.ScratchSize(1, 16, 1, 300), [], TAGS, 0)
    return path


@pytest.fixture(scope="module")
def policy(folder):
    return load_policy(folder, PolicySettings(), None)


def completion(policy, text):
    tokens = policy.chat.reply(text)
    return Completion(tokens, [0.0] * len(tokens), False)


@pytest.fixture
def writes(policy, monkeypatch):
    """Has the policy write one plan and one response each turn. Returns the prompts that it is given."""

    def install(plan, response):
        seen = []

        def generate(self, prompts, *_):
            texts = {row: policy.chat.decode(prompt) for row, prompt in prompts.items()}
            seen.extend(texts.values())
            return {
                row: completion(policy, response if t.endswith("</strategy>") else plan) for row, t in texts.items()
            }

        monkeypatch.setattr(players.Seat, "generate", generate)
        return seen

    return install


@contextlib.contextmanager
def opened(config, folder, plan_tokens):
    with open_training(config.to_dict(), folder, []):
        yield DialogueStages(Job(config, folder), plan_tokens)


def meet(policy, seat):
    heard = []
    seats = [FunctionPlayer("partner", lambda view: heard.append(repr(view)) or "Go on.")]
    seats.insert(seat, PlanningPlayer("agent", policy, SamplerSettings(64), plan_tokens=64))
    (played,) = play([Episode("e", TALK)], seats, ())
    return played, " ".join([*heard, *judges_case(played).values()])


@pytest.mark.parametrize("seat", [0, 1])
def test_execution_sees_no_thought_and_others_see_only_the_response(policy, writes, seat):
    prompts = writes(PLAN, "<response>SPEECH</response>")
    played, others = meet(policy, seat)
    assert [(turn.text, turn.private) for turn in played.turns if turn.seat == seat] == [("SPEECH", PLAN)] * 2
    assert [(prompt.count("THOUGHT"), prompt.count("STRATEGY")) for prompt in prompts] == [(0, 0), (0, 1)] * 2
    assert prompts[1] == prompts[0] + "<strategy>STRATEGY</strategy>"
    assert "SPEECH" in others and "THOUGHT" not in others and "STRATEGY" not in others


@pytest.mark.parametrize(
    ("plan", "response"),
    [
        ("<think>THOUGHT", "<response>Hi.</response>"),
        ("<strategy><think>THOUGHT</think></strategy>", "<response>Hi.</response>"),
        (f"{PLAN}<think>THOUGHT</think><strategy>x</strategy>", "<response>Hi.</response>"),
        (PLAN, "STRATEGY, so <response>Hi.</response>"),
        (PLAN, "<response><strategy>STRATEGY</response>"),
        (PLAN, "STRATEGY"),
    ],
)
def test_a_malformed_level_passes_nothing_on(policy, writes, plan, response):
    prompts = writes(plan, response)
    played, others = meet(policy, 0)
    assert played.turns[0].malformed and "THOUGHT" not in others + "".join(prompts) and "STRATEGY" not in others


def test_a_planner_may_first_think_in_markers_of_its_own(policy, writes):
    writes(f"[THINK]OWN[/THINK]{PLAN}", "[THINK]OWN[/THINK]<response><reasoning>OWN</reasoning>SPEECH</response>")
    played, others = meet(policy, 0)
    assert played.turns[0].text == "SPEECH" and "OWN" not in others


def test_chat_shows_the_plan_only_when_asked(folder, writes, monkeypatch, capsys):
    writes(PLAN, "<response>SPEECH</response>")
    for extra in ([], ["--show_plan"]):
        monkeypatch.setattr("sys.stdin", io.StringIO("Hello.\n"))
        main(["chat", f"--model={folder}", "--max_plan_tokens=64", *extra])
        shown = capsys.readouterr().out
        assert "SPEECH" in shown and ("THOUGHT" in shown) == bool(extra)


def roll_out(tmp_path, monkeypatch, policy, history, plans, responses, fields):
    """The one group of `history`, had the policy written these plans, and these responses to each."""

    class Written:
        texts = iter([[plans], [[f"<response>{text}</response>" for text in own] for own in responses]])

        def complete(self, *_):
            return [[completion(policy, text) for text in own] for own in next(self.texts)]

        def stream(self, *_, **__):
            return enumerate(self.complete())

    monkeypatch.setattr(rollout, "Engine", lambda *_: Written())
    sizes = {"grpo.prompts": 1, "grpo.group_size": len(plans), "data.train": "negotiation:validation"}
    config = load_config("tsr:tiny", flags(sizes | fields))
    with opened(config, tmp_path, plan_tokens=200) as dialogues:
        scorer = Scorer(dialogues, RewardSettings.from_config(config, dialogues.rewards))
        collect = rollout.TwoLevelRollout(dialogues, [Moment(history, None)], scorer, len(responses[0]))
        return collect(policy, 1, 0, Stopwatch())[0]


def judge_by_marks(prompt, key):
    """A response `goal=7 fit=3` gets those scores, the opening has 4, and a strategy gets its length."""
    section = {"goal": "transcript", "adherence": "response", "completeness": "strategy"}[key]
    text = prompt.partition(f"<{section}>\n")[2].partition("\n")[0]
    assert "THOUGHT" not in prompt and (key != "goal" or "<strategy>" not in prompt)
    if key == "completeness":
        return len(text)
    mark = text.partition("goal=" if key == "goal" else "fit=")[2][:1]
    return int(mark) if mark.isdigit() else 4 if not text else None


@pytest.mark.parametrize(
    ("mode", "varying", "level"),
    [
        ("gate", [0.25, 10 / 12, 7 / 12, 11 / 12], [0.1, 0.2, 0.3, 0.4]),
        ("goal", [0.25, 10 / 12, 7 / 12, 11 / 12], [0.75, 0.75, 0.75, 10 / 12]),
        ("adherence", [0.1, 0.2, 0.3, 0.4], [0.1, 0.2, 0.3, 0.4]),
        ("mix", [0.175, 31 / 60, 53 / 120, 79 / 120], [0.425, 0.475, 0.525, 37 / 60]),
    ],
)
def test_a_judges_scores_become_both_levels_rewards(tmp_path, monkeypatch, policy, mode, varying, level):
    plans = [PLAN.replace("STRATEGY", "long"), PLAN.replace("STRATEGY", "longer"), "no plan"]
    goals = [(2, 8, 5, 9), (7, 7, 7, 8), (9, 9, 9, 9)]
    responses = [[f"goal={goal} fit={fit}" for fit, goal in enumerate(own, 1)] for own in goals]
    with MockServer(verdict(judge_by_marks)) as judge:
        fields = {"judge.model": "j", "judge.url": judge.url, "reward.response": mode}
        group = roll_out(tmp_path, monkeypatch, policy, episode(TALK), plans, responses, fields)
    np.testing.assert_allclose([one.rewards for one in group.branches], [varying, level, [np.nan] * 4], atol=1e-6)
    np.testing.assert_allclose([one.metrics["gate/goal"] for one in group.branches], [1, 0, np.nan])
    terms = np.array([[0.4, 0.6, 0], [31 / 48, 37 / 48, 0]])
    standard = (terms - terms.mean(1, keepdims=True)) / terms.std(1, ddof=1, keepdims=True)
    np.testing.assert_allclose(group.advantages, standard.mean(0), atol=1e-4)
    assert "THOUGHT" not in policy.chat.decode(group.branches[0].prompt)


def test_in_a_negotiation_the_scores_are_computed(tmp_path, monkeypatch, policy):
    """The last turn: 5 of 12 points by accepting, as the varied script sometimes does, and none otherwise."""
    history = episode(dataclasses.replace(BARGAIN, max_turns=3), "Thanks a lot.", "Offer: I get 1 tea, 2 rice.")
    plans = [PLAN.replace("STRATEGY", "Be polite. Accept their offer."), PLAN.replace("STRATEGY", "Be harsh.")]
    responses = [
        ["Please. Accept.", "No.", "Offer: I get 9 tea."],
        ["Greedy. Accept.", "Thanks a lot. Accept.", "Accept."],
    ]
    said, grams = (len(policy.chat.encode(text)) - 3 for text in ("Thanks a lot.", "Thanks a lot. Accept."))
    before, after = GoalScores(None).prospects(history), 10 * 5 / 12
    assert 0 < before < after / 2
    for goal, earned in [("progress", ((after - before) / (10 - before) + 1) / 2), ("episode", after / 10)]:
        group = roll_out(tmp_path / goal, monkeypatch, policy, history, plans, responses, {"reward.goal": goal})
        np.testing.assert_allclose([one.rewards for one in group.branches], [[earned, 0, 0], [0.5, 0, 0]], atol=1e-6)
        assert group.terms["completeness"].tolist() == [1, 0.5]
        assert group.branches[1].terms["repetition"].tolist() == [0, pytest.approx(said / grams), 0]


def test_the_wording_of_an_offer_is_no_repetition(tmp_path, monkeypatch, policy):
    def share(part, text):
        return (len(policy.chat.encode(part)) - 3) / (len(policy.chat.encode(text)) - 3)

    remark = share("Please hear me out.", "Please hear me out. Offer: I get 2 tea, 0 rice.")
    history = episode(BARGAIN, "Please hear me out. Offer: I get 2 tea, 1 rice.", "Why so much? Offer: I get 2 rice.")
    shares = {
        "Why so much? Offer: I get 2 tea, 0 rice.": 0,  # the partner's words are not the agent's
        "Why so much? Offer: I get 2 tea, 1 rice.": 0,  # holding firm
        "Please hear me out. Offer: I get 2 tea, 0 rice.": remark,
        "Offer: I get 1 tea, 1 rice. Please hear me out.": remark,
        "Please hear me out.": 1,
        "Please hear me out. Offer: I get 2 tea, 1 rice.": 1,
    }
    plans, responses = [PLAN.replace("STRATEGY", "Be polite. Try any split.")] * 2, [list(shares)] * 2
    fields = {"reward.response": "adherence"}
    group = roll_out(tmp_path / "spared", monkeypatch, policy, history, plans, responses, fields).branches[0]
    assert group.terms["repetition"].tolist() == pytest.approx(list(shares.values()))
    assert group.rewards.tolist() == pytest.approx([0.5, 0.5, 1 - remark, 1 - remark, 0, 0])

    fields |= {"reward.spare_moves": False}
    group = roll_out(tmp_path / "counted", monkeypatch, policy, history, plans, responses, fields).branches[0]
    assert group.terms["repetition"][1] == pytest.approx(share(" Offer: I get 2 tea, 1 rice.", responses[0][1]))


def test_a_terms_mean_counts_only_what_it_scored(tmp_path, monkeypatch, policy):
    plans, responses = [PLAN.replace("STRATEGY", "ten chars!"), "no plan"], [["goal=9 fit=7", "", ""]] * 2
    with MockServer(verdict(judge_by_marks)) as judge:
        fields = {"judge.model": "j", "judge.url": judge.url}
        group = roll_out(tmp_path, monkeypatch, policy, episode(TALK), plans, responses, fields)
    means = {"goal": 11 / 12, "adherence": 0.7, "completeness": 1, "format": 1 / 3, "plan_format": 0.5}
    means |= {"response": 0.7 / 3, "plan_goal": 11 / 36}  # rewards, of which a malformed response gets 0
    assert {name: describe([group])[f"reward/{name}"] for name in means} == pytest.approx(means)


def test_a_teacher_writes_plans_for_logged_turns_once(tmp_path):
    def teach(body):
        if "Sell." in body["messages"][1]["content"] and "Deal." in body["messages"][1]["content"]:
            return Response("The request was flagged.", status=400)
        return "Be <response> firm." if "one sentence" in prompt_of(body) else "They hurry."

    logged = [episode(TALK, "Fifty?", "Sixty.", "Fine.", "Deal.", seats=(0, 1))]
    with MockServer(teach) as teacher:
        fields = {"teacher.model": "t", "teacher.url": teacher.url, "data.train": "negotiation:validation"}
        for _ in range(2):
            with opened(load_config("tsr:tiny", flags(fields)), tmp_path, plan_tokens=30) as dialogues:
                (planned,) = warm_start.with_plans(dialogues, logged)
    assert [read_plan(turn.private) for turn in planned.turns] == [("They hurry.", "Be firm.")] * 3 + [None]
    assert len(teacher.bodies) == 3 * 2 + 2  # the refusal is tried again
    assert not any("Buy." in str(body) and "Sell." in str(body) for body in teacher.bodies)


def test_a_teacher_that_only_thinks_ends_the_run_and_names_the_limit(tmp_path):
    with MockServer(Response("<think>Hm", finish_reason="length")) as teacher:
        fields = {"teacher.model": "t", "teacher.url": teacher.url, "data.train": "negotiation:validation"}
        run = opened(load_config("tsr:tiny", flags(fields)), tmp_path, plan_tokens=30)
        with run as dialogues, pytest.raises(UserError, match=r"limit of 10 tokens.*planning\.max_new_tokens"):
            warm_start.with_plans(dialogues, [episode(TALK, "Fifty?")])


@pytest.mark.slow
def test_a_run_resumes_and_its_model_plans_in_eval(tmp_path):
    # So small a model makes a valid offer only one time in four, so a step needs many samples to have a gradient.
    fields = SMALL | {"planning.contexts": 16, "grpo.prompts": 16, "planning.responses": 2, "sft.steps": 200}
    fields |= {"sft.optimizer.learning_rate": 0.01, "grpo.steps": 2, "sampler.temperature": 0.5}
    whole = train("tsr:tiny", tmp_path / "whole", fields)
    for steps in (1, 2):
        resumed = train("tsr:tiny", tmp_path / "broken", fields | {"grpo.steps": steps, "reuse": tmp_path / "whole"})
    assert resumed == whole and metrics(tmp_path / "broken") == metrics(tmp_path / "whole")
    first = metrics(tmp_path / "whole", "grpo")[0]
    assert first["reward/plan_format"] > 0 and first["gate/goal"] + first["gate/adherence"] == 1
    assert first["sampler_gap"] < 1e-4 and first["kl"] < 1e-9 and first["grad_norm"] > 0

    options = ["--data=negotiation:test", "--limit=4", "--max_turns=3", "--model=script:fair", "--batch_size=4"]
    main(["eval", f"--partner.model={tmp_path / 'whole'}", f"--workdir={tmp_path / 'e'}", *options])
    assert "<strategy>" in (tmp_path / "e" / "episodes.jsonl").read_text()
