"""Compare runs, or sum up a study's ratings, in tables with intervals and on a page."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "folders",
        nargs="+",
        metavar="FOLDER",
        help="a sweep, folders of train, eval or attribute to compare, or a study and then any files of its ratings",
    )
    add("--format", choices=("terminal", "markdown", "csv", "latex"), default="terminal", help="of standard output")
    add("--to", metavar="DIR", help="also write report.html, the tables in all formats and, for runs, the plot there")


def run(args: argparse.Namespace) -> None:
    from socialjax.report.command import report

    report(args.folders, args.format, args.to)
