"""Sources for a study, written by hand. All that a rater must not learn holds the word HIDDEN."""

import dataclasses

from socialjax.cli.main import parse
from socialjax.data.episodes import Character, Episode, Scenario, Turn, to_json
from socialjax.report.rating.study import read_study
from socialjax.runtime.files import write_lines
from tests.report.folders import evaluated, start

JUDGES_SCORE = 7.654321


def dialogue(number, words="Hello.", **fields):
    people = (Character("Al", "Borrow a ladder.", secret="He broke the last one."), Character("Bo", "Keep it."))
    about = {"cluster": f"HIDDEN-cluster-{number}", "category": "HIDDEN", "meta": {"note": "HIDDEN"}}
    scenario = Scenario(f"HIDDEN-{number}", f"Two neighbours meet on day {number}.", people, **about | fields)
    turns = (Turn(0, text=words, private="HIDDEN plan"), Turn(1, text="No."), Turn(0, text="Bye."), Turn(1, "leave"))
    scores = ({"goal": JUDGES_SCORE}, {})
    players = ("HIDDEN-model", "HIDDEN-partner")
    return Episode(f"HIDDEN-{number}/seat0", scenario, turns, players, (0,), scores=scores, scored_by="HIDDEN-judge")


def played(folder, words="Hello.", numbers=range(4)):
    return evaluated(folder, [dialogue(number, words) for number in numbers], model="HIDDEN-model")


def filed(path, *episodes):
    write_lines(path, map(to_json, episodes))
    return path


def credited(folder, credits, words="Hello.", numbers=range(4), name="credited.jsonl"):
    """As `socialjax attribute` leaves it or, with the name episodes.jsonl, as SAVOIR's training does."""
    episodes = [dialogue(number, words) for number in numbers]
    filed(start(folder, {"seed": 0}) / name, *episodes)
    rows = [
        {"turn": turn, "text": text, "value": JUDGES_SCORE, "stderr": 0, "credit": credit}
        for turn, text, credit in zip((0, 2), (words, "Bye."), credits, strict=True)
    ]
    write_lines(folder / "credits.jsonl", ({"episode": one.id, "seat": 0, "utterances": rows} for one in episodes))
    return folder


def of_three(number, words="Between us.", **fields):
    episode = dialogue(number, **fields)
    scenario = dataclasses.replace(
        episode.scenario, characters=(*episode.scenario.characters, Character("Cy", "Help."))
    )
    turns = (Turn(0, text=words, to=(2,)), Turn(1, "action", "shrugs"), Turn(2, "none"))
    return Episode(episode.id, scenario, turns, seats=(0,))


def command(*words):
    args = parse(list(map(str, words)))
    args.run(args)


def rate(folder, *words):
    command("rate", *words, f"--to={folder}")
    return read_study(folder)
