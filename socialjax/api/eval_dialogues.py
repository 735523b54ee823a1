"""`socialjax eval` on dialogues: play them, unless they are saved ones, and score them."""

import argparse
import dataclasses
import functools
import logging
from collections.abc import Sequence
from typing import Any

from jax.sharding import Mesh

from socialjax.api import opening, roles
from socialjax.data.episodes import Episode
from socialjax.engine.choice import SamplerSettings
from socialjax.envs import rules
from socialjax.envs.sources import load_episodes
from socialjax.evaluation import dialogue_protocols as protocols
from socialjax.evaluation import dialogues, playing, tables
from socialjax.judges.roles import JudgeSettings
from socialjax.runtime.errors import UserError, require_at_least
from socialjax.runtime.files import write_json
from socialjax.runtime.mesh import announce_devices, make_mesh
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.server_log import servers_used
from socialjax.training.roles import PlayerSettings, judged_file

log = logging.getLogger(__name__)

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
    given, as_authors = opening.given_flags(args), args.protocol == "authors"
    judge, episodes = roles.judge_settings(args, reasons=as_authors), load_episodes(args.data, limit=args.limit)
    seats = _seats(args, episodes) if args.model else _nobody(args, episodes)
    if seats:
        episodes = playing.games(_with_turn_limit(episodes, args.max_turns), has_partner=len(seats) > 1)
    if as_authors:
        episodes = protocols.as_authors(episodes, args.data)
    mesh = make_mesh(args.tp)
    with opening.open_evaluation(args, given) as folder:
        announce_devices(mesh)
        logged, path = ([] if seats else episodes), folder / "episodes.jsonl"
        if seats:
            episodes = _play(args, seats, episodes, path, mesh)
        episodes = _score(episodes, judge, folder, mesh, args.batch_size)
        playing.save(episodes, path)
        results: dict[str, Any] = {
            "data": args.data,
            "protocol": args.protocol,
            "model": args.model,
            "partner": getattr(args, "partner.model"),
            "judges": sorted({episode.scored_by for episode in episodes} - {""}),
            "scores": dialogues.summarise(episodes),
        }
        if as_authors and (departures := protocols.departures(episodes, judge)):
            results["departures"] = departures
        if servers := servers_used(folder):
            results["servers"] = servers
        if logged and (compared := dialogues.agreement(logged, episodes)):
            new = compared if judge else {name: scores for name, scores in compared.items() if name == rules.POINTS}
            results |= {"agreement": new} if new else {}
        write_json(folder / "results.json", results)
        dialogues.require_scores(episodes, folder, judged=judge is not None)
        tables.print_dialogues(results)
        for departure in results.get("departures", ()):
            log.warning("Unlike in the authors' protocol, %s.", departure)
        if lacking := sum(map(dialogues.lacks_points, episodes)):
            log.warning("%d episodes are left out of the points. %s", lacking, rules.why_no_points(episodes))
        print(f"The episodes are in {path}")


def _seats(args: argparse.Namespace, episodes: Sequence[Episode]) -> list[PlayerSettings]:
    """The model under evaluation and, if there is one, its partner. Fills in the defaults of playing."""
    local = {"dtype": args.dtype, "thinking": bool(args.thinking), "plan_tokens": args.max_plan_tokens}
    seat, partner = roles.seat(args, step=args.step, **local), roles.seat(args, "partner", dtype=args.dtype)
    assert seat
    args.step = seat.step
    args.max_new_tokens = roles.turn_tokens(args)
    args.temperature = 0.7 if args.temperature is None else args.temperature
    limits = {name: getattr(args, name) for name in ("max_turns", "max_prompt_tokens", "max_new_tokens")}
    require_at_least(1, "--", **{name: value for name, value in limits.items() if value is not None})
    if args.url and args.thinking is not None:
        raise UserError("--thinking is for a model run here. With --url, set the server's thinking through --extra.")
    seats = [seat, partner] if partner else [seat]
    for script in filter(None, (seat.script for seat in seats)):
        rules.check_script(script, episodes, args.data, "Name a model.")
    return seats


def _with_turn_limit(tasks: Sequence[Episode], max_turns: int | None) -> Sequence[Episode]:
    if max_turns is None:
        return tasks
    return [Episode(task.id, dataclasses.replace(task.scenario, max_turns=max_turns)) for task in tasks]


def _nobody(args: argparse.Namespace, episodes: Sequence[Episode]) -> list[PlayerSettings]:
    if not all(episode.turns or episode.failure for episode in episodes):
        raise UserError(f"{args.data} holds scenarios that nobody has played. Add --model to play them.")
    if given := [name for name in (*_FOR_PLAYING, "partner.model", "partner.url") if getattr(args, name) is not None]:
        raise UserError(f"--{given[0]} is for playing. Add --model, or leave it out to score the saved episodes.")
    return []


def _play(
    args: argparse.Namespace, seats: Sequence[PlayerSettings], starts: Sequence[Episode], path: AnyPath, mesh: Mesh
) -> list[Episode]:
    sampler = SamplerSettings(args.max_new_tokens, args.temperature)
    player = functools.cache(lambda seat: seat.open(sampler, path.parent, mesh, args.max_prompt_tokens))
    return playing.play_all(
        lambda evaluated: player(seats[0 if evaluated else -1]), starts, args.seed, args.batch_size, path
    )


def _score(
    episodes: Sequence[Episode], judge: JudgeSettings | None, folder: AnyPath, mesh: Mesh, batch_size: int
) -> list[Episode]:
    """Without a judge, judged scores stay as they are."""
    if judge is None:
        if len(judges := {episode.scored_by for episode in episodes} - {""}) > 1:
            raise UserError(f"These episodes have several judges ({', '.join(sorted(judges))}). Add one --judge.model.")
        return [rules.with_scores(episode, episode.scores, episode.scored_by) for episode in episodes]
    open_judge = functools.partial(judge.open, folder, mesh)
    judged = playing.judge_all(open_judge, episodes, batch_size, judged_file(folder, judge))
    return [rules.with_scores(episode, judged.get(episode.id, ()), judge.model) for episode in episodes]
