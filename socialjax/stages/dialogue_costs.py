"""The programs of the stages on dialogues, as shapes."""

import dataclasses
import functools
import math
from collections.abc import Sequence

from socialjax.data import mixtures
from socialjax.data.episodes import Episode
from socialjax.engine.choice import SamplerSettings
from socialjax.envs import rules
from socialjax.envs.sources import examples_for_planning
from socialjax.judges import Rubric
from socialjax.judges.episodes import rubric_of
from socialjax.model.policy import Network, PolicySettings
from socialjax.plan import learning, sampling
from socialjax.plan.costs import Call, Cost, Held
from socialjax.plan.sampling import Seated
from socialjax.runtime.paths import as_path
from socialjax.stages.job import Job
from socialjax.stages.roles import Roles
from socialjax.training.roles import PlayerSettings
from socialjax.training.saved import as_trained

TAG_TOKENS = 16  # allowed for the tags around a plan or a response


class DialogueCosts:
    def __init__(self, job: Job, roles: Roles, plan_tokens: int) -> None:
        self._job, self._config, self._roles, self._plan_tokens = job, job.config, roles, plan_tokens
        self.prompt = job.config.data.max_prompt_tokens
        self.reply = job.config.sampler.max_new_tokens + job.config.get("thinking_tokens", 0)
        self._sampler = dataclasses.replace(job.settings.sampler, max_new_tokens=self.reply)
        self.after_grpo: Held = {}  # a method's own models, which stay to the end
        # One object stands for one model on the devices, and one call for one program to compile.
        self._load, self.seat = functools.cache(self._load_anew), functools.cache(self._seat)
        self.play, self.judge = functools.cache(self._play), functools.cache(self._judging)

    @functools.cached_property
    def examples(self) -> list[Episode]:
        parts = mixtures.parts(self._config.data.train)
        return [episode for part in parts for episode in examples_for_planning(part.source)]

    @functools.cached_property
    def turns(self) -> int:
        limit = max(episode.scenario.max_turns for episode in self.examples)
        return min(limit, self._config.data.max_turns or limit)

    @functools.cached_property
    def seats(self) -> int:
        return max(len(episode.scenario.seats) for episode in self.examples)

    @functools.cached_property
    def is_judged(self) -> bool:
        return any(rules.judged_dimensions(episode.scenario) for episode in self.examples)

    @property
    def resident(self) -> Held:
        """Once they have played and judged, the partner and the judge stay. One model in both roles is loaded once."""
        partner, judge = self.seat("partner", self._roles.partner), self._judge if self.is_judged else None
        others = {"partner": partner and partner.network.variables, "judge": judge and judge.variables}
        return {"policy": self._job.policy_shapes.variables, **others}

    @property
    def judge_weights(self) -> Held:
        return {"judge": self._judge and self._judge.variables}

    def episodes(self) -> list[Cost]:
        if self.examples[0].turns:
            return []
        config, teacher = self._config, self.seat("teacher", self._roles.teacher)
        other = teacher if config.episodes.self_play or not self._roles.partner else self._opposite
        resident = {seat.name: seat.network.variables for seat in (teacher, other) if seat}
        rows, count = config.eval.batch_size, config.episodes.count
        calls = self.dialogues([teacher, *[other] * (self.seats - 1)], rows, "eval.batch_size")
        return [Cost("episodes", resident, calls, math.ceil(count / rows), rollouts=count)]

    def warm_start(self) -> list[Cost]:
        answer = self._turn(self._plan_tokens)
        return [learning.fine_tuning(self._job.policy_shapes, self._job.settings.sft, self.prompt, answer)]

    def evaluation(self, name: str) -> list[Cost]:
        held = self.after_grpo if name == "last evaluation" else {}
        counts = {"rollouts": self._games, "judge_calls": self._games * self.is_judged}
        return [Cost(name, {**self.resident, **held}, self._evaluating(), **counts, per_test_item=True)]

    def self_play(self, name: str, count: int) -> list[Cost]:
        rows = self._config.eval.batch_size
        return [Cost(name, self.resident, self.play(rows, "eval.batch_size"), math.ceil(count / rows), rollouts=count)]

    def grpo(
        self,
        rollout: Sequence[Call] | None = None,
        shape: learning.Shape | None = None,
        held: Held | None = None,
        samples: int = 0,
        judge_calls: int = 0,
    ) -> list[Cost]:
        """By default of a rollout that samples a group of turns. `samples` and `judge_calls` are those of one."""
        job, grpo = self._job, self._job.settings.grpo
        plain_rollout, plain_shape = self.sample(grpo.group_size)
        self.after_grpo = held or {}
        resident, rounds = {**self.resident, **self.after_grpo}, grpo.steps * grpo.rounds
        cost = learning.grpo(
            job.policy_shapes, grpo, self._sampler, shape or plain_shape, rollout or plain_rollout, resident
        )
        cost = cost._replace(
            rollouts=rounds * (samples or grpo.prompts * grpo.group_size), judge_calls=rounds * judge_calls
        )
        if not (size := self._config.eval.validation_size):
            return [cost]
        games = learning.validations(grpo, self._config.eval.every) * size * self._games
        batches = math.ceil(games / self._config.eval.batch_size)
        return [cost, Cost("validation", cost.resident, self._evaluating(), batches, games, games * self.is_judged)]

    def groups(self, count: int, stem: int, sampler: SamplerSettings, size: int) -> list[Call]:
        """The calls for `size` replies to each of `count` histories, or to stems after histories that are cached."""
        remedy = "Lower grpo.prompts, grpo.group_size or data.max_prompt_tokens, or raise mesh.tp."
        cached = self.prompt if stem else 0
        return sampling.groups(self._job.policy_shapes, count, self.prompt + stem, sampler, size, remedy, cached)

    def sample(self, size: int) -> tuple[list[Call], learning.Shape]:
        """The calls for `size` next turns of each history, and the trees that they make."""
        settings = self._job.settings
        calls = self.groups(settings.grpo.prompts, 0, self._sampler, size)
        return calls, learning.trees_of(self.prompt, size, self.reply)

    def judge_episodes(self, cases: int) -> list[Call]:
        rubrics = dict.fromkeys(map(rubric_of, self.examples))
        return self.judge(max(rubrics, key=lambda rubric: len(rubric.dimensions)), cases)

    def dialogues(self, seats: Sequence[Seated | None], rows: int, field: str) -> list[Call]:
        """None is a seat in which no model of ours sits."""
        remedy, turns = f"Lower {field} or data.max_prompt_tokens.", math.ceil(self.turns / len(seats))
        return sampling.dialogues(list(filter(None, seats)), rows, turns, self._sampler, remedy)

    @property
    def _games(self) -> int:
        return self.seats if self._roles.partner else 1

    @property
    def _judge(self) -> Network | None:
        judge = self._roles.judge
        return self._load(judge.model) if judge and not judge.server else None

    @functools.cached_property
    def _agent(self) -> Seated:
        return Seated("policy", self._job.policy_shapes, self.prompt + self._turn(self._plan_tokens))

    @property
    def _opposite(self) -> Seated | None:
        return self.seat("partner", self._roles.partner) if self._roles.partner else self._agent

    def _evaluating(self) -> list[Call]:
        rows = self._config.eval.batch_size
        return self.play(rows, "eval.batch_size") + (self.judge_episodes(rows) if self.is_judged else [])

    def _play(self, rows: int, field: str) -> list[Call]:
        """The policy against the partner, in as many dialogues at once as the config's `field` sets."""
        return self.dialogues([self._agent, *[self._opposite] * (self.seats - 1)], rows, field)

    def _judging(self, rubric: Rubric, cases: int) -> list[Call]:
        """A judge reads every turn, however many a player's prompt has dropped."""
        tokens = self.prompt + self.turns * self.reply
        return learning.judging(self._judge, self._config.judge.batch_size, rubric, tokens, cases)

    def _seat(self, role: str, player: PlayerSettings | None) -> Seated | None:
        if player is None or player.server or player.script:
            return None
        name = player.model
        network = self._job.shapes.trained(as_path(name), player.dtype) if player.step else self._load(name)
        trained = as_trained(name)
        turn = self._turn(trained.get("max_plan_tokens", 0)) + trained.get("thinking_tokens", 0)
        return Seated(role, network, self.prompt + turn)

    def _turn(self, plan_tokens: int) -> int:
        return self.reply + (plan_tokens + 2 * TAG_TOKENS if plan_tokens else 0)

    def _load_anew(self, name: str) -> Network:
        return self._job.shapes.load(name, PolicySettings(self._job.settings.policy.dtype))
