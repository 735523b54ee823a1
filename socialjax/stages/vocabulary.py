"""What a model trained from scratch makes its tokens from. Short prompts are most of its speed."""

import re
from collections.abc import Sequence

from socialjax.data.episodes import Episode
from socialjax.envs import rules

_SAMPLE = 1000  # episodes
_SHORTEST_PHRASE = 8  # characters


def vocabulary(episodes: Sequence[Episode]) -> tuple[list[str], list[str]]:
    """Texts to learn tokens from, and the fixed phrases that become one token each."""
    episodes = episodes[:_SAMPLE]
    views = [(episode, rules.view(episode, seat)) for episode in episodes for seat in episode.scenario.seats]
    briefings = [seen.briefing for _, seen in views]
    turns = [text for episode in episodes for turn in episode.turns for text in (turn.private, turn.text)]
    # In a conversation a seat hears nothing but the turns.
    told = [m["content"] for episode, seen in views if rules.keeps_own_state(episode.scenario) for m in seen.heard]
    of_games = [phrase for _, seen in views for phrase in seen.environment.phrases]
    phrases = ["user\n", "assistant\n", *of_games, *_shared_phrases(briefings)]
    return briefings + turns + told, list(dict.fromkeys(phrases))


def _shared_phrases(texts: Sequence[str]) -> list[str]:
    """The long runs of words that all texts hold."""
    runs = [""]
    for word in re.findall(r" ?\w+| ?[^\w ]| ", texts[0]):
        if all(runs[-1] + word in text for text in texts):
            runs[-1] += word
        else:
            runs.append(word if all(word in text for text in texts) else "")
    return [run for run in runs if len(run) >= _SHORTEST_PHRASE]
