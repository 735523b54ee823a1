"""Print the questions, scenarios or episodes of a source as they were understood, as JSON Lines."""

import argparse
import json
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="a benchmark (tombench, sotopia:hard), stories:test, a file, a folder, hf:NAME or tfds:NAME",
    )
    parser.add_argument("--limit", type=int, metavar="N", help="print a fixed, representative sample of N records")


def run(args: argparse.Namespace) -> None:
    from socialjax.data.episodes import Episode, to_json
    from socialjax.envs import sources
    from socialjax.envs.questions.sources import load_questions

    if sources.holds_dialogues(args.source):
        loaded = sources.load_episodes(args.source, limit=args.limit)
        records = (
            to_json(episode.scenario if episode == Episode(episode.scenario.id, episode.scenario) else episode)
            for episode in loaded
        )
    else:
        records = (question.to_json() for question in load_questions(args.source, limit=args.limit))
    for record in records:
        sys.stdout.buffer.write(f"{json.dumps(record, ensure_ascii=False)}\n".encode())  # UTF-8 whatever the locale
    sys.stdout.buffer.flush()
