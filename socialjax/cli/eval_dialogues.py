"""`socialjax eval` on dialogues: play them, unless they are saved ones, and score them."""

import argparse
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

from jax.sharding import Mesh

from socialjax.cli import roles
from socialjax.data.dialogues import load_episodes
from socialjax.data.episodes import SEATS, Episode
from socialjax.dialogue.players import Player
from socialjax.evaluation import dialogues, tables
from socialjax.judges.roles import JudgeSettings
from socialjax.runtime.errors import UserError, require_at_least
from socialjax.runtime.files import write_json
from socialjax.runtime.mesh import announce_devices, describe_devices, make_mesh
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.run_folder import open_run
from socialjax.sampling.choice import SamplerSettings
from socialjax.training.saved import last_written, pinned_step
from socialjax.training.seats import Seat, judged_file

_MAY_CHANGE = ("limit", "batch_size", "tp", "url", "max_calls", "partner.url", "partner.max_calls", "judge.*")
_FOR_PLAYING = (
    "url",
    "step",
    "max_new_tokens",
    "temperature",
    "thinking",
    "max_turns",
    "max_prompt_tokens",
    "max_plan_tokens",
)


def evaluate(args: argparse.Namespace) -> None:
    judge, episodes = roles.judge_settings(args), load_episodes(args.data, limit=args.limit)
    seats = _seats(args, episodes) if args.model else _nobody(args, episodes)
    mesh = make_mesh(args.tp)
    config = {name: value for name, value in vars(args).items() if name not in ("run", "overrides", "workdir")}
    config["weights_written"] = ["served" if seat.url else last_written(seat.model) for seat in seats]
    with open_run(args.workdir, config, describe_devices(), _MAY_CHANGE) as folder:
        announce_devices(mesh)
        logged, path = ([] if seats else episodes), folder / "episodes.jsonl"
        if seats:
            episodes = _play(args, seats, episodes, path, mesh)
        episodes = _score(episodes, judge, folder, mesh, args.batch_size)
        dialogues.save(episodes, path)
        results: dict[str, Any] = {
            "data": args.data,
            "model": args.model,
            "partner": getattr(args, "partner.model"),
            "judges": sorted({episode.scored_by for episode in episodes} - {""}),
            "scores": dialogues.summarise(episodes),
        }
        if logged and (compared := dialogues.agreement(logged, episodes)):
            new = compared if judge else {name: one for name, one in compared.items() if name == "points"}
            results |= {"agreement": new} if new else {}
        write_json(folder / "results.json", results)
        tables.print_dialogues(results)
        print(f"The episodes are in {path}")


def _seats(args: argparse.Namespace, episodes: Sequence[Episode]) -> list[Seat]:
    """The model under evaluation and, if there is one, its partner. Fills in the defaults of playing."""
    args.step = pinned_step(args.model, args.url, args.step)
    args.max_new_tokens = roles.turn_tokens(args)
    args.temperature = 0.7 if args.temperature is None else args.temperature
    limits = {name: getattr(args, name) for name in ("max_turns", "max_prompt_tokens", "max_new_tokens")}
    require_at_least(1, "--", **{name: value for name, value in limits.items() if value is not None})
    if args.url and args.thinking is not None:
        raise UserError("--thinking is for a model run here. Leave it out with --url.")
    seats = [
        Seat(args.model, args.url, args.max_calls, args.step, args.dtype, bool(args.thinking), args.max_plan_tokens)
    ]
    if partner := roles.role_flags(args, "partner"):
        seats.append(Seat(*partner, pinned_step(partner[0], partner[1], None), args.dtype))
    if any(seat.script for seat in seats) and not all(episode.scenario.items for episode in episodes):
        raise UserError(f"A script can only negotiate, and {args.data} has scenarios without items. Name a model.")
    return seats


def _nobody(args: argparse.Namespace, episodes: Sequence[Episode]) -> list[Seat]:
    if not all(episode.turns or episode.failure for episode in episodes):
        raise UserError(f"{args.data} holds scenarios that nobody has played. Add --model to play them.")
    if given := [name for name in (*_FOR_PLAYING, "partner.model", "partner.url") if getattr(args, name) is not None]:
        raise UserError(f"--{given[0]} is for playing. Add --model, or leave it out to score the saved episodes.")
    return []


def _play(
    args: argparse.Namespace, seats: Sequence[Seat], tasks: Sequence[Episode], path: AnyPath, mesh: Mesh
) -> list[Episode]:
    sampler = SamplerSettings(args.max_new_tokens, args.temperature)
    player = functools.cache(lambda seat: seat.open(sampler, path.parent, mesh, args.max_prompt_tokens))

    def seated(evaluated: tuple[int, ...]) -> list[Player]:
        return [player(seats[0] if seat in evaluated else seats[-1]) for seat in SEATS]

    if args.max_turns:
        tasks = [Episode(task.id, dataclasses.replace(task.scenario, max_turns=args.max_turns)) for task in tasks]
    return dialogues.play_all(seated, dialogues.games(tasks, len(seats) > 1), args.seed, args.batch_size, path)


def _score(
    episodes: Sequence[Episode], judge: JudgeSettings | None, folder: AnyPath, mesh: Mesh, batch_size: int
) -> list[Episode]:
    """Without a judge, judged scores stay as they are."""
    if judge is None:
        if len(judges := {one.scored_by for one in episodes} - {""}) > 1:
            raise UserError(f"These episodes have several judges ({', '.join(sorted(judges))}). Add one --judge.model.")
        return [dialogues.with_scores(one, one.scores, one.scored_by) for one in episodes]
    open_judge = functools.partial(judge.open, folder, mesh)
    judged = dialogues.judge_all(open_judge, episodes, batch_size, judged_file(folder, judge))
    return [dialogues.with_scores(one, judged.get(one.id, ()), judge.model) for one in episodes]
