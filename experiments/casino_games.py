"""Tabulates SAVOIR's game on real CaSiNo dialogues, for `shapley_estimators.py --games`.

    python experiments/casino_games.py --to=games.jsonl [--part=tuning]

Every coalition's history is played on by `script:varied`, which is random, against `script:mixed`. All sizes of
coalition weigh the same in a Shapley value, so all get as many rollouts: that makes the true values precise.
"""

import argparse
import dataclasses
import math
from pathlib import Path

from socialjax.agents.players import FunctionPlayer
from socialjax.agents.rollouts import play_against
from socialjax.data.episodes import Episode
from socialjax.envs.negotiation import offers
from socialjax.envs.negotiation.game import SCRIPTS
from socialjax.envs.sources import load_episodes
from socialjax.methods.savoir.histories import history, utterances
from socialjax.runtime.files import write_lines

# Sides of dialogues for each number of utterances. Long ones are rarer, and each utterance doubles the cost.
GAMES = {6: 6, 7: 12, 8: 12, 9: 8, 10: 5, 11: 2, 12: 2}
PARTS = ("tuning", "test")  # every other dialogue
LEAST_REPEATS = 4


def tabulate(episode: Episode, seat: int, rollouts_per_size: int) -> dict:
    """Points on a scale from 0 to 10. Player i is bit i of a coalition's index."""
    n, scenario = len(utterances(episode, seat)), episode.scenario
    most = offers.worth(scenario.items, scenario.characters[seat].values)
    agent, partner = (FunctionPlayer(name, SCRIPTS[name]) for name in ("varied", "mixed"))
    values = []
    for mask in range(2**n):
        kept = dataclasses.replace(history(episode, seat, [bool(mask >> i & 1) for i in range(n)]), id=str(mask))
        repeats = max(rollouts_per_size // math.comb(n, mask.bit_count()), LEAST_REPEATS)
        (futures,) = play_against([kept], agent, partner, (episode.id,), repeats)
        values.append([10 * offers.points(scenario, future.turns)[seat] / most for future in futures])
    return {"n": n, "values": values}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--to", type=Path, required=True)
    parser.add_argument("--part", choices=PARTS, default="test", help="which half of casino:train")
    parser.add_argument("--rollouts_per_size", type=int, default=240, help="shared by the coalitions of one size")
    args = parser.parse_args()
    episodes = load_episodes("casino:train")[PARTS.index(args.part) :: 2]
    # One side of each dialogue, so that the games are independent.
    sides = [(episode, episode.seats[index % 2]) for index, episode in enumerate(episodes)]
    chosen = [side for n in GAMES for side in [side for side in sides if len(utterances(*side)) == n][: GAMES[n]]]
    write_lines(args.to, (tabulate(*side, args.rollouts_per_size) for side in chosen))


if __name__ == "__main__":
    main()
