"""Train several dialogue methods on one budget, and put their scores in one table. The same command resumes."""

import argparse
from typing import TYPE_CHECKING

from socialjax.runtime import stopping
from socialjax.runtime.errors import UserError

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from socialjax.runtime.paths import AnyPath

_UNITS = {
    "tokens": "the tokens that models may write",
    "rollouts": "the samples and games that models may play",
    "judge_calls": "the cases that a judge may score",
}
_SHARED = ("data.", "model.", "teacher.", "partner.", "judge.", "sampler.max_new_tokens")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("config", nargs="+", metavar="METHOD:PRESET", help="each may be followed by +ABLATION and +FIELD=VALUE")
    add("--workdir", required=True, help="the comparison's folder")
    add("--seeds", type=int, default=3, metavar="N", help="counting up from the config's seed (default: 3)")
    budget = parser.add_mutually_exclusive_group(required=True)
    for unit, meaning in _UNITS.items():
        budget.add_argument(f"--{unit}", dest=f"{unit}_allowed", type=int, metavar="N", help=f"for each run: {meaning}")
    parser.epilog = "--config.FIELD=VALUE sets a field for all methods."


def run(args: argparse.Namespace) -> None:
    from socialjax.api.budget import Budget, check_budget, train_within
    from socialjax.report import formats, spending
    from socialjax.report.layouts import laid_out
    from socialjax.runtime.outputs import write_own
    from socialjax.runtime.paths import as_path
    from socialjax.runtime.run_folder import is_run, locked, read_config
    from socialjax.runtime.sweep_folder import Sweep, is_sweep, read_sweep
    from socialjax.stages.opening import stored

    budget = next(Budget(unit, n) for unit in _UNITS if (n := getattr(args, f"{unit}_allowed")) is not None)
    if min(budget.amount, args.seeds) < 1:
        raise UserError(f"--{budget.unit} and --seeds must be at least 1.")
    first = _config(args.config[0], args.overrides)
    folder, seeds = as_path(args.workdir), range(first.seed, first.seed + args.seeds)
    if is_sweep(folder) and read_sweep(folder).config != "compare":
        raise UserError(f"{folder} holds a sweep. Choose another --workdir.")
    sweep = Sweep(folder, "compare", {spec: {} for spec in args.config}, list(seeds))
    configs = {
        sweep.run(spec, seed): _config(spec, [*args.overrides, f"--config.seed={seed}"], sweep.run(spec, seed))
        for seed in seeds
        for spec in args.config
    }
    with locked(folder), stopping.listening():
        joined = sweep.joined()
        begun = {run.parent.name: read_config(run) for run in joined.runs() if is_run(run) and run not in configs}
        asked = {run.parent.name: stored(config.to_dict()) for run, config in configs.items()}
        _check_alike([*begun.items(), *asked.items()])
        for workdir, config in configs.items():
            check_budget(budget, config, workdir)
        joined.save()
        for workdir, config in configs.items():
            train_within(budget, config, workdir)
            stopping.stop_if_asked()
    tables = [spending.table(folder, *budget)]
    layouts = {name: suffix for name, suffix in formats.SUFFIXES.items() if name != "csv"}
    write_own(folder, {f"budget.{suffix}": laid_out(tables, name).encode() for name, suffix in layouts.items()})
    print(laid_out(tables, "terminal"), f"The table is in {folder}", sep="\n")


def _config(spec: str, overrides: list[str], workdir: "AnyPath | None" = None) -> "ConfigDict":
    from socialjax.cli.config import apply_overrides, load_config
    from socialjax.cli.sweep_variants import ablations

    name, *changes = spec.split("+")
    config = load_config(name, overrides, workdir)
    for change in changes:
        if "=" in change:
            apply_overrides(config, [f"--config.{change}"])
        else:
            config.update_from_flattened_dict(dict(ablations(name, config, change)[change]))
    if "episodes" not in config:
        raise UserError(f"{name} is no method on dialogues. Compare its variants with socialjax sweep.")
    if config.reuse:
        raise UserError("A stage that is taken from another run would cost nothing. Leave reuse empty.")
    if any(word.removeprefix("--config.").startswith("grpo.steps") for word in (*overrides, *changes)):
        raise UserError("The budget sets grpo.steps. Leave that field out.")
    if any(change.startswith("seed=") for change in changes):
        raise UserError("All methods train on the same seeds. Give the first with --config.seed.")
    return config


def _check_alike(configs: list[tuple[str, dict]]) -> None:
    from socialjax.runtime.keys import without_keys
    from socialjax.runtime.run_folder import flatten

    (name, first), *others = [(name, without_keys(flatten(config))) for name, config in configs]
    for other, fields in others:
        for field in (field for field in first if field.startswith(_SHARED) and fields.get(field) != first[field]):
            raise UserError(
                f"{name} has {field}={first[field]!r} and {other} has {fields.get(field)!r}, so their scores could not "
                f"be compared. Set --config.{field} for all."
            )
