"""The stages that methods on dialogues share. A method adds its own between them, and its reward."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from socialjax.agents.players import ModelPlayer, Player
from socialjax.data import actions
from socialjax.data.episodes import Episode, Turn
from socialjax.engine.choice import SamplerSettings
from socialjax.engine.generate import generate
from socialjax.engine.requests import Completion
from socialjax.envs import rules
from socialjax.evaluation import dialogues, playing, tables
from socialjax.model.policy import Policy
from socialjax.plan.costs import Cost
from socialjax.runtime import thinking, usage
from socialjax.runtime.errors import UserError, require_at_least
from socialjax.runtime.paths import AnyPath
from socialjax.stages import sample_records
from socialjax.stages.dialogue_costs import DialogueCosts
from socialjax.stages.job import Job
from socialjax.stages.roles import Roles, for_reward
from socialjax.stages.stage import Stage, training_stores
from socialjax.stages.tasks import Moment, Tasks, moments, valid_moments
from socialjax.stages.vocabulary import vocabulary
from socialjax.training.custom_rewards import UNNAMED, CustomRewards, Terms, check_weights
from socialjax.training.grpo import Rollout
from socialjax.training.loop import Validation, draw
from socialjax.training.roles import model_player
from socialjax.training.saved import BASE
from socialjax.training.sft import fine_tune

log = logging.getLogger(__name__)

_LONGEST = 16  # prompts that are tried before training, picked by their characters


class SampledTurns(NamedTuple):
    """A group: several next turns after one history."""

    history: Episode
    prompt: list[int]
    completions: list[Completion]
    turns: list[Turn]  # the completions as they were read

    @property
    def id(self) -> str:
        return self.history.id

    @property
    def valid(self) -> Bool[np.ndarray, "turn"]:
        return np.array([rules.last_turn_is_valid(self.history.then(turn)) for turn in self.turns])


class DialogueStages:
    """With `plan_tokens` the agent plans each turn. `reward_names` are those of the method's own rewards."""

    def __init__(self, job: Job, plan_tokens: int = 0, reward_names: Sequence[str] = ()) -> None:
        self.job, self.config, self.settings, self.plan_tokens = job, job.config, job.settings, plan_tokens
        require_at_least(1, "episodes.", count=self.config.episodes.count)
        if self.config.data.max_turns is not None:
            require_at_least(2, "data.", max_turns=self.config.data.max_turns)
        self.roles, self._thinking_tokens = Roles(job), self.config.get("thinking_tokens", 0)
        self.rewards = CustomRewards.of(self.config.to_dict().get("reward", {}), [rules.POINTS, *reward_names])
        self.costs = DialogueCosts(job, self.roles, plan_tokens)

    @functools.cached_property
    def tasks(self) -> Tasks:
        return Tasks.from_config(self.config)

    # The stages, in their order.

    def episodes(self, active: bool = True) -> Stage:
        """Makes `episodes`: those of the training data or, where it holds scenarios, the teacher's."""

        def check() -> None:
            if not (self.tasks.logged or self.roles.teacher):
                source = self.config.data.train
                raise UserError(f"{source} holds no episodes to start from. Set teacher.model to have them played.")
            teacher = None if self.tasks.logged else self.roles.teacher
            self.roles.check(self.tasks.train, self.config.data.train, teacher=teacher)

        return Stage(
            "episodes",
            self._episodes,
            makes="episodes",
            settings=("teacher.*",),
            stores=("episodes.jsonl",),
            cost=self.costs.episodes,
            check=check,
            active=active,
        )

    def model(self) -> Stage:
        """Makes the `policy`. From scratch, it gets its vocabulary from the episodes."""

        def check() -> None:
            self.roles.check([*self.tasks.train, *self.tasks.validation], self.config.data.train)
            self.roles.check(self.tasks.test, self.config.data.eval)

        return Stage("model", self._load_policy, reads=("episodes",), makes="policy", stores=(BASE,), check=check)

    def warm_start(self, learn: Callable[[Policy, Sequence[Episode]], Policy] | None = None) -> Stage:
        """Fine-tunes on the valid turns of the seats under evaluation, or as `learn` does.

        With the config's `thinking_tokens`, it learns each turn's private text too, and skips turns that have none.
        """
        return Stage(
            "sft",
            learn or (self._imitate_thinking if self._thinking_tokens else self._imitate),
            reads=("policy", "episodes"),
            makes="policy",
            settings=("sft.*",),
            stores=training_stores("sft"),
            cost=self.costs.warm_start,
            active=bool(self.settings.sft.steps),
        )

    def reinforce(
        self,
        make_rollout: Callable[..., Rollout],
        reads: Sequence[str] = ("episodes",),
        settings: Sequence[str] = (),
        cost: Callable[[], Sequence[Cost]] | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> list[Stage]:
        """An evaluation, GRPO, and another evaluation. `make_rollout` is given what GRPO `reads` beside the policy."""
        start, steps = "warm_start" if self.settings.sft.steps else "base", self.settings.grpo.steps
        grpo = self.job.grpo(make_rollout, reads, settings, self._validation, cost or self.costs.grpo)
        return [
            Stage(
                "first evaluation",
                lambda policy: {start: self._evaluate(policy, self.tasks.test, start)},
                reads=("policy",),
                makes="evaluations",
                settings=("eval.temperature",),
                stores=("evals/base.jsonl", "evals/warm_start.jsonl"),
                cost=functools.partial(self.costs.evaluation, "first evaluation"),
            ),
            dataclasses.replace(grpo, check=check),
            Stage(
                "last evaluation",
                lambda policy, earlier: earlier | {"grpo": self._evaluate(policy, self.tasks.test, f"grpo_{steps}")},
                reads=("policy", "evaluations"),
                makes="evaluations",
                cost=functools.partial(self.costs.evaluation, "last evaluation"),
                active=bool(steps),
            ),
            Stage("results", self._summarise, reads=("evaluations",)),
        ]

    # What a method's own stages and its rollout can call.

    def agent(self, policy: Policy, sampler: SamplerSettings | None = None) -> ModelPlayer:
        limit = self.config.data.max_prompt_tokens
        return model_player(
            "policy", policy, sampler or self.settings.sampler, limit, self.plan_tokens, self._thinking_tokens
        )

    def prompt(self, agent: ModelPlayer, history: Episode) -> list[int]:
        if (fitted := agent.prompt(rules.view(history, history.seats[0]))) is None:
            raise UserError(
                f"The briefing and the last turn of {history.id} make a prompt too long for the policy. "
                "Raise data.max_prompt_tokens, or shorten or remove that scenario."
            )
        return fitted[0]

    def draw(self, contexts: Sequence[Moment], step: int, round_: int) -> list[Episode]:
        """The histories of one GRPO rollout."""
        drawn = draw(contexts, self.settings.grpo.prompts, step, self.job.seed, "grpo", round_)
        return [moment.history for moment in drawn]

    def sample(
        self, policy: Policy, contexts: Sequence[Moment], step: int, round_: int, size: int = 0
    ) -> list[SampledTurns]:
        """A group of next turns, or `size` of them, for each history of one GRPO rollout. None has a plan."""
        agent, histories = self.agent(policy), self.draw(contexts, step, round_)
        prompts = [self.prompt(agent, history) for history in histories]
        identities = [(self.job.seed, "grpo", step, round_, item) for item in range(len(prompts))]
        size, ends = size or self.settings.grpo.group_size, policy.chat.end_ids
        groups = generate(policy.model, policy.variables, prompts, identities, agent.writer, ends, group_size=size)
        views = [rules.view(history, history.seats[0]) for history in histories]
        return [
            SampledTurns(history, prompt, group, [agent.read(seen, completion) for completion in group])
            for history, seen, prompt, group in zip(histories, views, prompts, groups, strict=True)
        ]

    def check_weights(self, own: Sequence[str] = ()) -> None:
        """Refuses a field of `reward.weights` that is neither among the method's `own` nor a user's reward."""
        check_weights(self.config.reward.weights.keys(), [*own, UNNAMED, *self.rewards.functions])

    def users_rewards(
        self, groups: Sequence[SampledTurns], valid: Bool[np.ndarray, "group turn"], step: int
    ) -> tuple[Terms, Float[np.ndarray, "group turn"]]:
        """Each reward of `reward.custom` for the `valid` turns, and their weighted sum, which is 0 for the others."""
        terms = self.custom_terms(self.rewards, [list(map(g.history.then, g.turns)) for g in groups], valid, step)
        return terms, np.where(valid, self.rewards.total(terms), 0)

    def records(self, group: SampledTurns, reasons: Sequence[Mapping[str, str]] = ()) -> list[sample_records.Record]:
        """For a `Group`, so that the report shows its history and turns. `reasons` are a judge's, by term."""
        records = sample_records.of_turns(group.history, group.turns, self.rewards.weights)
        return list(map(sample_records.with_reasons, records, reasons)) if reasons else records

    def custom_terms(
        self,
        rewards: CustomRewards,
        groups: Sequence[Sequence[Episode]],
        valid: Bool[np.ndarray, "group turn"],
        step: int,
    ) -> Terms:
        """The user's rewards for the last turn of each of each group's episodes, and NaN where that is not `valid`."""
        terms = {name: np.full(valid.shape, np.nan) for name in rewards.functions}
        asked = [groups[row][column] for row, column in np.argwhere(valid)] if terms else []
        for name, values in rewards([(for_reward(episode), episode.turns[-1].seat) for episode in asked], step).items():
            terms[name][valid] = values
        return terms

    def self_play(self, policy: Policy, count: int, name: str) -> list[Episode]:
        """Training scenarios, played by the policy against the partner and stored under `name`."""
        starts = self.tasks.starts(count, bool(self.roles.partner))
        return _sound(self._play(policy, self.settings.sampler, starts, self.job.folder / f"{name}.jsonl", name))

    def _episodes(self) -> list[Episode]:
        count, roles, sampler = self.config.episodes.count, self.roles, self.settings.sampler
        if self.tasks.logged:
            log.info("Starting from %d logged episodes.", min(count, len(self.tasks.train)))
            return list(self.tasks.train[:count])
        partner = None if self.config.episodes.self_play else roles.partner

        def player(evaluated: bool) -> Player:
            assert roles.teacher
            return roles.open(partner if partner and not evaluated else roles.teacher, sampler)

        starts, path = self.tasks.starts(count, bool(partner)), self.job.folder / "episodes.jsonl"
        return _sound(playing.play_all(player, starts, self.job.seed, self.config.eval.batch_size, path, "episodes"))

    def _load_policy(self, episodes: Sequence[Episode] | None) -> Policy:
        self.roles.release()
        policy = self.job.load_policy(lambda: vocabulary(episodes or ()))
        for moment in sorted(moments(episodes or ()), key=_least_characters)[-_LONGEST:]:
            self.prompt(self.agent(policy), moment.history)
        return policy

    def _imitate(self, policy: Policy, episodes: Sequence[Episode]) -> Policy:
        agent, chat = self.agent(policy), policy.chat
        no_thinking = f"\n{thinking.closing(agent.opened)}\n\n" if agent.opened else ""

        def encode(moment: Moment) -> tuple[list[int], list[int]]:
            text = no_thinking + actions.write_turn(moment.turn)
            return self.prompt(agent, moment.history), chat.encode(text) if moment.turn.truncated else chat.reply(text)

        return fine_tune(self.job.workspace, policy, self.settings.sft, valid_moments(episodes), encode)

    def _imitate_thinking(self, policy: Policy, episodes: Sequence[Episode]) -> Policy:
        agent = self.agent(policy)

        def reply(moment: Moment) -> list[int]:
            return policy.chat.reply(moment.turn.private + actions.write_turn(moment.turn))

        def fits(moment: Moment) -> bool:
            """Long turns go whatever their thinking, or mostly those that think at length would."""
            answer = policy.chat.reply(actions.write_turn(moment.turn))
            return len(answer) <= agent.sampler.max_new_tokens and len(reply(moment)) <= agent.writer.max_new_tokens

        thoughtful = [moment for moment in valid_moments(episodes) if moment.turn.private]
        if not (fitting := list(filter(fits, thoughtful))):
            raise UserError(
                "No turn has thinking and fits its limits. Raise sampler.max_new_tokens or thinking_tokens."
            )
        if skipped := len(thoughtful) - len(fitting):
            log.warning("%d of %d turns exceed their limits on tokens and are left out.", skipped, len(thoughtful))
        workspace, schedule = self.job.workspace, self.settings.sft
        return fine_tune(workspace, policy, schedule, fitting, lambda m: (self.prompt(agent, m.history), reply(m)))

    def _validation(self) -> Validation | None:
        tasks = self.tasks.validation
        headline = rules.headline(tasks)

        def measure(policy: Policy) -> dict[str, float]:
            summary = dialogues.summarise(self._evaluate(policy, tasks))
            means = {
                name: found["both"]["mean"] for name, found in summary["dimensions"].items() if found["both"]["count"]
            }
            if headline not in means:
                raise UserError(
                    f"No validation episode got a score for its {headline}. Check the partner and the judge."
                )
            wanted = {name: mean for name, mean in means.items() if name in (headline, *self.rewards.functions)}
            return wanted | {"valid_turns": dialogues.valid_share(summary)}

        return Validation(self.config.eval.every, measure, headline) if tasks else None

    @usage.uncounted()
    def _evaluate(self, policy: Policy, tasks: Sequence[Episode], name: str | None = None) -> list[Episode]:
        folder = self.job.folder / "evals"
        path, games = folder / f"{name}.jsonl" if name else None, playing.games(tasks, bool(self.roles.partner))
        episodes = self._play(policy, self.settings.eval_sampler, games, path, "eval")
        episodes = self.roles.scored(
            episodes, self.rewards.knowing_the_step(False), folder, self.config.eval.batch_size
        )
        if path:
            playing.save(episodes, path)
        dialogues.require_scores(episodes, self.job.folder)
        return episodes

    def _play(
        self, policy: Policy, sampler: SamplerSettings, starts: Sequence[Episode], path: AnyPath | None, stage: str
    ) -> list[Episode]:
        agent = self.agent(policy, sampler)

        def player(evaluated: bool) -> Player:
            return agent if evaluated else self.roles.opposite(agent, sampler)

        return playing.play_all(player, starts, self.job.seed, self.config.eval.batch_size, path, stage)

    def _summarise(self, played: dict[str, list[Episode]]) -> None:
        scores = {name: dialogues.summarise(episodes) for name, episodes in played.items()}
        results = self.job.results
        results |= {"data": self.config.data.eval, "protocol": "default", "scores": scores}
        for name, episodes in played.items():
            judges = sorted({episode.scored_by for episode in episodes} - {""})
            about = {"model": name, "partner": self.config.partner.model, "judges": judges, "scores": scores[name]}
            tables.print_dialogues(results | about)
        if "grpo" in played:
            start, headline = next(iter(played)), rules.headline(self.tasks.test)
            results["grpo_gain"] = dialogues.paired_gain(played[start], played["grpo"], headline)
            print(f"GRPO against {start}, paired: {headline} {tables.number(results['grpo_gain'], '+', 2)}")


def _sound(episodes: Sequence[Episode]) -> list[Episode]:
    failures = [episode.failure for episode in episodes if episode.failure]
    if len(failures) == len(episodes):
        raise UserError(f"All {len(failures)} episodes failed ({failures[0]}). Mend that and run the command again.")
    if failures:
        log.warning("%d of %d episodes failed and are left out (%s).", len(failures), len(episodes), failures[0])
    return [episode for episode in episodes if not episode.failure]


def _least_characters(moment: Moment) -> int:
    seen = rules.view(moment.history, moment.turn.seat)
    return len(seen.briefing) + sum(len(message["content"]) for message in seen.heard[-1:])
