"""TSR's rollout: plans for each context, responses for each plan, and the rewards and advantages of both."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from socialjax.agents.planning import PlanningPlayer
from socialjax.agents.players import ModelPlayer
from socialjax.data.actions import write_turn
from socialjax.data.episodes import Episode
from socialjax.engine.engine import Engine
from socialjax.engine.requests import Completion, Request
from socialjax.envs.rules import last_turn_is_valid, view
from socialjax.methods.tsr import rewards
from socialjax.methods.tsr.scores import Planned, Response, Scorer
from socialjax.model.policy import Policy
from socialjax.runtime.http import asking_ahead
from socialjax.runtime.metrics import Stopwatch
from socialjax.stages import sample_records
from socialjax.stages.dialogues import DialogueStages
from socialjax.stages.tasks import Moment
from socialjax.training.custom_rewards import Terms, worst_unless
from socialjax.training.groups import Group, as_groups

PerResponse = Float[np.ndarray, "group response"]


class Scored(NamedTuple):
    valid: Bool[np.ndarray, "group response"]
    scores: PerResponse  # of the goal, from 0 to 10; NaN for a malformed response
    goal: PerResponse  # 0 for a malformed response
    repetition: PerResponse
    novelty: PerResponse  # the factor that the repetition leaves
    custom: Terms  # the user's rewards
    bonus: PerResponse  # their weighted sum; 0 for a malformed response

    @property
    def terms(self) -> dict[str, PerResponse]:
        """For the logs, in which a term's mean counts only the responses that it scored."""
        scored = {"goal": self.goal, "repetition": self.repetition, **self.custom}
        return {name: np.where(self.valid, values, np.nan) for name, values in scored.items()} | {
            "format": self.valid * 1.0
        }


@dataclasses.dataclass(frozen=True)
class _Rollout:
    dialogues: DialogueStages
    contexts: Sequence[Moment]
    scorer: Scorer
    responses: int  # for each plan

    def _score(self, agent: ModelPlayer, groups: Sequence[Sequence[Response]], valid: np.ndarray, *step: int) -> Scored:
        self.scorer.forget_reasons()  # of the last rollout
        scores, goal = np.full(valid.shape, np.nan), np.zeros(valid.shape)
        if valid.any():
            scores[valid], goal[valid] = self.scorer.goal(
                _where(valid, groups), agent, (self.dialogues.job.seed, *step)
            )
        repetition = np.array([self._repetition(agent, group) for group in groups])
        novelty, custom = (1 - repetition) ** self.scorer.settings.weights["repetition"], self.dialogues.rewards
        episodes = [[response.history.then(response.turn) for response in group] for group in groups]
        terms = self.dialogues.custom_terms(custom, episodes, valid, step[0])
        return Scored(valid, scores, goal, repetition, novelty, terms, np.where(valid, custom.total(terms), 0))

    def _repetition(self, agent: ModelPlayer, group: Sequence[Response]) -> list[float]:
        history, seat, encode = group[0].history, group[0].turn.seat, agent.policy.chat.encode
        if not (said := [encode(write_turn(turn)) for turn in history.turns if turn.seat == seat]):
            return [0.0] * len(group)
        seen, shares = view(history, seat), []
        for response in group:
            text = write_turn(response.turn)
            free = seen.environment.free_text(seen, response.turn) if self.scorer.settings.spare_moves else [text]
            shares.append(rewards.repetition(encode(text), list(map(encode, free)), said))
        return shares

    def _records(self, items: Sequence[Planned | Response], root: bool) -> list[sample_records.Record]:
        records = [sample_records.of_turn(item.turn) if isinstance(item, Response) else {} for item in items]
        if root:
            names = ("completeness", "goal", "repetition") if isinstance(items[0], Planned) else ("repetition",)
            weights = {name: self.scorer.settings.weights[name] for name in names} | {**self.dialogues.rewards.weights}
            records[0] |= sample_records.of_history(items[0].history, weights)
        return list(map(sample_records.with_reasons, records, map(self.scorer.reasons_for, items)))


class _Sampled(NamedTuple):
    """The lists of plans run through all contexts, and so do the rows of every array here."""

    histories: list[Episode]
    prompts: list[list[int]]
    written: list[list[Completion]]  # by context: the plans' tokens
    plans: list[Planned]  # a malformed one has an empty strategy, and its responses are thrown away
    stems: list[list[int]]  # by plan
    completions: list[list[Completion]]  # by plan: the responses' tokens
    responses: list[list[Response]]

    @property
    def planned(self) -> Bool[np.ndarray, "plan"]:
        return np.array([bool(plan.strategy) for plan in self.plans])


class TwoLevelRollout(_Rollout):
    def __call__(self, policy: Policy, step: int, round_: int, stopwatch: Stopwatch) -> list[Group]:
        agent = self.dialogues.agent(policy)
        assert isinstance(agent, PlanningPlayer)
        with asking_ahead():
            with stopwatch("sample"):
                sampled = self._sample(agent, step, round_)
            with stopwatch("reward"):
                terms, gate = self._reward_responses(agent, sampled, step, round_)
                return self._groups(sampled, terms, gate)

    def _sample(self, agent: PlanningPlayer, step: int, round_: int) -> _Sampled:
        dialogues, policy, size = self.dialogues, agent.policy, self.dialogues.settings.grpo.group_size
        histories = dialogues.draw(self.contexts, step, round_)
        prompts = [dialogues.prompt(agent, history) for history in histories]
        identities = [(dialogues.job.seed, "grpo", step, round_, item) for item in range(len(prompts))]
        engine = Engine(policy.model, policy.variables, policy.chat.end_ids)
        contexts = [Request(prompt, own, session=own) for prompt, own in zip(prompts, identities, strict=True)]
        written = engine.complete(contexts, agent.planner, size)
        strategies = [
            [plan.strategy if (plan := agent.plan_of(completion)) else "" for completion in own] for own in written
        ]
        stems = [[agent.stem(strategy) for strategy in own] for own in strategies]
        branches = [
            Request([*context.prompt, *stem], (*context.identity, "plan", plan))
            for context, own in zip(contexts, stems, strict=True)
            for plan, stem in enumerate(own)
        ]
        plans = [
            Planned(history, completion)
            for history, own in zip(histories, strategies, strict=True)
            for completion in own
        ]
        self.scorer.start_completeness([plan for plan in plans if plan.strategy])

        def read(row: int, completion: Completion) -> Response:
            history, strategy = plans[row]
            return Response(history, agent.read(view(history, history.seats[0]), completion), strategy)

        def start_judging(row: int, completion: Completion) -> None:
            if plans[row].strategy and dialogues.config.judge.url:
                alone = [[read(row, completion)]]
                self.scorer.start_goal(_where(_valid(alone), alone))

        groups = sorted(engine.stream(branches, agent.responder, self.responses, on_end=start_judging))
        completions = [group for _, group in groups]
        responses = [[read(row, completion) for completion in group] for row, group in groups]
        by_plan = [stem for own in stems for stem in own]
        return _Sampled(histories, prompts, written, plans, by_plan, completions, responses)

    def _reward_responses(
        self, agent: PlanningPlayer, sampled: _Sampled, *step: int
    ) -> tuple[dict[str, PerResponse], dict[str, Float[np.ndarray, "plan"]]]:
        """Each response's reward and its terms, and what the gate saw of each plan's responses."""
        settings, planned, responses = self.scorer.settings, sampled.planned[:, None], sampled.responses
        scored = self._score(agent, responses, _valid(responses) & planned, *step)
        goal_side, variance = map(np.asarray, rewards.variance_gate(scored.scores, settings.threshold))
        goal_share = rewards.goal_share(goal_side, settings.response, settings.mix)
        counts = (goal_share < 1)[:, None]  # elsewhere adherence would cost judge calls for nothing
        adherence = np.where(counts, np.zeros(scored.goal.shape), np.nan)
        adherence[scored.valid & counts] = self.scorer.adherence(_where(scored.valid & counts, responses))
        earned = np.asarray(rewards.response_reward(scored.goal, adherence, goal_share, scored.novelty))
        terms = {
            "response": worst_unless(scored.valid, earned + scored.bonus.astype(earned.dtype)),
            "adherence": np.where(scored.valid, adherence, np.nan),
            **scored.terms,
        }
        gate = {"gate/goal": goal_side, "gate/adherence": ~goal_side, "gate/variance": variance}
        gate = {name: np.where(np.isnan(variance), np.nan, values) for name, values in gate.items()}
        gate["missing_goal_scores"] = (scored.valid & np.isnan(scored.scores)).mean(-1)
        return {name: np.where(planned, values, np.nan) for name, values in terms.items()}, gate

    def _groups(self, sampled: _Sampled, terms: dict[str, PerResponse], gate: dict[str, np.ndarray]) -> list[Group]:
        weights, grpo, planned = self.scorer.settings.weights, self.dialogues.settings.grpo, sampled.planned
        size = grpo.group_size
        completeness = np.zeros(len(planned))
        if weights["completeness"]:
            completeness[planned] = self.scorer.completeness([plan for plan in sampled.plans if plan.strategy])
        # A plan earns what its responses earn towards the goal, and by the user's rewards.
        goal = terms["goal"] + self.dialogues.rewards.total(terms)
        valid, goal, response, complete = (
            x.reshape(-1, size, *x.shape[1:]) for x in (terms["format"] == 1, goal, terms["response"], completeness)
        )
        by_context = response, rewards.towards_goal(valid, goal), complete
        levels = rewards.two_level_advantages(*by_context, weights["completeness"], weights["goal"], grpo.normalizes)
        plan_rewards, plan_advantages, earned, response_advantages = map(np.asarray, levels)
        well_formed, scored = planned.reshape(-1, size), {"plan_goal": earned}
        scored |= {"completeness": completeness.reshape(-1, size)} if weights["completeness"] else {}
        plan_terms = {name: np.where(well_formed, values, np.nan) for name, values in scored.items()}
        plan_terms["plan_format"] = well_formed * 1.0
        branches = [
            Group(
                f"{plan.history.id}/plan{row % size}",
                sampled.prompts[row // size] + sampled.stems[row],
                sampled.completions[row],
                terms["response"][row],
                {name: values[row] for name, values in terms.items()},
                response_advantages[divmod(row, size)],
                metrics={name: float(values[row]) for name, values in gate.items()},
                records=self._records(sampled.responses[row], root=False),
            )
            for row, plan in enumerate(sampled.plans)
        ]
        return [
            Group(
                history.id,
                sampled.prompts[row],
                sampled.written[row],
                plan_rewards[row],
                {name: values[row] for name, values in plan_terms.items()},
                plan_advantages[row],
                branches[row * size : (row + 1) * size],
                records=self._records(sampled.plans[row * size : (row + 1) * size], root=True),
            )
            for row, history in enumerate(sampled.histories)
        ]


class FlatRollout(_Rollout):
    """The ablation without a planning level: as many responses, in one group, on the goal reward."""

    def __call__(self, policy: Policy, step: int, round_: int, stopwatch: Stopwatch) -> list[Group]:
        size = self.dialogues.settings.grpo.group_size * self.responses
        with stopwatch("sample"):
            sampled = self.dialogues.sample(policy, self.contexts, step, round_, size)
        with stopwatch("reward"):
            responses = [[Response(drawn.history, turn) for turn in drawn.turns] for drawn in sampled]
            scored = self._score(self.dialogues.agent(policy), responses, _valid(responses), step, round_)
        earned = worst_unless(scored.valid, scored.goal * scored.novelty + scored.bonus)
        return as_groups(sampled, earned, scored.terms, [self._records(own, root=True) for own in responses])


def _valid(groups: Sequence[Sequence[Response]]) -> Bool[np.ndarray, "group response"]:
    return np.array(
        [[last_turn_is_valid(response.history.then(response.turn)) for response in group] for group in groups]
    )


def _where(mask: Bool[np.ndarray, "group response"], groups: Sequence[Sequence[Response]]) -> list[Response]:
    return [groups[row][column] for row, column in np.argwhere(mask)]
