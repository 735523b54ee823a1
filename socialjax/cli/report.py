"""Compare runs in a table with intervals, and write a page that shows why it came out so."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", metavar="FOLDER", help="a sweep, or folders of train, eval or attribute to compare")
    add("--format", choices=("terminal", "markdown", "csv", "latex"), default="terminal", help="of standard output")
    add("--to", metavar="DIR", help="also write report.html, the tables in all formats and the plot there")


def run(args: argparse.Namespace) -> None:
    from socialjax.report.command import report

    report(args.folders, args.format, args.to)
