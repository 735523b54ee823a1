"""Take a seat in a scenario yourself, opposite a model, a run, a server or a script."""

import argparse
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from socialjax.api import roles
from socialjax.data.episodes import MAX_SEATS
from socialjax.runtime.errors import UserError
from socialjax.runtime.text import printable

if TYPE_CHECKING:
    from socialjax.data.episodes import Episode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--model", required=True, help="a hub name, a model folder, a run, script:NAME or, with --url, a server's model"
    )
    add("--data", default="negotiation:test", help="where the scenario comes from (default: negotiation:test)")
    add("--scenario", help="its id (default: one drawn by --seed)")
    add(
        "--seat",
        type=int,
        choices=range(MAX_SEATS),
        metavar="N",
        default=0,
        help="yours, counted from 0; the model takes all others",
    )
    add("--save", type=Path, metavar="FILE", help="add the episode to this JSON Lines file")
    add("--step", help="of a run folder: a GRPO step, 0 for the warm start, or 'best' (default: the latest)")
    roles.add_server_flags(add)
    add("--max_new_tokens", type=int, help="default: as trained, or 128")
    add("--max_plan_tokens", type=int, help="think and pick a strategy before each turn (default: as trained, or 0)")
    add("--show_plan", action="store_true", help="show the other's hidden thinking and strategy")
    add("--temperature", type=float, default=0.7)
    add("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    from socialjax.agents.players import FunctionPlayer
    from socialjax.agents.rollouts import play
    from socialjax.engine.choice import SamplerSettings
    from socialjax.envs import rules
    from socialjax.runtime.caches import keep_compiled_programs
    from socialjax.runtime.mesh import make_mesh

    keep_compiled_programs()
    save, episode = _saver(args.save), _start(args)
    if not (others := roles.seat(args, step=args.step, plan_tokens=args.max_plan_tokens)):
        raise UserError("--model is empty. Name a model, a run or a script, such as script:fair.")
    if others.script:
        rules.check_script(others.script, [episode], args.data, "Name a model.")
    if args.seat not in (seats := episode.scenario.seats):
        raise UserError(f"--seat is {args.seat}, and this scenario has the seats 0 to {seats[-1]}.")
    screen = _Screen(episode, args.seat, args.show_plan)

    def show(episodes: "list[Episode]") -> None:
        save(episodes[0])
        screen.show(episodes[0])

    with tempfile.TemporaryDirectory() as cache:
        other = others.open(SamplerSettings(roles.turn_tokens(args), args.temperature), Path(cache), make_mesh())
        players = [FunctionPlayer("person", screen.ask) if seat == args.seat else other for seat in seats]
        screen.show(episode)
        (episode,) = play([episode], players, (args.seed, "chat"), on_turn=show)
    if episode.failure:
        raise UserError(f"The dialogue broke off ({printable(episode.failure)}). Mend the cause, and start it again.")
    print(printable(f"The end: {rules.ending(episode)}."))
    points = [scores.get(rules.POINTS) for scores in rules.computed_scores(episode)]
    if None not in points:
        named = zip(episode.scenario.names, points, strict=True)
        print(printable("Points: " + ", ".join(f"{name} {score:g}" for name, score in named)))


class _Screen:
    """Shows a person what their seat observes, and nothing else unless they ask for the plans."""

    def __init__(self, episode: "Episode", seat: int, show_plan: bool) -> None:
        self._scenario, self._seat, self._show_plan = episode.scenario, seat, show_plan
        self._briefing, self._shown = "", ""

    def show(self, episode: "Episode") -> None:
        from socialjax.envs import rules

        if episode.failure:
            return
        seen, last = rules.view(episode, self._seat), episode.turns[-1] if episode.turns else None
        if seen.briefing != self._briefing:
            self._briefing = seen.briefing
            print(*map(printable, seen.briefing.splitlines()), "", sep="\n")
        if last and last.seat != self._seat and last.private and self._show_plan:
            print(printable(f"(hidden: {last.private})"))
        told = "\n".join(message["content"] for message in seen.heard if message["role"] == "user")
        new, self._shown = told.removeprefix(self._shown).strip(), told
        if new and last and len(self._scenario.seats) == 2 and not rules.keeps_own_state(self._scenario):
            print(printable(f"{self._scenario.names[last.seat]}: {new}"))
        elif new:
            print(*map(printable, new.splitlines()), sep="\n")
        is_public = last and not (last.to or rules.keeps_own_state(self._scenario))  # a game may hide a move
        if last and (is_public or last.seat == self._seat) and len(episode.turns) - 1 in rules.invalid_turns(episode):
            print("(That is no legal move.)")

    def ask(self, _: object) -> str:
        from socialjax.envs import rules

        try:
            return input(f"{printable(self._scenario.names[self._seat])}: ")
        except (EOFError, KeyboardInterrupt):
            if rules.keeps_own_state(self._scenario):
                raise UserError("You left before the end of the game, so it has no score.") from None
            return "[leave]"


def _saver(file: Path | None) -> "Callable[[Episode], None]":
    """Writes the episode so far beside the file's others, so that an error loses no turn."""
    from socialjax.data.episodes import to_json
    from socialjax.envs.sources import holds_dialogues
    from socialjax.runtime.files import put_line

    if file is None:
        return lambda _: None
    path, name = file.expanduser(), f"chat-{uuid.uuid4().hex[:8]}"
    filled = path.is_file() and path.stat().st_size > 0
    if path.suffix != ".jsonl" or path.is_dir() or (filled and not path.read_bytes().endswith(b"\n")):
        raise UserError(f"{path} is not a JSON Lines file that ends in a line break. Name a new .jsonl file.")
    if filled and not holds_dialogues(str(path.resolve())):
        raise UserError(f"{path} holds something other than dialogues. Name a new .jsonl file.")
    return lambda episode: put_line(path, to_json(episode) | {"id": f"{episode.id}/{name}"})


def _start(args: argparse.Namespace) -> "Episode":
    from socialjax.data.episodes import Episode
    from socialjax.envs.sources import holds_dialogues, load_episodes
    from socialjax.runtime.seeds import seed_of

    if not holds_dialogues(args.data):
        raise UserError(
            f"{args.data} is no source of scenarios. Try negotiation:test, sotopia:hard or a file of scenarios."
        )
    scenarios = {episode.scenario.id: episode.scenario for episode in load_episodes(args.data)}
    chosen = args.scenario or list(scenarios)[seed_of(args.seed) % len(scenarios)]
    if chosen not in scenarios:
        raise UserError(f"{args.data} has no scenario {chosen!r}. `socialjax data {args.data}` lists them.")
    return Episode(chosen, scenarios[chosen])
