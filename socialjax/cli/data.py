"""Print the questions of a source as they were understood, as JSON Lines."""

import argparse
import json
import os
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a benchmark (tombench, socialiqa:dev), generated stories (stories:test), a file, a folder or hf:NAME",
    )
    parser.add_argument("--limit", type=int, metavar="N", help="print a fixed, representative sample of N questions")


def run(args: argparse.Namespace) -> None:
    from socialjax.data.sources import load_questions

    questions = load_questions(args.source, limit=args.limit)
    try:
        for question in questions:
            line = json.dumps(question.to_json(), ensure_ascii=False) + "\n"
            sys.stdout.buffer.write(line.encode(errors="backslashreplace"))  # UTF-8 whatever the locale
        sys.stdout.buffer.flush()
    except BrokenPipeError:  # `| head` has seen enough; without this Python complains again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
