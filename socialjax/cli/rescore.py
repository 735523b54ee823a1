"""Score a run's stored rollouts again under other weights or another custom reward, and show what changes."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="FOLDER", help="a --workdir of train, which is only read")
    add("--steps", metavar="FIRST-LAST", help="of GRPO, as 40 or 40-60 (default: all)")
    add(
        "--env", metavar="SOURCE", help="for a custom reward on a game of your own: env:FILE.py:CLASS or textarena:NAME"
    )
    add("--to", metavar="DIR", help="also write rescored.jsonl there, with a line for each sample")
    parser.epilog = (
        "Name each change as train takes it: --config.reward.weights.NAME=X or --config.reward.custom=FILE.py:F"
    )
    parser.set_defaults(config=None)  # so that --config.FIELD=VALUE is passed on


def run(args: argparse.Namespace) -> None:
    from socialjax.report.rescore.command import rescore

    rescore(args.folder, args.overrides, args.steps, args.env, args.to)
