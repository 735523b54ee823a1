"""Run folders written by hand, with scores that a test chooses."""

from socialjax.data.episodes import Character, Episode, Scenario, Turn, to_json
from socialjax.data.questions import Question
from socialjax.evaluation import dialogues, scoring
from socialjax.evaluation.responders import Response
from socialjax.runtime.files import write_json, write_lines
from socialjax.runtime.sweep_folder import Sweep

SCRIPT = """</div></style></script><!--<script>"'><script>window.ran = true</script>"""
SCRIPT += """<img src="data:," onerror="window.ran = true">"""


def records(marks, categories=("belief",), per_story=1):
    """A question for each of `marks`: 1 is right, 0 wrong, x a failed call and - not asked."""
    questions, replies = [], {}
    for index, mark in enumerate(marks):
        if mark != "-":
            story, category = f"Story {index // per_story}.", categories[index % len(categories)]
            questions.append(Question(f"q{index}", story, "Where?", ("bag", "box"), "A", category))
            text = f"<thinking>Cues: none.</thinking><answer>{'A' if mark == '1' else 'B'}</answer>"
            replies[f"q{index}"] = None if mark == "x" else Response(text, tokens=9)
    return scoring.answer_all(lambda batch: [replies[one.id] for one in batch], questions, "thinking", 100)


def talk(number, goal, partner="bo", judge="strict", words="Hello.", private="", scores=None):
    people = (Character("Al", "Borrow a ladder."), Character("Bo", "Keep the ladder."))
    turns = (Turn(0, text=words, private=private), Turn(1, "leave"))
    scenario = Scenario(f"s{number}", "Two neighbours meet.", people)
    scores = ({"goal": goal} | (scores or {}), {})
    return Episode(f"s{number}/seat0", scenario, turns, ("al", partner), (0,), scores=scores, scored_by=judge)


def start(folder, config):
    write_json(folder / "config.json", {"format_version": 1, "versions": {"socialjax": "0.1.0"}, "config": config})
    return folder


def _save(path, items):
    if isinstance(items[0], Episode):
        write_lines(path, map(to_json, items))
        return dialogues.summarise(items)
    write_lines(path, items)
    return scoring.summarise(items)


def evaluated(folder, items, data="mine", **flags):
    """As `socialjax eval` leaves it."""
    spoken = isinstance(items[0], Episode)
    start(folder, {"data": data, "model": "m"} | ({} if spoken else {"mode": "generate"}) | flags)
    scores = _save(folder / ("episodes.jsonl" if spoken else "records.jsonl"), items)
    write_json(folder / "results.json", {"data": data, "scores": scores})
    return folder


def trained(folder, before, after, steps=({"reward": 0.5},), **fields):
    """As `socialjax train` leaves it or, without `after`, as a crash in GRPO does."""
    start(folder, {"method": "made_up", "grpo": {"steps": len(steps)}} | fields)
    write_lines(folder / "metrics.jsonl", ({"stage": "grpo", "step": n} | one for n, one in enumerate(steps, 1)))
    scores = {"warm_start": _save(folder / "evals" / "warm_start.jsonl", before)}
    if after:
        scores["grpo"] = _save(folder / "evals" / f"grpo_{len(steps)}.jsonl", after)
        write_json(folder / "results.json", {"data": "mine", "scores": scores})
    return folder


def swept(folder, variants, before="0000"):
    """`variants` gives each seed's marks: empty for a crash, and None for a run that never began."""
    seeds = range(max(map(len, variants.values())))
    sweep = Sweep(folder, "made_up:tiny", {name: {} for name in variants}, list(seeds))
    sweep.save()
    for name, own in variants.items():
        for seed, marks in enumerate(own):
            if marks is not None:
                trained(sweep.run(name, seed), records(before), records(marks))
    return folder


def sample(id_, text, reward, **more):
    return {"id": id_, "text": text, "reward": reward, **more}


def talkative(folder, text):
    """A run with `text` wherever words come from outside."""
    episodes = [talk(n, n, text, text, words=text, private=text, scores={text: 1}) for n in range(2)]
    trained(folder, episodes, episodes, [{"reward": 1, f"reward/{text}": 1}] * 3, model={"name": text})
    line = sample(text, text, 1, prompt=text, reasons={text: text}, weights={text: 1}) | {f"term {text}": 1}
    write_lines(folder / "rollouts" / "000003.jsonl", [line])
    write_lines(folder / "episodes.jsonl", map(to_json, episodes))
    row = {"turn": 0, "text": text, "value": 1.5, "stderr": 0.5, "credit": 10}
    write_lines(folder / "credits.jsonl", [{"episode": "s0/seat0", "seat": 0, "utterances": [row]}])
    return folder
