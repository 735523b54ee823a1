"""Make a blinded study of dialogues: a page for each rater, and a key that stays with you."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="SOURCE", help="folders of eval, train or attribute, or files of episodes")
    add("--to", required=True, metavar="DIR", help="a new or empty folder for the pages and key.json")
    add(
        "--kind",
        choices=("dimensions", "agents", "credit"),
        help="scores for one dialogue, the better of two agents, or the fairer of two credit assignments "
        "(default: credit for folders of attribute, agents for sources that share tasks, else dimensions)",
    )
    add("--raters", type=int, default=3, help="how many people rate (default: 3)")
    add("--items", type=int, default=30, help="the most dialogues, or pairs, in the whole study (default: 30)")
    add("--raters_per_item", type=int, help="how many of them see each item (default: 3, or all if they are fewer)")
    add("--dimensions", metavar="NAME,NAME", help="ask only for these (default: all that the scenarios have)")
    add("--seed", type=int, default=0, help="for the sample of items, their order and their sides (default: 0)")


def run(args: argparse.Namespace) -> None:
    from socialjax.report.rating.making import Settings, rate

    names = tuple(name.strip() for name in args.dimensions.split(",")) if args.dimensions else ()
    rate(args.sources, args.to, Settings(args.kind, args.raters, args.items, args.raters_per_item, names, args.seed))
