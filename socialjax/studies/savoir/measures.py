"""A run's policy, its credits and its reward model, each against the game's own truth."""

import collections
from collections.abc import Mapping

import numpy as np

from socialjax.api.runs import Run
from socialjax.data.episodes import Episode
from socialjax.envs.sources import load_episodes
from socialjax.runtime.files import read_lines
from socialjax.studies.savoir import exact


def measures(run: Run, _point: float) -> dict[str, float]:
    scores = run.results["scores"]["grpo"]["dimensions"]
    episodes = {episode.id: episode for episode in load_episodes(str(run.folder / "episodes.jsonl"))}
    return {
        "points": scores["points"]["both"]["mean"],
        "lent": scores["lent"]["both"]["mean"],
        "credit_r": credit_correlation(run, episodes),
        "reward_r": reward_correlation(run, episodes),
    }


def credit_correlation(run: Run, episodes: Mapping[str, Episode]) -> float:
    """Of the credits with the exact Shapley values, over all credited utterances."""
    credits, truth = [], []
    for side in read_lines(run.folder / "credits.jsonl"):
        episode = episodes[side["episode"]]
        credits += [utterance["credit"] for utterance in side["utterances"]]
        truth += list(exact.shapley_values(int(episode.scenario.env_task), tuple(t.text for t in episode.turns)))
    return float(np.corrcoef(credits, truth)[0, 1])


def reward_correlation(run: Run, episodes: Mapping[str, Episode]) -> float:
    """Of the rewards with the exact expected prize, within the groups of GRPO's first step, which variants share."""
    groups = collections.defaultdict(list)
    for sample in run.rollouts:
        if sample["step"] == 1 and sample["format"]:
            name, _, turn = sample["id"].rpartition("/")
            said = [*(earlier.text for earlier in episodes[name].turns[: int(turn)]), sample["text"]]
            groups[sample["id"]].append((sample["reward"], exact.expected_prize(len(episodes[name].turns), said)))
    centred = np.concatenate([group - np.mean(group, axis=0) for group in groups.values()])
    return float(np.corrcoef(centred.T)[0, 1])
