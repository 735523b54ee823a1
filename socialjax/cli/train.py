"""Run all stages of a method. The same command resumes."""

import argparse
import json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, help="METHOD:PRESET or FILE.py:PRESET, such as social_r1:tiny")
    parser.add_argument("--workdir", help="the run folder (default: runs/METHOD-PRESET)")
    parser.add_argument("--dry_run", action="store_true", help="print the resolved config and the stages to run")
    parser.epilog = "Any field can be set with --config.FIELD=VALUE, such as --config.reward.weights.length=0."


def run(args: argparse.Namespace) -> None:
    from socialjax.api.configs import method_name, stages_of
    from socialjax.api.training import run_method
    from socialjax.cli.config import load_config
    from socialjax.evaluation.tables import print_table
    from socialjax.runtime.keys import without_keys
    from socialjax.stages import Job
    from socialjax.stages.running import outlook

    workdir = args.workdir or f"runs/{method_name(load_config(args.config))}-{args.config.rpartition(':')[2]}"
    config = load_config(args.config, args.overrides, workdir)
    if not args.dry_run:
        run_method(config, workdir)
        return
    job = Job(config, workdir)
    states = outlook(job, stages_of(job))
    print(json.dumps(without_keys(config.to_dict()), indent=2))
    print_table(f"The stages of {workdir}", ["stage", "to do"], states.items())
