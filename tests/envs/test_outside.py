"""Games from outside the package: the protocol, its check, and every command on them."""

import dataclasses
import io
import re
import textwrap
from pathlib import Path

import pytest

import socialjax
from experiments.auction import Auction
from socialjax.agents.players import FunctionPlayer
from socialjax.agents.rollouts import play
from socialjax.cli.config import load_config
from socialjax.cli.main import main
from socialjax.envs import Character, Conversation, Environment, Scenario, View, check_environment, outside, rules
from socialjax.envs.plans import read_plan
from socialjax.envs.sources import load_episodes
from socialjax.methods.savoir.histories import history
from socialjax.methods.savoir.utility import Utility
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_json, read_lines
from socialjax.training.custom_rewards import CustomRewards
from tests.manual.pages import blocks
from tests.methods.negotiators import SMALL, flags, metrics, train, verdict
from tests.mock_server import MockServer, prompt_of

ROOT = Path(__file__).parents[2]
AUCTION = f"env:{ROOT / 'experiments' / 'auction.py'}:Auction"

# All six methods, on a state and tasks of its own, and without our base class.
NIM = """
import dataclasses

@dataclasses.dataclass(frozen=True)
class Pile:
    stones: int
    seat: int = 0

class Nim:
    seats = 3
    def tasks(self, split): return [Pile(n) for n in ((4, 5, 6) if split == "test" else range(7, 30))]
    def start(self, task): return task
    def to_act(self, state): return state.seat if state.stones else None
    def observe(self, state, seat): return [{"role": "user", "content": f"{state.stones} left."}]
    def step(self, state, text):
        again = text == "2"
        return Pile(max(state.stones - 1 - again, 0), state.seat if again else (state.seat + 1) % 3)
    def score(self, state): return [{"points": seat == state.seat, "seat": seat} for seat in range(3)]
"""


def source(folder, code, name="Game"):
    (folder / "game.py").write_text(f"import random\nfrom socialjax.envs import *\n{textwrap.dedent(code)}")
    return f"env:{folder / 'game.py'}:{name}"


def evaluate(folder, *words):
    main(["eval", f"--workdir={folder}", *words])
    return read_json(folder / "results.json")["scores"], read_lines(folder / "episodes.jsonl")


def test_points_are_the_games_own_and_bids_stay_sealed():
    (task,) = load_episodes(AUCTION, limit=1)
    values, prompts = outside.task(task.scenario.env_class, task.scenario.env_task), []

    def bidder(bids):
        return FunctionPlayer(
            "f", lambda view: prompts.append(view.messages()) or f"<think>Hm</think>I bid {next(bids)}."
        )

    (played,) = play([task], [bidder(iter([3, 0, 7])), bidder(iter([2, 4, 7]))], ())
    assert rules.computed_scores(played) == [{"points": values[0][0] - 3}, {"points": values[1][1] - 4}]
    assert "3" not in str(prompts[1][1:]) and "They bid 3" in str(prompts[3]) and "Hm" not in str(prompts)
    assert [turn.private for turn in rules.state_of(played).turns] == [""] * 6


def test_the_six_methods_suffice(tmp_path):
    with MockServer(lambda body: "2" if "5 left" in prompt_of(body) else "1") as server:
        words = [f"--data={source(tmp_path, NIM, 'Nim')}", "--model=m", f"--url={server.url}"]
        scores, episodes = evaluate(tmp_path / "e", *words)
    assert [[turn["seat"] for turn in episode["turns"]] for episode in episodes] == [
        [0, 1, 2, 0],
        [0, 0, 1, 2],
        [0, 1, 1, 2, 0],
    ]
    assert [[seat["points"] for seat in episode["scores"]] for episode in episodes] == [[0, 1, 0], [1, 0, 0], [0, 1, 0]]
    assert scores["dimensions"]["seat"]["seat_2"]["mean"] == 2 and scores["endings"] == {"finished": 3}


def test_a_coalition_skips_the_moves_that_are_then_out_of_turn(tmp_path):
    moves = iter("121111")
    start = load_episodes(source(tmp_path, NIM, "Nim"), split="train")[0]
    (played,) = play([start], [FunctionPlayer("f", lambda _: next(moves))] * 3, ())
    assert [turn.seat for turn in played.turns] == [0, 1, 1, 2, 0, 1]
    assert [turn.seat for turn in history(played, 1, [True, False, True]).turns] == [0, 1, 1]
    assert [turn.seat for turn in history(played, 1, [False, False, False]).turns] == [0]


def test_an_audience_and_a_judges_own_dimension(tmp_path):
    code = """
    class Game(Environment):
        seats, max_turns = 3, 6
        dimensions = [Dimension("tact", "spares the others' feelings", 1, 4)]
        def brief(self, task, seat): return f"You are number {seat}."
        def audience(self, state, text): return [2] if len(state.turns) == 0 else None
    """

    def speak(body):
        return (
            "MARKER"
            if "You begin" in prompt_of(body) and "number 0" in str(body) and "MARKER" not in str(body)
            else "Hi."
        )

    with MockServer(speak) as model, MockServer(verdict(lambda _, key: int(key[-1]))) as judge:
        words = [f"--data={source(tmp_path, code)}", "--model=m", f"--url={model.url}", "--limit=1"]
        scores, (episode,) = evaluate(tmp_path / "e", *words, "--judge.model=j", f"--judge.url={judge.url}")
    heard = {re.search(r"number (\d)", str(body))[1] for body in model.bodies if "MARKER" in str(body)}
    assert heard == {"0", "2"} and episode["turns"][0]["to"] == [2]
    assert episode["scores"] == [{"tact": 1}, {"tact": 2}, {"tact": 3}] and list(scores["dimensions"]) == ["tact"]


class Sound(Environment):
    max_turns = 4

    def brief(self, task, seat):
        return "Talk."

    def score(self, state):
        return [1, 2]


def mutating_step(self, state, text):
    state.task.append(text)
    return Environment.step(self, state, text)


COUNT = iter(range(10**6))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"tasks": lambda *_: [next(COUNT)]}, r"tasks\('train'\) gives other tasks the second time"),
        ({"brief": lambda *_: f"Luck: {next(COUNT)}"}, "observe gives something else when the turns .* a second time"),
        ({"score": lambda *_: [next(COUNT), 0]}, "score gives something else"),
        ({"moves": lambda *_: {"Go.": str(next(COUNT))}}, "moves gives other moves"),
        ({"moves": lambda *_: ["Go."]}, "moves must return texts by their strategies"),
        ({"moves": lambda *_: {"Go.": []}}, "moves must return texts by their strategies"),
        ({"moves": lambda *_: {"Go.": ["Left.", 2]}}, "moves must return texts by their strategies"),
        ({"moves": lambda *_: {"Go.": {"Left.", "Right."}}}, "moves must return texts by their strategies"),
        (
            {
                "start": lambda self, task: Environment.start(self, []),
                "step": mutating_step,
                "brief": lambda self, task, seat: f"So far: {task}",
            },
            "step changes the state that it is given",
        ),
        ({"score": lambda *_: [1]}, "a number for each of the 2 seats"),
        ({"score": lambda *_: [{"won": 1}] * 2}, 'holds "points"'),
        ({"to_act": lambda *_: 2}, "to_act returned 2, and there are 2 seats"),
        ({"brief": lambda *_: ""}, "Write that method, or brief"),
        ({"observe": lambda *_: "Talk."}, "observe must return"),
        ({"max_turns": 60, "score": lambda *_: {0: 1, 1: 0}}, "score returned"),
        ({"score": lambda *_: [{"points": 1, "Win Rate": 1}] * 2}, "a score is called 'Win Rate'"),
        ({"seats": 0}, "seats must be a whole number"),
    ],
)
def test_the_check_names_the_method_at_fault(members, message):
    check_environment(Sound())
    with pytest.raises(UserError, match=f"In the environment Faulty, .*{message}"):
        check_environment(type("Faulty", (Sound,), members)())


def test_a_strategy_may_have_several_texts():
    moves = {"Bid low.": ["I bid 1.", "I bid 2."], "Bid high.": "I bid 9."}
    game = type("Bids", (Sound,), {"moves": lambda *_: moves})()
    check_environment(game)
    views = [View((number,), 0, "", [], game, game.start(0)) for number in range(40)]
    turns = [seen.read_turn(game.all_scripts()["varied"](seen)) for seen in views]
    drawn = {(read_plan(turn.private).strategy, turn.text) for turn in turns}
    assert drawn == {("Bid low.", "I bid 1."), ("Bid low.", "I bid 2."), ("Bid high.", "I bid 9.")}

    seen, texts = views[0], ("I bid 1.", "I bid 2.", "I bid 9.", "I bid")
    assert [game.adherence(seen, "Bid low.", seen.read_turn(text)) for text in texts] == [1, 1, 0, 0]
    assert [game.adherence(seen, "Bid high.", seen.read_turn(text)) for text in texts] == [0, 0, 1, 0]
    assert [game.free_text(seen, seen.read_turn(text)) for text in texts] == [[], [], [], ["I bid"]]


def test_a_dataclass_with_scripts_gets_its_tags_and_is_not_played_again(tmp_path):
    heard = []

    @dataclasses.dataclass
    class Tagged(Sound):
        scripts = {"mine": lambda view: heard.append(view.seat) or "<answer>4</answer>"}

        def brief(self, task, seat):
            return "\n  Answer in tags.\n"

        def moves(self, state):
            return {"Say three.": "<answer>3</answer>"}

        def is_valid(self, state):
            return state.turns[-1].text.startswith("<answer>")

    game = Tagged()
    for _ in range(2):
        run = socialjax.evaluate("script:mine", data=game, workdir=tmp_path, limit=1, partner_model="script:mixed")
    assert heard == [0, 0, 1, 1] and run.results["scores"]["turns"]["invalid_moves"] == 0


def test_a_conversation_of_ones_own_keeps_its_audience_and_its_limit(tmp_path):
    class Whispers(Conversation):
        max_turns, dimensions = 4, ()

        def tasks(self, split):
            return [Scenario(split, split, [Character(name, "Talk.") for name in ("Al", "Bo", "Cy")])]

        def audience(self, state, text):
            return [1] if not state.turns else None

        def score(self, state):
            return [len(state.turns)] * 3

    with MockServer(
        lambda body: "MARKER" if "You begin" in str(body) and "You are Al" in str(body) else "Hi."
    ) as server:
        (episode,) = socialjax.evaluate("m", url=server.url, data=Whispers, workdir=tmp_path).records
    assert episode["scores"] == [{"points": 4}] * 3
    assert ["MARKER" in str(body) for body in server.bodies] == [False, True, False, True]


def test_a_judged_game_without_points_is_worth_its_dimensions(tmp_path):
    code = NIM.replace("seats = 3", "seats, dimensions = 3, [Dimension('tact', 'is tactful', 0, 5)]")
    (task,) = load_episodes(source(tmp_path, code + "    def score(self, state): return []", "Nim"), limit=1)
    assert Utility({"points": 1}, CustomRewards({}, {}))(task, {"tact": 3}) == 3


def test_tasks_that_are_in_both_splits_are_refused(tmp_path):
    config = load_config("savoir:tiny")
    config.data.train = type("Same", (Auction,), {"tasks": lambda self, split: Auction.tasks(self, "test")})
    config.data.eval = config.data.train
    with pytest.raises(UserError, match="holds scenarios of"):
        socialjax.train(config, tmp_path)


def test_the_test_tasks_replace_only_a_presets_own_data():
    assert load_config("savoir:tiny", flags({"data.train": AUCTION})).data.eval == f"{AUCTION}:test"
    given = {"data.train": AUCTION, "data.eval": "negotiation:test"}
    assert load_config("savoir:tiny", flags(given)).data.eval == "negotiation:test"


def test_a_file_runs_no_code_and_its_game_can_be_named(tmp_path, monkeypatch, capsys):
    scores, _ = evaluate(tmp_path / "e", f"--data={AUCTION}", "--model=script:mixed", "--limit=3")
    monkeypatch.setattr(outside, "_loaded", {})
    main(["report", str(tmp_path / "e"), f"--to={tmp_path / 'report'}"])
    assert not outside._loaded and "valid turns" in capsys.readouterr().out
    saved = tmp_path / "e" / "episodes.jsonl"
    with pytest.raises(SystemExit, match="2"):
        evaluate(tmp_path / "again", f"--data={saved}")
    assert "Append ::env=FILE.py:Auction" in capsys.readouterr().err
    assert evaluate(tmp_path / "named", f"--data={saved}::env={AUCTION.removeprefix('env:')}")[0] == scores


def test_an_edited_game_is_not_resumed(tmp_path, capsys):
    code = (ROOT / "experiments" / "auction.py").read_text()
    words = [f"--data={source(tmp_path, code, 'Auction')}", "--model=script:mixed", "--limit=1"]
    evaluate(tmp_path / "e", *words)
    source(tmp_path, code.replace("- max(bids)", "- min(bids)"))
    with pytest.raises(SystemExit, match="2"):
        evaluate(tmp_path / "e", *words)
    assert "the contents of env:" in capsys.readouterr().err


def test_attribute_plays_the_tasks_and_credits_sum_to_what_was_gained(tmp_path):
    fields = {"model.name": "script:mixed", "partner.model": "script:mixed", "credit.method": "shapley"}
    main(
        [
            "attribute",
            "--config=savoir:tiny",
            f"--episodes={AUCTION}",
            "--limit=2",
            f"--workdir={tmp_path}",
            *flags(fields),
        ]
    )
    played = {episode.id: episode for episode in load_episodes(str(tmp_path / "episodes.jsonl"))}
    sides = read_lines(tmp_path / "credits.jsonl")
    assert len(sides) == 4
    for side in sides:
        points = rules.computed_scores(played[side["episode"]])[side["seat"]]["points"]
        assert sum(row["value"] for row in side["utterances"]) == pytest.approx(points, abs=1e-3)


def test_a_person_sees_what_the_seat_observes(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("I bid 9.\nMine!\nI bid 0.\n"))
    main(["chat", f"--data={AUCTION}", "--model=script:varied", "--seat=1"])
    output = capsys.readouterr().out
    assert output.index("The vase is worth") < output.index("They bid") and "strategy" not in output
    assert output.count("no legal move") == 1 and "Points: Player 0" in output and output.count("The clock") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "fields"),
    [
        ("savoir", {"episodes.count": 400, "heads.steps": 150, "heads.optimizer.decay_steps": 140}),
        ("tsr", {"episodes.count": 200, "planning.contexts": 64}),
    ],
)
def test_both_methods_learn_the_auction(tmp_path, method, fields):
    fields = fields | {"model.scratch.layers": 1, "model.scratch.width": 32, "sft.steps": 400, "sft.batch_size": 8}
    fields |= {"sft.optimizer.decay_steps": 380, "grpo.steps": 20, "grpo.optimizer.learning_rate": 2e-3}
    results = train(f"{method}:tiny", tmp_path, fields | {"data.train": AUCTION, "eval.validation_size": 0})
    assert results["grpo_gain"]["low"] > 0 and len(metrics(tmp_path, "grpo")) == 20


def test_tsr_asks_for_a_judge_where_a_game_lists_no_moves(tmp_path):
    roles = {"teacher.model": "m", "teacher.url": "http://127.0.0.1:1/v1", "partner.model": ""}
    config = load_config("tsr:tiny", flags(SMALL | roles | {"data.train": source(tmp_path, NIM, "Nim")}))
    with pytest.raises(UserError, match="lists no moves"):
        socialjax.train(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_manuals_game(tmp_path):
    code = blocks("environments")[0].code
    scores, episodes = evaluate(
        tmp_path / "e", f"--data={source(tmp_path, code, 'Commons')}", "--model=script:mixed", "--limit=5"
    )
    assert scores["dimensions"]["points"]["both"]["count"] == 15 and all(len(e["turns"]) == 6 for e in episodes)
