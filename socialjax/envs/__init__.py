"""Environments: what the task is, who sees what, and what it was worth. docs/environments.md shows how to write one."""

from socialjax.data.episodes import Character, Dimension, Episode, Scenario, Turn
from socialjax.envs.check import check_environment
from socialjax.envs.environment import Environment, Transcript
from socialjax.envs.plans import read_plan
from socialjax.envs.rules import ending, last_turn_is_valid
from socialjax.envs.sotopia.conversation import Conversation
from socialjax.envs.views import View

__all__ = [
    "Character",
    "Conversation",
    "Dimension",
    "Environment",
    "Episode",
    "Scenario",
    "Transcript",
    "Turn",
    "View",
    "check_environment",
    "ending",
    "last_turn_is_valid",
    "read_plan",
]
