"""GRPO's groups, step by step."""

from collections.abc import Sequence

from socialjax.report.explorer import cards
from socialjax.report.explorer.cards import Card, Entry, View, given
from socialjax.report.runs import RunRecord
from socialjax.report.spans import messages, spans
from socialjax.training.examples import spread
from socialjax.training.stored_rollouts import Line, StoredGroup, read_groups, stored_steps, terms_of

_ABOUT = (
    "The samples of a group stand side by side. Terms are unweighted. "
    "An advantage of n/a means that no update learned from the sample."
)


def view(run: RunRecord, name: str, room: int, most_steps: int | None) -> View:
    """Every step gets an equal share of the room. Steps are skipped only where that is less than a group."""
    stored = stored_steps(run.folder)
    last = [
        cards.size(_card(run, name, 0, 0, group)) for step in stored[-1:] for group in read_groups(run.folder, step)
    ]
    steps = spread(stored[::-1], min(max(room * len(last) // (sum(last) or 1), 1), most_steps or len(stored)))[::-1]
    shown: list[Card] = []
    total = 0
    for done, step in enumerate(steps):
        groups = read_groups(run.folder, step)
        own, used = _chosen(run, name, step, groups, room // (len(steps) - done))
        shown, total, room = shown + own, total + len(groups), room - used
    notes = [
        cards.held(len(steps), len(stored), "steps", "evenly spaced", "rollouts/", name),
        cards.held(len(shown), total, "groups of those steps", "first those that teach most", "rollouts/", name),
    ]
    return View("samples", "Training samples", _ABOUT, shown, notes if stored else [])


def _chosen(run: RunRecord, name: str, step: int, groups: Sequence[StoredGroup], room: int) -> tuple[list[Card], int]:
    """As many as fit, but at least one, and the bytes that they take."""
    chosen: list[Card] = []
    used = 0
    for index, group in sorted(enumerate(groups), key=lambda item: _dullness(item[1])):
        card = _card(run, name, step, index, group)
        if chosen and used + cards.size(card) > room:
            break
        chosen.append(card)
        used += cards.size(card)
    return chosen, used


def _dullness(group: StoredGroup) -> tuple[bool, bool]:
    """Groups in which a wrong answer beats a right one come first, and those with equal rewards last."""
    scored = [line for line in group.samples if line["reward"] is not None]
    wrong, right = ([line["reward"] for line in scored if line.get("outcome") == mark] for mark in (0, 1))
    return not (wrong and right and max(wrong) > min(right)), len({line["reward"] for line in scored}) < 2


def _card(run: RunRecord, name: str, step: int, index: int, group: StoredGroup) -> Card:
    context, entries = group.context, [_entry(run, line, group.context) for line in group.samples]
    for place, branch in enumerate(group.branches):
        if len(group.branches) != len(group.samples):  # then they answer no sample in particular
            entries.append({"title": branch.context["id"]} | _responses(run, branch))
        elif group.samples[place].get("plan_format", 1):  # else they were thrown away
            entries[place] |= _responses(run, branch)
    card = {"key": f"{name}/{step}/{index}".removeprefix("/"), "title": context["id"], "step": step, "entries": entries}
    weights = cards.numbers(context["weights"]) if isinstance(context.get("weights"), dict) else None
    return card | given(run=name, context=messages(context.get("prompt", "")), weights=weights)


def _responses(run: RunRecord, branch: StoredGroup) -> Entry:
    context, gate = branch.context, ""
    if None not in (context.get("gate/goal"), context.get("gate/variance")):
        verb, side = "picks" if run.gated else "is off, and would pick", "goal" if context["gate/goal"] else "adherence"
        gate = f"Variance {context['gate/variance']:.2f}: the gate {verb} {side}"
    return given(gate=gate, entries=[_entry(run, line, context) for line in branch.samples])


def _entry(run: RunRecord, line: Line, context: Line) -> Entry:
    totals = {name: line[name] for name in ("reward", "advantage") if name in line}
    if totals.get("advantage"):
        totals["advantage"] = round(totals["advantage"], 6)  # what is less is float32's rounding
    entry: Entry = {
        "text": spans(line["text"].strip(), "prompt.tag" in run.config),
        "numbers": cards.numbers(totals | terms_of(line)),
    }
    if "prompt.tag" in run.config and line.get("outcome") is not None:
        # A user's method may have terms of these names.
        is_open = isinstance(context.get("question"), dict) and not context["question"]["options"]
        gold = line["gold"] if isinstance(line.get("gold"), list) else ()
        entry["verdict"] = cards.verdict(line["outcome"] == 1, line.get("answer", ""), gold, is_open)
    return entry | given(reasons=line["reasons"] if isinstance(line.get("reasons"), dict) else None)
