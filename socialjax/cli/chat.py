"""Take a seat in a scenario yourself, opposite a model, a run, a server or a script."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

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
    add("--seat", type=int, choices=(0, 1), default=0, help="yours; seat 0 begins")
    add("--save", type=Path, metavar="FILE", help="add the episode to this JSON Lines file")
    add("--step", help="of a run folder: a GRPO step, 0 for the warm start, or 'best' (default: the latest)")
    add("--url", help="an OpenAI-compatible server, such as http://localhost:8000/v1")
    add("--max_new_tokens", type=int, help="default: as trained, or 128")
    add("--max_plan_tokens", type=int, help="think and pick a strategy before each turn (default: as trained, or 0)")
    add("--show_plan", action="store_true", help="show the other's hidden thinking and strategy")
    add("--temperature", type=float, default=0.7)
    add("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    from socialjax.cli import roles
    from socialjax.data import actions
    from socialjax.dialogue import negotiation
    from socialjax.dialogue.players import FunctionPlayer
    from socialjax.dialogue.rollouts import play
    from socialjax.dialogue.rules import ending
    from socialjax.dialogue.views import view
    from socialjax.runtime.caches import keep_compiled_programs
    from socialjax.runtime.mesh import make_mesh
    from socialjax.sampling.choice import SamplerSettings
    from socialjax.training.saved import pinned_step
    from socialjax.training.seats import Seat

    keep_compiled_programs()
    episode, save = _start(args), _saver(args.save)
    seat = Seat(
        args.model, args.url, None, pinned_step(args.model, args.url, args.step), plan_tokens=args.max_plan_tokens
    )
    scenario, names = episode.scenario, [character.name for character in episode.scenario.characters]

    def ask(_: object) -> str:
        try:
            return input(f"{printable(names[args.seat])}: ")
        except (EOFError, KeyboardInterrupt):
            return "[leave]"

    def show(episodes: "list[Episode]") -> None:
        save(episodes[0])
        if episodes[0].failure:
            return
        if (turns := episodes[0].turns)[-1].seat != args.seat:
            if args.show_plan and turns[-1].private:
                print(printable(f"(hidden: {turns[-1].private})"))
            print(printable(f"{names[turns[-1].seat]}: {actions.write_turn(turns[-1])}"))
        if scenario.items and len(turns) - 1 in negotiation.replay(turns, scenario.items).invalid:
            print("(That offer is impossible, or no offer stood.)")

    with tempfile.TemporaryDirectory() as cache:
        players = [seat.open(SamplerSettings(roles.turn_tokens(args), args.temperature), Path(cache), make_mesh())]
        players.insert(args.seat, FunctionPlayer("person", ask))
        print(*map(printable, view(episode, args.seat).briefing.splitlines()), "", sep="\n")
        (episode,) = play([episode], players, (args.seed, "chat"), on_turn=show)
    print(printable(f"The end: {episode.failure or ending(episode)}."))
    if scenario.items and not episode.failure:
        points = zip(names, negotiation.points(scenario, episode.turns), strict=True)
        print(printable("Points: " + ", ".join(f"{name} {score:g}" for name, score in points)))


def _saver(file: Path | None) -> "Callable[[Episode], None]":
    """Writes the episode so far after the file's others, so that an error loses no turn."""
    from socialjax.data.episodes import to_json
    from socialjax.runtime.files import read_lines, write_lines

    if file is None:
        return lambda _: None
    path = file.expanduser()
    if path.suffix != ".jsonl" or (path.exists() and path.read_bytes()[-1:] not in (b"", b"\n")):
        raise UserError(f"{path} is not a JSON Lines file that ends in a line break. Name a new .jsonl file.")
    earlier = read_lines(path)
    return lambda one: write_lines(path, [*earlier, to_json(one) | {"id": f"{one.id}/chat{len(earlier)}"}])


def _start(args: argparse.Namespace) -> "Episode":
    from socialjax.data.dialogues import holds_dialogues, load_episodes
    from socialjax.data.episodes import Episode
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
