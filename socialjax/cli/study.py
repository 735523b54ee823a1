"""Compare a method with its simpler variants along a dial of difficulty. The same command resumes."""

import argparse
import dataclasses
import functools
import importlib
from collections.abc import Sequence

from socialjax.runtime.errors import UserError, suggest
from socialjax.studies import NAMES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("config", choices=NAMES, metavar="METHOD", help=", ".join(NAMES))
    add("--workdir", help="the study's folder (default: runs/METHOD-study)")
    add("--points", metavar="X,...", help="these settings of the dial (default: the study's)")
    add("--seeds", type=int, metavar="N", help="counting up from the study's first seed (default: the study's)")
    add("--only", metavar="NAME,...", help="these variants beside the method itself (default: all)")
    parser.epilog = "--config.FIELD=VALUE sets a field for all variants."


def run(args: argparse.Namespace) -> None:
    from socialjax.cli.config import apply_overrides
    from socialjax.report.layouts import laid_out
    from socialjax.runtime.outputs import write_own
    from socialjax.runtime.paths import as_path
    from socialjax.studies import results
    from socialjax.studies.running import run_study

    study = importlib.import_module(f"socialjax.studies.{args.config}").STUDY
    method, *others = study.variants
    names = [name.strip() for name in args.only.split(",")] if args.only else others
    if unknown := [name for name in names if name not in study.variants]:
        raise UserError(f"The study has no variant {unknown[0]!r}. {suggest(unknown[0], study.variants)}")
    if args.seeds is not None and args.seeds < 1:
        raise UserError("--seeds must be at least 1.")
    study = dataclasses.replace(
        study,
        points=_points(args.points, study.points) if args.points else study.points,
        seeds=range(study.seeds[0], study.seeds[0] + args.seeds) if args.seeds else study.seeds,
        variants={name: fields for name, fields in study.variants.items() if name in (method, *names)},
    )
    folder = as_path(args.workdir or f"runs/{args.config}-study")
    measured = run_study(args.config, study, folder, functools.partial(apply_overrides, overrides=args.overrides))
    tables = [results.table(study, measured)]
    write_own(folder, {"table.md": laid_out(tables, "markdown").encode(), "dial.png": results.plot(study, measured)})
    print(laid_out(tables, "terminal"), f"The table and the plot are in {folder}", sep="\n")


def _points(text: str, own: Sequence[float]) -> list[float]:
    try:
        return sorted({float(word) for word in text.split(",")})
    except ValueError:
        raise UserError(f"--points={text} is not understood. Give numbers, as in --points={own[-1]:g}.") from None
