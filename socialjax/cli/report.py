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
    add("--rows", nargs="+", default=(), metavar="NAME", help="only these, in this order")
    add("--columns", nargs="+", default=(), metavar="NAME", help="only these benchmarks or, of runs, other measures")
    add("--reference", metavar="NAME", help="the row that the others are compared with (default: the first)")
    add("--rename", nargs=2, action="append", metavar=("OLD", "NEW"), help="a row or a benchmark; may be repeated")
    add("--label", metavar="tab:NAME", help="of the first LaTeX table (default: from its title)")


def run(args: argparse.Namespace) -> None:
    from socialjax.report.command import report
    from socialjax.report.selection import Selection

    selection = Selection(args.rows, args.columns, args.reference, dict(args.rename or ()), args.label)
    report(args.folders, args.format, args.to, selection)
