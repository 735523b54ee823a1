"""Times the rollouts behind SAVOIR's coalition values, in socialjax and in a loop around `transformers.generate`.

    python experiments/speed/coalition_values.py

The model plays on against itself from every coalition of one side's utterances, in negotiations with exact scores. No
token ends a turn. The loop batches each coalition's rollouts and keeps a cache for each seat. socialjax does it all
twice: the first time, which compiles, is apart.
"""

import argparse
import dataclasses
import itertools
import os
import tempfile
import time

from dialogue_rollouts import TransformersPlayer, endless_chat, our_player
from harness import Result, compare, limit, parser_for, prompt_text, torch_model

from socialjax.agents.players import Player
from socialjax.cli.config import load_config
from socialjax.data.episodes import Episode, Turn
from socialjax.envs.negotiation import bargains
from socialjax.envs.rules import view
from socialjax.methods.savoir.histories import history
from socialjax.methods.savoir.settings import CreditSettings
from socialjax.methods.savoir.values import Values
from socialjax.model import flops
from socialjax.model.chat import Chat
from socialjax.runtime.metrics import Progress
from socialjax.stages import Job
from socialjax.stages.roles import Roles
from socialjax.training.custom_rewards import CustomRewards


def histories(args: argparse.Namespace, chat: Chat) -> list[Episode]:
    found, count = [], 2 * args.utterances
    for index in range(args.dialogues):
        texts = [prompt_text(index * count + turn, args.new_tokens, chat.tokenizer) for turn in range(count)]
        scenario = dataclasses.replace(bargains.generate("train", index), max_turns=count)
        episode = Episode(str(index), scenario, tuple(Turn(turn % 2, text=text) for turn, text in enumerate(texts)))
        found += [history(episode, 0, kept) for kept in itertools.product((False, True), repeat=args.utterances)]
    return found


def seconds_for(player: Player, starts: list[Episode], rollouts: int, batch_size: int) -> float:
    config = load_config(
        "savoir:cpu", [f"--config.credit.rollouts={rollouts}", f"--config.credit.batch_size={batch_size}"]
    )
    with tempfile.TemporaryDirectory() as name:
        job = Job(config, name)
        values = Values(lambda: player, Roles(job), job, CreditSettings.from_config(config, CustomRewards({}, {})))
        start = time.perf_counter()
        scores = values.scores(starts, 0, Progress("rollouts", values.cost(starts, 0)[0]))
        assert all("points" in scores for own in scores for scores in own)
        return time.perf_counter() - start


def time_socialjax(args: argparse.Namespace) -> Result:
    player, work = our_player(args), 0.0
    chat, arch = player.policy.chat, player.policy.model.arch
    starts = histories(args, chat)
    first, again = (seconds_for(player, starts, args.rollouts, args.batch_size) for _ in range(2))
    going_on = [start for start in starts if len(start.turns) < start.scenario.max_turns]
    prompts: list[list[int]] = [[]]
    for start, seat in itertools.product(going_on, (0, 1)):
        prompts.append(chat.prompt(view(start, seat).messages()))
        new = (start.scenario.max_turns - len(start.turns)) * args.new_tokens
        work += flops.forward(arch, [(args.rollouts, new)], logits=args.rollouts * new // 2, context=len(prompts[-1]))
    for before, prompt in itertools.pairwise(sorted(prompts)):  # a common beginning is needed only once
        shared = len(os.path.commonprefix([before, prompt]))
        work += flops.forward(arch, [(1, len(prompt) - shared)], context=shared)
    return {"seconds": again, "first_seconds": first} | limit(work)


def time_transformers(args: argparse.Namespace) -> Result:
    peer = TransformersPlayer("peer", torch_model(args.model), endless_chat(args), args.new_tokens, keeps_cache=True)
    return {"seconds": seconds_for(peer, histories(args, peer.chat), args.rollouts, batch_size=1)}


CONTENDERS = {"socialjax": time_socialjax, "transformers": time_transformers}


def main() -> None:
    parser = parser_for(__doc__, CONTENDERS, prompt_tokens=None)
    parser.add_argument("--dialogues", type=int, default=4)
    parser.add_argument("--utterances", type=int, default=3, help="of each side")
    parser.add_argument("--rollouts", type=int, default=2, help="of each coalition")
    parser.add_argument("--new_tokens", type=int, default=32)
    parser.add_argument("--batch_size", type=int, default=16, help="credit.batch_size")
    compare(parser.parse_args(), CONTENDERS)


if __name__ == "__main__":
    main()
