"""Training for as many GRPO steps as a budget pays for."""

import collections
import contextlib
import dataclasses
import functools
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from socialjax.api.configs import stages_of
from socialjax.report.page import write_report
from socialjax.runtime import usage
from socialjax.runtime.errors import UserError
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.run_folder import is_run, read_config
from socialjax.stages import Job, Stage
from socialjax.stages.running import outlook, run_stages

_GRPO = "grpo"


class Budget(NamedTuple):
    unit: str
    amount: int


def check_budget(budget: Budget, config: ConfigDict, folder: AnyPath) -> None:
    """Refuses, before anything is spent, a mistake in the config and a budget that no number of steps would reach."""
    job = Job(config, folder)
    outlook(job, stages := stages_of(job))
    grpo = next(stage for stage in stages if stage.name == _GRPO)
    if budget.unit == "judge_calls" and not any(cost.judge_calls for cost in grpo.cost() if cost.name == _GRPO):
        raise UserError(f"The GRPO steps of {config.method} ask no judge here. Give --tokens or --rollouts instead.")


def train_within(budget: Budget, config: ConfigDict, folder: AnyPath) -> None:
    """Sets `grpo.steps`. A step's cost is known only once it is taken, so the run is extended until no more fit."""
    config.grpo.steps = read_config(folder)[_GRPO]["steps"] if is_run(folder) else 1
    while True:
        checkpoints = Job(config, folder).workspace.checkpoints(_GRPO)
        if (done := checkpoints.latest()) and not _left(budget, folder):
            config.grpo.steps = done
        if done != config.grpo.steps:
            _run(budget, config, folder, evaluate=False)
            config.grpo.steps = checkpoints.latest()  # fewer, if they grew dear enough to use the budget up
        if not (more := _affordable_steps(budget, folder, config.grpo.steps)):
            break
        config.grpo.steps += more
    _run(budget, config, folder, evaluate=True)
    write_report(folder)


def _affordable_steps(budget: Budget, folder: AnyPath, taken: int) -> int:
    """Only a part of them while many are left, since steps may grow dearer."""
    if not (per_step := usage.by_stage(folder).get(_GRPO, collections.Counter())[budget.unit] / taken):
        raise UserError(
            f"The GRPO steps of {folder} spend no {budget.unit}, so that budget cannot end them. Choose another unit."
        )
    left = _left(budget, folder) / per_step
    return int(left if left < 4 else min(0.75 * left, 8 * taken))


def _left(budget: Budget, folder: AnyPath) -> int:
    return max(budget.amount - sum(spent[budget.unit] for spent in usage.by_stage(folder).values()), 0)


def _run(budget: Budget, config: ConfigDict, folder: AnyPath, evaluate: bool) -> None:
    def recorded(stage: Stage, *inputs: Any) -> Any:
        limit = usage.allowance(budget.unit, _left(budget, folder)) if stage.name == _GRPO else contextlib.nullcontext()
        with usage.recorded(folder, stage.name), limit:
            return stage.run(*inputs)

    job = Job(config, folder)
    stages = stages_of(job)
    last = [stage.name for stage in stages].index(_GRPO)
    run_stages(
        job,
        [
            dataclasses.replace(stage, run=functools.partial(recorded, stage))
            if index <= last
            else dataclasses.replace(stage, active=stage.active and evaluate)
            for index, stage in enumerate(stages)
        ],
    )
