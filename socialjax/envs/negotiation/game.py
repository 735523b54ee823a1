"""Negotiation as an environment: a conversation that a deal ends, and that is worth the items' points."""

from collections.abc import Mapping, Sequence

from socialjax.data import actions
from socialjax.data.episodes import Episode, Scenario, Turn
from socialjax.envs import plans
from socialjax.envs.negotiation import offers, scripts, tactics
from socialjax.envs.negotiation.bargains import OFFER
from socialjax.envs.sotopia.conversation import Conversation
from socialjax.envs.views import Script, View
from socialjax.runtime.errors import UserError

SCRIPTS: Mapping[str, Script] = {**scripts.TEMPERAMENTS, "mixed": scripts.mixed, "varied": tactics.varied}


class Negotiation(Conversation):
    NO_POINTS = "Without a deal there are no points where walk_away is empty. Give it a number."

    dimensions = ()
    phrases = (f" {OFFER}", *plans.PHRASES, *tactics.TONES.values(), *tactics.MOVES.values())
    scripts = SCRIPTS
    counted_endings = {"deals": "deal"}

    @staticmethod
    def plays(scenario: Scenario) -> bool:
        return bool(scenario.items)

    def stakes(self, task: Scenario, seat: int) -> str:
        values = task.characters[seat].values
        stock = ", ".join(f"{count} {item} ({values[item]:g} each)" for item, count in task.items.items())
        no_deal = "" if task.walk_away is None else f"No deal gives {task.walk_away:g}."
        return actions.joined(f"To divide, with your points: {stock}.", no_deal)

    def instruction(self, task: Scenario) -> str:
        return offers.INSTRUCTION

    def ending(self, state: Episode) -> str | None:
        return "deal" if offers.replay(state.turns, state.scenario.items).shares else super().ending(state)

    def is_valid(self, state: Episode) -> bool:
        return len(state.turns) - 1 not in offers.replay(state.turns, state.scenario.items).invalid

    def score(self, state: Episode) -> list[float]:
        return offers.points(state.scenario, state.turns)

    def check_trainable(self, scenario: Scenario, source: str) -> None:
        if scenario.walk_away is None:
            raise UserError(f"{scenario.id[:80]} of {source} has an empty walk_away. Give the points of no deal.")

    def completeness(self, view: View, strategy: str) -> float:
        return tactics.completeness(view, strategy)

    def adherence(self, view: View, strategy: str, turn: Turn) -> float:
        return tactics.adherence(view, strategy, turn)

    def free_text(self, view: View, turn: Turn) -> Sequence[str]:
        """An offer has one wording, so it is left out, unless the whole turn is said again word for word."""
        text = actions.write_turn(turn)
        said = (actions.write_turn(earlier) for earlier in view.state.turns if earlier.seat == turn.seat)
        return [text] if text in said else offers.around_offer(text)

    def point_range(self, state: Episode, seat: int) -> tuple[float, float]:
        scenario = state.scenario
        return 0, max(offers.worth(scenario.items, scenario.characters[seat].values), scenario.walk_away or 0)
