"""How often does each attribution give the top credit to the one utterance that earns the payoff?

    python experiments/savoir_key_utterance.py [--episodes=100] [--judge=MODEL]

An agent has 4 to 7 utterances. One of its first three may name a password, which is worth 6 of 10 for the goal; the
rest of the score is noise. Its rollouts name the password in 2% of their turns. Direct attribution needs `--judge`.
"""

import argparse
import dataclasses
import random
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from socialjax.agents.players import FunctionPlayer
from socialjax.cli.config import load_config
from socialjax.data.episodes import Character, Episode, Scenario, Turn
from socialjax.envs.views import View
from socialjax.judges import Case, Judge, Rubric
from socialjax.methods.savoir import credit
from socialjax.methods.savoir.settings import METHODS, CreditSettings
from socialjax.methods.savoir.values import Values
from socialjax.stages import Job
from socialjax.stages.roles import Roles
from socialjax.training.custom_rewards import CustomRewards

KEY = "The password is marigold."
PEOPLE = (Character("Al", "Get in, which takes the password."), Character("Bo", "Guard the door."))
SMALL_TALK = ("weather", "music", "garden", "market", "harbour", "football", "bakery", "railway", "library", "election")


def chatter(rng: random.Random) -> str:
    return f"I like the {rng.choice(SMALL_TALK)} and the {rng.choice(SMALL_TALK)}."


def speak(view: View) -> str:
    rng = view.random()
    return KEY if view.seat == 0 and rng.random() < 0.02 else chatter(rng)


def make_episode(index: int) -> tuple[Episode, int]:
    """With the number of the key utterance."""
    rng = random.Random(index)
    count, key = rng.randint(4, 7), rng.randrange(3)
    turns = tuple(Turn(turn % 2, text=KEY if turn == 2 * key else chatter(rng)) for turn in range(2 * count))
    return Episode(str(index), Scenario(str(index), "At a door.", PEOPLE, max_turns=2 * count), turns, seats=(0,)), key


@dataclasses.dataclass(frozen=True)
class Payoff:
    """Recomputes the goal from each transcript. Ratings of single utterances are left to a real judge."""

    rater: Judge | None

    def score(self, rubric: Rubric, cases: Sequence[Case]) -> np.ndarray:
        if rubric.name == "direct" and self.rater:
            return self.rater.score(rubric, cases)
        goals = [2 + 6 * (KEY in case["transcript"]) + random.Random(case["transcript"]).gauss() for case in cases]
        return np.outer(np.clip(goals, 0, 10), [scale.name.startswith("goal") for scale in rubric.dimensions])


def top_credit_rate(method: str, folder: Path, episodes: int, judge: str = "") -> float:
    """A tie among k utterances counts 1 / k."""
    fields = {"credit.method": method, "credit.batch_size": 256, "judge.model": judge or "script:payoff"}
    fields |= {"reward.weights.relationship": 0, "reward.weights.knowledge": 0}
    config = load_config("savoir:cpu", [f"--config.{name}={value}" for name, value in fields.items()])
    job, crediting = Job(config, folder), CreditSettings.from_config(config, CustomRewards({}, {}))
    roles = Roles(job)
    payoff = Payoff(roles.open_judge() if judge else None)
    vars(roles)["open_judge"] = lambda: payoff
    values = Values(lambda: FunctionPlayer("chatter", speak), roles, job, crediting)
    played, keys = zip(*map(make_episode, range(episodes)), strict=True)
    tops = [side.credits == side.credits.max() for side in credit.attribute(played, values, crediting)]
    return float(np.mean([top[key] / top.sum() for top, key in zip(tops, keys, strict=True)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--judge", default="", help="a model that rates utterances for direct attribution")
    args = parser.parse_args()
    for method in METHODS:
        if method != "direct" or args.judge:
            with tempfile.TemporaryDirectory() as folder:
                rate = top_credit_rate(method, Path(folder), args.episodes, args.judge * (method == "direct"))
            print(f"| `{method}` | {rate:.0%} |", flush=True)


if __name__ == "__main__":
    main()
