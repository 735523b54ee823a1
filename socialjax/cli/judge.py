"""Have a judge take a study, each pair in both orders, and report on it. The same command resumes."""

import argparse

from socialjax.api import roles
from socialjax.runtime.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("study", metavar="STUDY", help="the folder that `socialjax rate` wrote")
    add("--judge.model", metavar="MODEL", required=True, help="a hub name, a folder or a server's model")
    roles.add_server_flags(add, "judge")
    add("--judge.max_tokens", metavar="N", type=int, help="a served judge's limit, thinking included (default: 1024)")
    add("--judge.batch_size", metavar="N", type=int, help="cases at a time in JAX (default: 1 per device)")


def run(args: argparse.Namespace) -> None:
    from socialjax.report.command import report_study
    from socialjax.report.rating.judging_files import judge_study
    from socialjax.report.rating.study import KEY_FILE, is_study, read_study
    from socialjax.runtime.paths import as_path

    folder, settings = as_path(args.study), roles.judge_settings(args)
    if not is_study(folder):
        raise UserError(f"{folder} is not a study: it has no {KEY_FILE}. Make one with `socialjax rate`.")
    assert settings
    judge_study(read_study(folder), folder, settings)
    report_study(folder, [], "terminal", None)
