"""How well could a reward model foretell the credits of `savoir:tiny`, and what do they say of asking for nothing?

    python experiments/savoir_negotiation.py [--episodes=800] [--run=RUN ...]

The teacher's script plays the futures in place of the policy that imitates it, so no model is trained. Two credits that
share only what a predictor knows correlate at R^2, the share of their variance that the best such predictor explains.
Its correlation with them, the ceiling, is the root of that. With `--run`, a run's own reward model is scored too.

The second table shows why the ablation `shapley` can learn to ask for nothing. Without futures a history with no deal
is worth 0, so giving everything away costs nothing, and too few utterances do it for the reward model to learn better.
"""

import argparse
import collections
import dataclasses
import functools
import itertools
import random
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from socialjax.agents.players import FunctionPlayer
from socialjax.agents.rollouts import play_against
from socialjax.cli.config import load_config
from socialjax.data.episodes import Episode
from socialjax.envs.negotiation import bargains, offers, scripts
from socialjax.envs.rules import view
from socialjax.methods.savoir import credit
from socialjax.methods.savoir.histories import utterances
from socialjax.methods.savoir.settings import CreditSettings
from socialjax.methods.savoir.values import Values
from socialjax.runtime.mesh import make_mesh
from socialjax.runtime.paths import as_path
from socialjax.stages import Job
from socialjax.stages.roles import Roles
from socialjax.training.custom_rewards import CustomRewards
from socialjax.training.reward_model import RewardModel

AGENT, PARTNER = FunctionPlayer.script("varied"), FunctionPlayer.script("mixed")
FIRST_PLAY = ("episodes",)
FOLDS = 10

PerUtterance = Float[np.ndarray, "utterance"]


def played(histories: Sequence[Episode], identity: tuple[str, ...]) -> list[Episode]:
    return [episode for (episode,) in play_against(histories, AGENT, PARTNER, identity)]


def negotiations(count: int) -> list[Episode]:
    """Of the test scenarios, which no run's reward model has seen."""
    scenarios = (bargains.generate("test", index) for index in range(count))
    return played([Episode(one.id, one, seats=(index % 2,)) for index, one in enumerate(scenarios)], FIRST_PLAY)


def spoken(episodes: Sequence[Episode]) -> list[Episode]:
    """For each utterance of the agent, the history that ends with it."""
    return [episode.until(turn + 1) for episode in episodes for turn in utterances(episode, episode.seats[0])]


def values(episodes: Sequence[Episode], method: str = "savoir", seed: int = 0) -> list[PerUtterance]:
    config = load_config("savoir:tiny", [f"--config.credit.method={method}", f"--config.seed={seed}"])
    settings = CreditSettings.from_config(config, CustomRewards({}, {}))
    with tempfile.TemporaryDirectory() as folder:
        job = Job(config, folder)
        sides = credit.attribute(episodes, Values(lambda: AGENT, Roles(job), job, settings), settings)
    return [side.values for side in sides]


def with_another_partner(history: Episode, rng: random.Random) -> Episode:
    """Draws the partner's values and temperament anew, until it would have said all that it did say."""
    scenario, seat = history.scenario, 1 - history.seats[0]
    characters = list(scenario.characters)
    while True:
        worths = rng.sample(list(characters[seat].values.values()), len(scenario.items))
        # `mixed` takes its temperament from its briefing, which a secret changes without the agent's knowing.
        values = dict(zip(scenario.items, worths, strict=True))
        characters[seat] = dataclasses.replace(characters[seat], values=values, secret=str(rng.random()))
        twin = dataclasses.replace(history, scenario=dataclasses.replace(scenario, characters=tuple(characters)))
        views = {turn: view(twin.until(turn), seat, FIRST_PLAY) for turn in utterances(twin, seat)}
        if all(seen.read_turn(scripts.mixed(seen)) == twin.turns[turn] for turn, seen in views.items()):
            return twin


def values_on_another_course(histories: Sequence[Episode], seed: int) -> PerUtterance:
    """Of each history's last utterance, once the rest of the dialogue has been played anew."""
    renamed = [dataclasses.replace(history, id=str(index)) for index, history in enumerate(histories)]
    found = zip(histories, values(played(renamed, (f"again {seed}",)), seed=seed), strict=True)
    return np.array([own[len(utterances(history, history.seats[0])) - 1] for history, own in found])


def move_of(history: Episode) -> offers.Move:
    return offers.read_move(history.turns[-1], history.scenario.items)


def wording(history: Episode) -> list[float]:
    """What an utterance shows by itself: its tone, whether it accepts, and how many units it asks for."""
    text, move = history.turns[-1].text, move_of(history)
    tones = [bool(pattern.search(text)) for pattern in (scripts.POLITE, scripts.RUDE, scripts.ASKS)]
    return [1, *tones, move.accepts, sum((move.offer or {}).values())]


def wording_and_worth(history: Episode) -> list[float]:
    """Also what its deal would be worth, for which each count must be multiplied by a value from the briefing."""
    items, own = history.scenario.items, history.scenario.characters[history.seats[0]].values
    move, standing = move_of(history), offers.replay(history.turns[:-1], items).standing
    total = offers.worth(items, own)
    asked = offers.worth(move.offer, own) if move.offer else 0
    taken = offers.worth(offers.rest(standing, items), own) if move.accepts and standing else 0
    return [*wording(history), asked, asked**2 / total, taken, total * move.accepts, total]


def fitted(features: Float[np.ndarray, "utterance feature"], targets: PerUtterance) -> PerUtterance:
    """By least squares, each stretch of the utterances from all the others."""
    predicted, rows = np.empty(len(targets)), np.arange(len(targets))
    for fold in np.array_split(rows, FOLDS):
        rest = np.setdiff1d(rows, fold)
        predicted[fold] = features[fold] @ np.linalg.lstsq(features[rest], targets[rest], rcond=None)[0]
    return predicted


def kind_of(history: Episode) -> str:
    if (offer := move_of(history).offer) is None:
        return "accepts"
    own = history.scenario.characters[history.seats[0]].values
    share = offers.worth(offer, own) / offers.worth(history.scenario.items, own)
    limits = {"nothing": 0, "up to a third": 1 / 3, "up to two thirds": 2 / 3, "more": 1}
    return f"asks for {next(name for name, limit in limits.items() if share <= limit)}"


def predictions(run: Path, histories: Sequence[Episode]) -> PerUtterance:
    model = RewardModel.load(as_path(run), make_mesh())
    contexts = [view(history.until(len(history.turns) - 1), history.seats[0]) for history in histories]
    return np.concatenate(model(contexts, [history.turns[-1:] for history in histories]))


def correlation(first: PerUtterance, second: PerUtterance) -> float:
    return float(np.corrcoef(first, second)[0, 1])


def ceiling(first: PerUtterance, second: PerUtterance) -> float:
    return max(correlation(first, second), 0) ** 0.5


def with_interval(
    statistic: Callable[..., float], histories: Sequence[Episode], first: PerUtterance, second: PerUtterance
) -> str:
    """A 95% bootstrap interval over episodes."""
    rows = [list(own) for _, own in itertools.groupby(range(len(histories)), lambda row: histories[row].id)]
    rng = random.Random(0)
    draws = (np.concatenate(rng.choices(rows, k=len(rows))) for _ in range(500))
    low, high = np.quantile([statistic(first[drawn], second[drawn]) for drawn in draws], [0.025, 0.975])
    return f"{statistic(first, second):.2f} [{low:.2f}, {high:.2f}]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--episodes", type=int, default=800)
    parser.add_argument("--run", type=Path, nargs="*", default=[], help="finished runs of savoir:tiny")
    args, rng = parser.parse_args(), random.Random(0)
    episodes = negotiations(args.episodes)
    histories = spoken(episodes)
    columns = {method: np.concatenate(values(episodes, method)) for method in ("savoir", "shapley")}
    models = {f"the reward model of {run}": predictions(run, histories) for run in args.run}
    twins = {
        "the whole episode, and the partner's mind": np.concatenate(values(episodes, seed=1)),
        "the dialogue so far, and the partner's mind": values_on_another_course(histories, seed=2),
        "what the agent has seen": values_on_another_course([with_another_partner(h, rng) for h in histories], seed=3),
    }
    readers = {
        f"a linear model of the {read.__name__.replace('_', ' ')}": fitted(
            np.array(list(map(read, histories)), float), columns["savoir"]
        )
        for read in (wording_and_worth, wording)
    }
    shown = functools.partial(with_interval, histories=histories, first=columns["savoir"])
    print(f"{len(histories)} utterances\n\n| predictor | correlation with `savoir`'s credits |\n|---|---|")
    for known, twin in twins.items():
        print(f"| the best that knows {known} | {shown(ceiling, second=twin)} |")
    for name, predicted in (readers | models).items():
        print(f"| {name} | {shown(correlation, second=predicted)} |")

    columns |= models
    kinds = collections.defaultdict(list)
    for row, history in enumerate(histories):
        kinds[kind_of(history)].append(row)
    print(f"\n| the utterance | count | {' | '.join(columns)} |\n|---|---|{'---|' * len(columns)}")
    for kind, rows in sorted(kinds.items()):
        print(f"| {kind} | {len(rows)} | {' | '.join(f'{own[rows].mean():+.2f}' for own in columns.values())} |")


if __name__ == "__main__":
    main()
