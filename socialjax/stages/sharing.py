"""What a resume may change, and which stages a new run can take from another."""

import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from socialjax.runtime import hosts, server
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_lines, write_lines
from socialjax.runtime.paths import AnyPath, as_path, copy, in_bucket
from socialjax.runtime.run_folder import differences, flatten, is_run, listed, read_config
from socialjax.runtime.sweep_folder import is_sweep, read_sweep
from socialjax.stages.stage import Stage, ancestors, independent_fields
from socialjax.training import first_release, presets
from socialjax.training.saved import SCRATCH

log = logging.getLogger(__name__)

# They change no result, or only add to what is there.
HARMLESS = (
    *("reuse", "grpo.steps", "mesh.tp", "model.remat", "checkpoint.*", "*.micro_batch", "profile", "wandb"),
    *("eval.limit", "eval.batch_size", "credit.batch_size", "judge.batch_size"),
    *(f"*.{name}" for name in server.HARMLESS),
)
# A run may go on with more room for its judge. But what was learned without the cut-off verdicts is no other run's.
ON_RESUMING = (*HARMLESS, "judge.max_tokens")


def may_change(folder: AnyPath, config: Mapping[str, Any], stages: Sequence[Stage]) -> list[str]:
    """The fields that nothing in `folder` follows from yet."""
    begun = [stage.name for stage in stages if stage.has_begun(folder)]
    harmless = [field for stage in stages for field in stage.harmless]
    return [*ON_RESUMING, *harmless, *independent_fields(stages, begun, _fields(folder, config))]


def reusable(folder: AnyPath, config: Mapping[str, Any], stages: Sequence[Stage]) -> tuple[AnyPath, list[Stage]]:
    """The run that `reuse` names, and those of its stages that `config` would give too and that `folder` lacks.

    Of a sweep, it is the finished run that has the most to give.
    """
    if not config["reuse"]:
        return folder, []
    if is_sweep(source := as_path(config["reuse"])):
        runs = [run for run in read_sweep(source).runs() if run != folder and (run / "results.json").exists()]
        if not runs:
            return folder, []
        # A later run holds what it took from the earlier ones, too.
        source = max(reversed(runs), key=lambda run: len(_alike(run, config, stages)))
    elif changed := _departures(source, config, stages, ()):
        raise UserError(f"Nothing of {source} can be reused ({listed(changed)}). Leave reuse empty.")
    if not first_release.began(folder):
        models = {config.get("model", {}).get("name"), config.get("heads", {}).get("model")} - {None, "", SCRATCH}
        first_release.refuse_misread(source, sorted(n for n in models if not is_run(as_path(n))), "Leave reuse empty.")
    # Where the run has a stage of its own, or one that rests on it, two must not be mixed.
    lineage = ancestors(stages)
    own = set().union(*(lineage[stage.name] for stage in stages if stage.has_begun(folder)))
    return source, [stage for stage in _alike(source, config, stages) if stage.name not in own]


def copy_stages(source: AnyPath, folder: AnyPath, stages: Sequence[Stage]) -> None:
    for stage in stages:
        log.info("Reusing the stage %s of %s", stage.name, source)
        _copy_metrics(source, folder, stage.name)
        for path in stage.stores:
            if (source / path).exists() and not (folder / path).exists():
                hosts.on_first(functools.partial(_copy, source / path, folder / path))


def departures(run: AnyPath, config: Mapping[str, Any], free: Sequence[str]) -> list[str]:
    """From a run of `train`, also in the fields that are newer than it."""
    preset = presets.begun(run, config["method"])
    return differences(run, config, free, preset and preset.fields)


def _departures(run: AnyPath, config: Mapping[str, Any], stages: Sequence[Stage], names: Sequence[str]) -> list[str]:
    """In what the stages of these `names` depend on."""
    return departures(run, config, [*HARMLESS, *independent_fields(stages, names, _fields(run, config))])


def _fields(run: AnyPath, config: Mapping[str, Any]) -> set[str]:
    return {*flatten(config), *(flatten(read_config(run)) if is_run(run) else ())}


def _alike(source: AnyPath, config: Mapping[str, Any], stages: Sequence[Stage]) -> list[Stage]:
    lineage, unshared = ancestors(stages), {stage.name for stage in stages if not stage.shared}
    return [
        stage
        for stage in stages
        if stage.active and stage.has_begun(source) and unshared.isdisjoint(lineage[stage.name])
        if not _departures(source, config, stages, [stage.name])
    ]


def _copy_metrics(source: AnyPath, folder: AnyPath, stage: str) -> None:
    own, theirs = (read_lines(run / "metrics.jsonl") for run in (folder, source))
    if not any(line["stage"] == stage for line in own):
        write_lines(folder / "metrics.jsonl", own + [line for line in theirs if line["stage"] == stage])


def _copy(source: AnyPath, target: AnyPath) -> None:
    if in_bucket(target):  # which cannot rename
        copy(source, target)
        return
    partial = target.with_name(target.name + ".partial")
    copy(source, partial)
    partial.replace(target)
