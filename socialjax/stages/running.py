"""Running a method's stages, and saying beforehand what that would do."""

from collections.abc import Sequence
from typing import Any

from socialjax.plan.costs import Cost
from socialjax.runtime.files import write_json
from socialjax.runtime.mesh import announce_devices
from socialjax.runtime.run_folder import check_resumable, flatten, is_run
from socialjax.runtime.server_log import servers_used
from socialjax.stages import sharing
from socialjax.stages.job import Job
from socialjax.stages.opening import checked, open_training
from socialjax.stages.stage import Stage, ancestors


def run_stages(job: Job, stages: Sequence[Stage]) -> None:
    """Does what the run folder still lacks, and writes results.json."""
    _check(stages)
    announce_devices(job.mesh)
    with open_training(job.config.to_dict(), job.workdir, stages), job.wandb:
        made: dict[str, Any] = {}
        for stage in stages:
            inputs = (made[name] for name in stage.reads)
            made[stage.makes] = stage.run(*inputs) if stage.active else made.get(stage.makes)
        _finish(job)


def _check(stages: Sequence[Stage]) -> None:
    ancestors(stages)
    for stage in stages:
        if stage.active:
            stage.check()


def _finish(job: Job) -> None:
    results, best = job.results, job.workspace.checkpoints("best")
    if (step := best.latest()) is not None:
        results["best"] = {"step": step, "validation": best.info(step)}
        measured = ", ".join(f"{name} {value:.3f}" for name, value in results["best"]["validation"].items())
        print(f"Best on validation: GRPO step {step} ({measured})")
    if servers := servers_used(job.folder):
        results["servers"] = servers
    write_json(job.folder / "results.json", results)
    print(f"Run folder: {job.folder}")


def outlook(job: Job, stages: Sequence[Stage]) -> dict[str, str]:
    """By stage, what `run_stages` would do with it. It makes the same checks, and writes nothing."""
    _check(stages)
    folder, lineage = job.folder, ancestors(stages)
    config, preset = checked(job.config.to_dict(), folder)
    check_resumable(folder, config, sharing.may_change(folder, config, stages), preset.fields)
    source, copied = sharing.reusable(folder, config, stages)
    finished = (
        is_run(folder) and (folder / "results.json").exists() and not sharing.departures(folder, config, ["reuse"])
    )
    read_on = set().union(*(lineage[stage.name] - {stage.name} for stage in stages if stage.has_begun(folder)))

    def state(stage: Stage) -> str:
        if stage in copied:
            return f"copy from {source}"
        if finished or stage.name in read_on:
            return "done"
        steps, saved = flatten(config).get(f"{stage.name}.steps"), job.workspace.checkpoints(stage.name).latest()
        if steps and saved:
            return "done" if saved == steps else f"resume after step {saved} of {steps}"
        return "resume" if stage.has_begun(folder) else "run"

    return {stage.name: state(stage) for stage in stages if stage.active}


def costs(stages: Sequence[Stage]) -> list[Cost]:
    ancestors(stages)
    return [cost for stage in stages if stage.active for cost in stage.cost()]
