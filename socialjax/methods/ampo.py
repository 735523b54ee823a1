"""AMPO (arXiv 2505.02156): the agent chooses how much to think, and learns when thought pays.

It uses public names alone, so a copy of this file runs anywhere: `--config.method=FILE.py:recipe`.
"""

import collections
import dataclasses
import logging
import random
import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from jaxtyping import Float, Int

from socialjax import UserError
from socialjax.envs import Episode, Turn, last_turn_is_valid, read_plan
from socialjax.rl import group_advantages
from socialjax.stages import DialogueStages, GoalScores, Group, Hindsight, Job, Policy, SampledTurns, Stage, moments

log = logging.getLogger("socialjax.ampo")

PerSample = Float[np.ndarray, "sample"]

MALFORMED = -2.0
NO_MODE = 0
QUESTIONS = {
    "History": "Just before you said that, what had happened so far? One sentence.",
    "Goal": "What did you want from this talk? One sentence.",
    "Assessment": "How near were you to that, and what stood in the way? One sentence.",
    "Options": "Name two or three ways in which you could have gone on. One sentence.",
    "Outlook": "Where would each of them probably have led? One sentence.",
    "Strategy": "Give your plan for that turn in one sentence that begins with a verb. Do not quote your words.",
    "Intent": "Just before you said that, what did you take the other to want? One sentence.",
    "Style": "In which manner did you mean to speak? A few words.",
}
_INTENTIONAL = ("Intent", "Style", "Draft")
_SITUATION = ("History", "Goal", "Assessment")
MODES = {
    1: (),
    2: _INTENTIONAL,
    3: (*_SITUATION, "Strategy", *_INTENTIONAL),
    4: (*_SITUATION, "Options", "Outlook", "Strategy", *_INTENTIONAL),
}
_ESSENTIAL = {1: set(), 2: {"Intent"}, 3: {"Strategy"}, 4: {"Options", "Strategy"}}  # which set a mode apart
_THINKING = re.compile(r"<think>\s*Mode (\d)\.(.*)</think>", re.S)
_LABEL = re.compile(rf"\s({'|'.join(MODES[4])}):")


def write_thinking(mode: int, parts: Mapping[str, str]) -> str:
    """Those of `parts` that the mode has. A label within a part loses its colon, so that it stays text."""
    texts = {name: _LABEL.sub(r" \1,", f" {parts[name]}") for name in MODES[mode] if name in parts}
    return f"<think>Mode {mode}.{''.join(f' {name}:{text}' for name, text in texts.items())}</think>"


def mode_of(turn: Turn) -> int:
    """The mode that a turn declares and keeps to: it has no part of another mode, and its own in their order."""
    found = _THINKING.fullmatch(turn.private)
    if not found or (mode := int(found[1])) not in MODES:
        return NO_MODE
    unlabelled, *parts = _LABEL.split(found[2])
    labels, texts = parts[::2], parts[1::2]
    in_order = labels == [name for name in MODES[mode] if name in labels]
    complete = _ESSENTIAL[mode] <= set(labels) and all(map(str.strip, texts))
    return mode if in_order and complete and not unlabelled.strip() else NO_MODE


def length_factor(tokens: Int[np.ndarray, "sample"], target: int) -> PerSample:
    """1 up to the target, and a half at twice the target."""
    return target / np.maximum(tokens, target)


def mode_advantages(modes: Int[np.ndarray, "sample"], rewards: PerSample, lengths: PerSample) -> PerSample:
    """Each sample gets that of its mode. One without a mode or without a reward gets 0."""
    scored = np.isfinite(rewards)
    members = (modes == np.array(list(MODES))[:, None]) & scored

    def standardised(values: PerSample) -> Float[np.ndarray, "mode"]:
        means = [values[own].mean() if own.any() else np.nan for own in members]
        return np.asarray(group_advantages(np.array([means])))[0]

    all_equal = len(set(rewards[scored].astype(np.float32))) < 2
    return (-np.tanh(standardised(lengths)) if all_equal else standardised(rewards)) @ members


def recipe(job: Job) -> list[Stage]:
    config, modes = job.config, _allowed_modes(job)
    dialogues = DialogueStages(job, reward_names=("goal", "brevity"))
    dialogues.check_weights()
    # Half of the thinking's tokens go to the teacher's answers, and the rest to the labels and the draft.
    teacher = Hindsight(dialogues, "thoughts", config.thinking_tokens // (2 * len(QUESTIONS)))
    questions = sum(len(QUESTIONS.keys() & MODES[mode]) for mode in modes) / len(modes)
    goal = GoalScores(dialogues, config.reward.exact)
    return [
        dialogues.episodes(),
        Stage(
            "thoughts",
            lambda episodes: _with_thinking(episodes, modes, teacher, job.seed),
            reads=("episodes",),
            makes="episodes",
            settings=("modes.*",),
            stores=("thoughts.jsonl",),
            cost=lambda: teacher.cost(questions) if questions else [],
            active=bool(config.sft.steps),
        ),
        dialogues.model(),
        dialogues.warm_start(),
        *dialogues.reinforce(
            lambda episodes: _rollout(dialogues, episodes, modes),
            settings=("modes.*",),
            cost=goal.cost,
            check=goal.check,
        ),
        Stage(
            "modes",
            lambda policy, evaluations: _report_modes(job, policy, evaluations),
            reads=("policy", "evaluations"),
        ),
    ]


def _allowed_modes(job: Job) -> range:
    config = job.config
    if not 1 <= config.modes.shallowest <= config.modes.deepest <= len(MODES):
        raise UserError("modes.shallowest and modes.deepest go from 1 to 4, and the first may not exceed the second.")
    if config.reward.target_tokens is not None and config.reward.target_tokens < 1:
        raise UserError("reward.target_tokens must be at least 1, or None for no length factor.")
    if config.thinking_tokens < 1:
        raise UserError("thinking_tokens must be at least 1, since even the first mode names itself.")
    if config.model.thinking:
        raise UserError("Each mode has a <think> block of its own. Set model.thinking=False.")
    return range(config.modes.shallowest, config.modes.deepest + 1)


def _with_thinking(episodes: Sequence[Episode], modes: range, teacher: Hindsight, seed: int) -> list[Episode]:
    """Gives each turn the thinking of a random mode, unless it has a mode. One that cannot be given any has none."""
    every = {moment.history.id: moment for moment in moments(episodes)}
    lacking = {
        id_: turn
        for id_, (history, turn) in every.items()
        if not mode_of(turn) and last_turn_is_valid(history.then(turn))
    }
    drawn = {id_: random.Random(f"{seed} {id_}").choice(modes) for id_ in lacking}
    parts: dict[str, Mapping[str, str]] = {id_: {} for id_ in lacking if drawn[id_] == 1}
    parts |= _from_plans({id_: turn for id_, turn in lacking.items() if id_ not in parts})
    if unexplained := [id_ for id_ in lacking if id_ not in parts]:
        if not teacher.has_teacher:
            raise UserError(
                f"{len(unexplained)} turns of the episodes have no thinking. Set teacher.model to a model that writes "
                "it or, for a game with scripts, to script:varied."
            )
        asked = {mode: {name: QUESTIONS[name] for name in MODES[mode] if name in QUESTIONS} for mode in modes}
        parts |= teacher.ask([(every[id_], asked[drawn[id_]]) for id_ in unexplained])
        if (failed := sum(id_ not in parts for id_ in unexplained)) == len(unexplained):
            raise UserError(
                f"The teacher explained no turn ({teacher.failure}). Each of its answers gets a sixteenth of "
                "thinking_tokens. Raise that, or check teacher.model."
            )
        if failed:
            log.warning("The teacher did not explain %d turns, which are left out (%s).", failed, teacher.failure)

    def thinking(id_: str, turn: Turn) -> Turn:
        if id_ in parts:
            draft = {"Draft": " ".join(re.sub("[<>]", " ", turn.text).split())} if turn.text.strip("<> ") else {}
            return dataclasses.replace(turn, private=write_thinking(drawn[id_], {**parts[id_], **draft}))
        return turn if mode_of(turn) in modes else dataclasses.replace(turn, private="")

    return [
        dataclasses.replace(e, turns=tuple(thinking(f"{e.id}/{at}", turn) for at, turn in enumerate(e.turns)))
        for e in episodes
    ]


def _from_plans(turns: Mapping[str, Turn]) -> dict[str, Mapping[str, str]]:
    """A script knows only a thought and a strategy. Another turn's strategy stands in for the option not taken."""
    plans = {id_: plan for id_, turn in turns.items() if (plan := read_plan(turn.private))}
    strategies, parts = [plan.strategy for plan in plans.values()], dict[str, Mapping[str, str]]()
    for id_, plan in plans.items():
        rng = random.Random(id_)
        options = " Or: ".join(rng.sample([plan.strategy, rng.choice(strategies)], 2))
        parts[id_] = {"Options": options, "Strategy": plan.strategy, "Intent": plan.think}
    return parts


def _rollout(dialogues: DialogueStages, episodes: Sequence[Episode], allowed: range) -> Callable[..., list[Group]]:
    settings, contexts = dialogues.config.reward, moments(episodes)
    goal_scores = GoalScores(dialogues, settings.exact, episodes)

    def as_group(sampled: SampledTurns, modes: np.ndarray, rewards: PerSample, terms: Mapping[str, PerSample]) -> Group:
        advantages = np.asarray(group_advantages(rewards[None], normalize=dialogues.config.grpo.variant != "dr_grpo"))
        lengths = np.array([len(completion.tokens) for completion in sampled.completions], float)
        of_modes = mode_advantages(modes, rewards, lengths) if settings.mode_advantage else 0
        reasons = [{"goal": goal_scores.reason(sampled.history, turn)} for turn in sampled.turns]
        return Group(
            sampled.id,
            sampled.prompt,
            sampled.completions,
            rewards,
            terms,
            advantages[0] + of_modes,
            metrics={f"mode/{mode}": float(np.mean(modes == mode)) for mode in allowed},
            records=dialogues.records(sampled, reasons),
        )

    def rollout(policy: Policy, step: int, round_: int, stopwatch: Callable) -> list[Group]:
        with stopwatch("sample"):
            groups = dialogues.sample(policy, contexts, step, round_)
        with stopwatch("reward"):
            modes = np.array([[mode_of(turn) for turn in group.turns] for group in groups])
            whole = np.array([[not turn.truncated for turn in group.turns] for group in groups])
            valid = np.stack([group.valid for group in groups]) & whole & np.isin(modes, allowed)
            steps = [(groups[row].history, groups[row].turns[column]) for row, column in np.argwhere(valid)]
            goal, brevity = np.full(valid.shape, np.nan), np.where(valid, 1.0, np.nan)
            if steps:
                goal[valid] = goal_scores(steps)[1]
            if steps and settings.target_tokens:
                answers = np.array([len(policy.chat.encode(turn.text)) for _, turn in steps])
                brevity[valid] = length_factor(answers, settings.target_tokens)
            users_terms, bonus = dialogues.users_rewards(groups, valid, step)
        earned = goal * brevity + bonus
        # A user's penalty must not make a malformed turn the better one.
        rewards = np.where(valid, earned, np.fmin.reduce(earned, -1, keepdims=True, initial=MALFORMED))
        terms = users_terms | {"goal": goal, "brevity": brevity, "format": valid * 1.0}
        return [
            as_group(group, modes[row], rewards[row], {name: values[row] for name, values in terms.items()})
            for row, group in enumerate(groups)
        ]

    return rollout


def _report_modes(job: Job, policy: Policy, evaluations: Mapping[str, Sequence[Episode]]) -> None:
    for name, episodes in evaluations.items():
        by_number: dict[int, list[Turn]] = collections.defaultdict(list)
        for history, turn in moments(episodes):
            by_number[1 + sum(earlier.seat == turn.seat for earlier in history.turns)].append(turn)
        rows: list[list[float]] = []
        for number, turns in sorted(by_number.items()):
            modes = list(map(mode_of, turns))
            tokens = sum(len(policy.chat.encode(turn.private + turn.text)) for turn in turns) / len(turns)
            shares = (100 * modes.count(mode) / len(turns) for mode in (*MODES, NO_MODE))
            rows.append([number, len(turns), *shares, tokens])
        header = ["agent's turn", "turns", *(f"mode {mode} (%)" for mode in MODES), "no mode (%)", "tokens"]
        job.add_table(f"Thinking modes by turn: {name.replace('_', ' ')}", header, rows)
