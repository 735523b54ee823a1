"""A reward model for dialogue: from what a seat sees and what it says to a credit from 0 to 10."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float

from socialjax.agents.players import fit_prompt
from socialjax.data.actions import write_turn
from socialjax.data.episodes import Episode, Turn
from socialjax.envs.rules import view
from socialjax.envs.views import View
from socialjax.evaluation import intervals
from socialjax.model.policy import Policy
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import write_json
from socialjax.runtime.paths import AnyPath, as_path
from socialjax.runtime.run_folder import read_config
from socialjax.training import heads
from socialjax.training.heads import Backbone, Text
from socialjax.training.loop import Schedule, Workspace

_MIDDLE, _SPREAD = 5.0, 2.5  # the head works around 0, in units of about one standard deviation


class Credited(NamedTuple):
    episode: Episode
    turn: int
    credit: float

    @property
    def utterance(self) -> Turn:
        return self.episode.turns[self.turn]

    @property
    def context(self) -> View:
        return view(self.episode.until(self.turn), self.utterance.seat)


@dataclasses.dataclass(frozen=True)
class RewardModel:
    scorer: Policy
    micro_batch: int
    max_prompt_tokens: int
    max_turn_tokens: int

    @classmethod
    def load(cls, folder: AnyPath, mesh: Mesh | None) -> "RewardModel":
        return _as_configured(folder, heads.load_trained_scorer(folder, 1, mesh, surprise=False))

    def __call__(self, contexts: Sequence[View], turns: Sequence[Sequence[Turn]]) -> list[Float[np.ndarray, "turn"]]:
        """The credit of each of each context's turns. NaN where the model cannot read so much."""
        prompts = [self.prompt(context) for context in contexts]
        texts = [[_text(turn) for turn in own] for own in turns]
        asked = [own if prompt else [] for prompt, own in zip(prompts, texts, strict=True)]
        scores = heads.score(self.scorer, prompts, asked, self.micro_batch)
        raw = [[found.get(text, math.nan) for text in own] for found, own in zip(scores, texts, strict=True)]
        return [_MIDDLE + _SPREAD * np.array(row) for row in raw]

    def prompt(self, context: View) -> list[int]:
        fitted = fit_prompt(self.scorer, context, self.max_turn_tokens, self.max_prompt_tokens)
        return fitted[0] if fitted else []


def saved_in(name: str) -> AnyPath:
    """The run that trained the reward model that the run `name` used."""
    folder = as_path(name)
    config = read_config(folder)
    if source := config.get("heads", {}).get("load"):
        return saved_in(source)
    if not heads.finished(folder) or "squared_error" not in heads.report(folder):
        raise UserError(f"{name} holds no finished reward model. Name a run that has trained one on credited turns.")
    return folder


def train(
    workspace: Workspace,
    backbone: Backbone,
    schedule: Schedule,
    mesh: Mesh | None,
    training: Sequence[Credited],
    held_out: Sequence[Credited],
    start: Policy | None = None,
) -> RewardModel:
    """The backbone takes over what `start` has learned, which must have trained the same weights."""
    scorer = backbone.load(workspace.folder, 1, mesh, workspace.seed, surprise=False)
    model = _as_configured(
        workspace.folder, scorer.with_weights(jax.tree.map(jnp.copy, start.trainable if start else {}))
    )

    def encode(credited: Credited) -> tuple[list[int], Text, float]:
        if not (prompt := model.prompt(credited.context)):
            raise UserError(
                f"The reward model cannot read turn {credited.turn} of {credited.episode.id}. "
                "Raise data.max_prompt_tokens."
            )
        return prompt, _text(credited.utterance), (credited.credit - _MIDDLE) / _SPREAD

    model = dataclasses.replace(model, scorer=heads.learn_targets(workspace, model.scorer, schedule, training, encode))
    mean = statistics.fmean(credited.credit for credited in training)
    write_json(heads.report_file(workspace.folder), _validate(model, held_out, mean))
    return model


def _as_configured(folder: AnyPath, scorer: Policy) -> RewardModel:
    config = read_config(folder)
    limits = config["data"]["max_prompt_tokens"], config["sampler"]["max_new_tokens"]
    return RewardModel(scorer, config["heads"]["micro_batch"], *limits)


def _text(turn: Turn) -> Text:
    return Text(0, write_turn(turn))


def _validate(model: RewardModel, held_out: Sequence[Credited], training_mean: float) -> dict[str, Any]:
    scores = model([credited.context for credited in held_out], [[credited.utterance] for credited in held_out])
    scored = [(credited, score[0]) for credited, score in zip(held_out, scores, strict=True) if np.isfinite(score[0])]
    credits, predicted = np.array([credited.credit for credited, _ in scored]), np.array([score for _, score in scored])
    dialogues, varies = (
        [credited.episode.id for credited, _ in scored],
        len(scored) and np.ptp(credits) and np.ptp(predicted),
    )
    return {
        "squared_error": intervals.mean(((predicted - credits) ** 2).tolist(), dialogues),
        "squared_error_of_the_mean": intervals.mean(((training_mean - credits) ** 2).tolist(), dialogues),
        "correlation": float(np.corrcoef(credits, predicted)[0, 1]) if varies else math.nan,
    }
