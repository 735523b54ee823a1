"""What an episode's environment says of it. The rest of socialjax asks here, and knows no game."""

import dataclasses
import functools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence

from socialjax.data.actions import write_turn
from socialjax.data.episodes import Dimension, Episode, Scenario, Scores, Turn
from socialjax.envs import outside
from socialjax.envs.check import check_scores
from socialjax.envs.environment import Environment, Score, State
from socialjax.envs.negotiation.game import Negotiation
from socialjax.envs.sotopia.conversation import Conversation
from socialjax.envs.views import View
from socialjax.runtime.errors import UserError, suggest

POINTS = "points"

_CONVERSATION, _NEGOTIATION = Conversation(), Negotiation()


def environment_of(scenario: Scenario) -> Environment:
    if scenario.env_class:
        return outside.environment(scenario.env_class)
    return _built_in(scenario)


def _built_in(scenario: Scenario) -> Conversation:
    return _NEGOTIATION if Negotiation.plays(scenario) else _CONVERSATION


def keeps_own_state(scenario: Scenario) -> bool:
    """Otherwise it is a conversation, whose state is its episode and which can be entered at any turn."""
    return bool(scenario.env_task)


def state_of(episode: Episode) -> State:
    scenario = episode.scenario
    if not keeps_own_state(scenario):
        return episode
    position = _start(scenario.env_class, scenario.env_task)
    for number, turn in enumerate(episode.turns, 1):
        if turn.seat != position.to_act:
            raise UserError(f"By the rules of its game, turn {number} of {episode.id[:80]} is not seat {turn.seat}'s.")
        position = _step(position, "" if turn.kind == "none" else write_turn(turn))
    return position.state


class _Position:
    """A state under an identity of its own, since a user's need not be hashable."""

    def __init__(self, environment: Environment, state: State) -> None:
        self.environment, self.state, self.to_act = environment, state, environment.to_act(state)


@functools.lru_cache(maxsize=1 << 14)
def _start(env_class: str, env_task: str) -> _Position:
    environment = outside.environment(env_class)
    return _Position(environment, environment.start(outside.task(env_class, env_task)))


@functools.lru_cache(maxsize=1 << 16)
def _step(position: _Position, text: str) -> _Position:
    return _Position(position.environment, position.environment.step(position.state, text))


def view(episode: Episode, seat: int, identity: tuple[int | str, ...] = ()) -> View:
    environment, state = environment_of(episode.scenario), state_of(episode)
    heard = list(environment.observe(state, seat))
    briefing = heard.pop(0)["content"] if heard and heard[0]["role"] == "system" else ""
    return View((*identity, episode.id, len(episode.turns)), seat, briefing, heard, environment, state)


def ending(episode: Episode) -> str | None:
    """Why the episode is over, or None while it goes on."""
    if episode.failure:
        return "failed"
    if _is_only_on_record(episode):
        return episode.ending or None
    environment, state = environment_of(episode.scenario), state_of(episode)
    if reason := environment.ending(state):
        return reason
    if episode.scenario.env_class and environment.to_act(state) is None:
        return "finished"
    return "turn limit" if len(episode.turns) >= episode.scenario.max_turns else None


def to_act(episode: Episode) -> int | None:
    return None if ending(episode) else environment_of(episode.scenario).to_act(state_of(episode))


def may_follow(episode: Episode, turn: Turn) -> bool:
    """In a conversation anybody may speak next, and in a game only the seat that is to act."""
    return turn.seat == to_act(episode) if keeps_own_state(episode.scenario) else not ending(episode)


def last_turn_is_valid(episode: Episode) -> bool:
    """It holds an action, and that is a legal move."""
    return not episode.turns[-1].malformed and environment_of(episode.scenario).is_valid(state_of(episode))


def invalid_turns(episode: Episode) -> Sequence[int]:
    """The indices of the illegal moves. A malformed turn is no move at all."""
    if _is_only_on_record(episode):
        return episode.invalid_turns
    return [
        index
        for index, turn in enumerate(episode.turns)
        if not (turn.malformed or last_turn_is_valid(episode.until(index + 1)))
    ]


def _is_only_on_record(episode: Episode) -> bool:
    """A file never has code run, so a user's game is known only to a command that names it."""
    return bool(episode.scenario.env_class) and not outside.is_loaded(episode.scenario.env_class)


def computed_scores(episode: Episode) -> list[dict[str, float | None]]:
    """By seat. They are empty where only a judge scores."""
    scenario = episode.scenario
    scores = (environment := environment_of(scenario)).score(state_of(episode))
    if scenario.env_class:
        check_scores(environment, scores, len(scenario.seats))
    return list(map(_by_name, scores)) or [{} for _ in scenario.seats]


def _by_name(score: Score) -> dict[str, float | None]:
    named: Scores = score if isinstance(score, Mapping) else {POINTS: score}
    return {name: None if value is None or not math.isfinite(value) else _plain(value) for name, value in named.items()}


def _plain(number: float) -> float:
    return number if type(number) is int else float(number)


def with_scores(episode: Episode, judged: Sequence[Scores] = (), scored_by: str = "") -> Episode:
    """With these judged scores and the game's own. Of a user's game, also with all that a report needs to know."""
    if episode.failure:
        return dataclasses.replace(episode, scores=(), scored_by="")
    computed = computed_scores(episode)
    scores = tuple({**given, **own} for given, own in zip(judged or computed, computed, strict=True))
    if episode.scenario.env_class:
        episode = dataclasses.replace(
            episode, ending=ending(episode) or "", invalid_turns=tuple(invalid_turns(episode))
        )
    return dataclasses.replace(episode, scores=scores if any(scores) else (), scored_by=scored_by)


def judged_dimensions(scenario: Scenario) -> Sequence[Dimension]:
    """None if the scenario needs no judge."""
    return scenario.dimensions or (() if scenario.env_class else environment_of(scenario).dimensions)


def counted_endings(scenario: Scenario) -> Mapping[str, str]:
    return {} if scenario.env_class else _built_in(scenario).counted_endings


def score_names(scenario: Scenario) -> Collection[str]:
    """Those that the game itself computes."""
    if scenario.env_class:
        return outside.score_names(scenario.env_class)
    return [POINTS] if Negotiation.plays(scenario) else []


def why_no_points(episodes: Iterable[Episode]) -> str:
    lacking = (episode for episode in episodes if any(seat.get(POINTS, 0) is None for seat in episode.scores))
    endings = sorted({(episode.ending, not episode.scenario.env_class) for episode in lacking})
    if any(built_in for _, built_in in endings):
        return Negotiation.NO_POINTS
    return f"The game gave no points for the endings: {', '.join(ending or 'unfinished' for ending, _ in endings)}."


def headline(episodes: Iterable[Episode]) -> str:
    """The score by which runs are validated and compared."""
    names = [dimension.name for episode in episodes for dimension in judged_dimensions(episode.scenario)]
    return "goal" if "goal" in names else next(iter(names), POINTS)


def check_script(name: str, episodes: Iterable[Episode], source: str, remedy: str) -> None:
    for episode in {id(environment_of(episode.scenario)): episode for episode in episodes}.values():
        if not (scripts := environment_of(episode.scenario).all_scripts()):
            raise UserError(f"{source} has scenarios that no script can play. {remedy}")
        if name not in scripts:
            raise UserError(f"There is no script {name!r}. {suggest(name, scripts)}")
