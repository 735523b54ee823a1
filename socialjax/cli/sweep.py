"""Train the variants of a config on several seeds, and compare them. The same command resumes."""

import argparse

from socialjax.cli import cluster
from socialjax.runtime.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", required=True, help="METHOD:PRESET or FILE.py:PRESET, such as social_r1:tiny")
    add("--workdir", help="the sweep's folder (default: runs/METHOD-PRESET-sweep)")
    add("--seeds", type=int, default=3, metavar="N", help="counting up from the config's seed (default: 3)")
    variants = parser.add_mutually_exclusive_group().add_argument
    variants("--only", metavar="NAME,...", help="these of the config's ablations (default: all)")
    variants("--grid", action="append", metavar="FIELD=VALUE,...", help="instead of the ablations; may be repeated")
    add("--jobs", type=int, default=1, metavar="N", help="seeds that train at one time, on a CPU (default: 1)")
    add("--dry_run", action="store_true", help="print the command of each run that is still to do")
    parser.epilog = "--config.FIELD=VALUE sets a field for all variants."
    cluster.add_arguments(parser, joins=False)


def run(args: argparse.Namespace) -> None:
    import jax

    jax.config.update("jax_platforms", "cpu")  # the accelerator belongs to the runs

    from socialjax.api.configs import method_name
    from socialjax.cli.config import load_config
    from socialjax.cli.sweep_runs import Sweeper
    from socialjax.cli.sweep_variants import ablations, grid
    from socialjax.report.command import report
    from socialjax.report.page import write_report
    from socialjax.runtime.paths import as_path
    from socialjax.runtime.sweep_folder import Sweep

    if min(args.seeds, args.jobs) < 1:
        raise UserError("--seeds and --jobs must be at least 1.")
    hosts = cluster.flags(args)
    if hosts and args.jobs > 1:
        raise UserError("Several hosts take one run at a time. Leave out --jobs.")
    method = method_name(load_config(args.config))
    folder = as_path(args.workdir or f"runs/{method}-{args.config.rpartition(':')[2]}-sweep")
    config = load_config(args.config, args.overrides, folder)
    variants = grid(config, args.grid) if args.grid else ablations(args.config, config, args.only)
    sweep = Sweep(folder, args.config, variants, list(range(config.seed, config.seed + args.seeds)))
    sweeper = Sweeper(sweep, args.overrides, hosts)
    if args.dry_run:
        sweeper.print_commands()
        return
    failures = sweeper.run(args.jobs)
    if len(failures) < len(variants) * args.seeds:
        write_report(folder)
        report([str(folder)], "terminal", None)
    sweeper.raise_for(failures)
