"""Times self-play in socialjax and with `transformers.generate`.

    python experiments/speed/dialogue_rollouts.py

All three play the same scenarios through the same rules and prompts, in float32 at temperature 1. `transformers` is
called once a turn on the whole batch, as SOTOPIA's trainers do; `transformers_cached` also keeps a cache per seat.
No token ends a turn. socialjax plays twice the turns, and all of it twice: the first time, which compiles, is apart.
"""

import argparse
import dataclasses
import functools
import os
import time
from collections.abc import Sequence
from typing import Any

from harness import Result, compare, limit, parser_for, torch_model

from socialjax.agents.players import ModelPlayer, Player, Speaker, Views
from socialjax.agents.rollouts import play
from socialjax.data import stories
from socialjax.data.actions import read_turn
from socialjax.data.episodes import Character, Episode, Scenario, Turn
from socialjax.engine.choice import SamplerSettings
from socialjax.envs.rules import view
from socialjax.model import flops
from socialjax.model.chat import Chat
from socialjax.model.policy import PolicySettings, load_policy
from socialjax.runtime.mesh import make_mesh


class EndlessChat(Chat):
    """Nothing ends a turn or a dialogue, and no control token is spelt out at length in the next prompt."""

    def decode(self, ids: Sequence[int]) -> str:
        controls, (stop,) = set(self.tokenizer.all_special_ids), self.encode(".")
        text = super().decode([stop if token in controls else token for token in ids])
        return text.replace("[", "(") if text.strip() else "."


def scenarios(args: argparse.Namespace, chat: Chat, turns: int) -> list[Episode]:
    """Story text as the situation, cut so that the first prompt has exactly --prompt_tokens tokens."""
    starts, people = [], (Character("Al", "Find the key."), Character("Bo", "Keep the key."))
    for index in range(args.dialogues):
        text = chat.encode(" ".join(story.story for story in stories.load("stories", "train")[100 * index :][:100]))
        cuts = (Scenario("", chat.decode(text[:cut]), people, max_turns=turns) for cut in range(1, args.prompt_tokens))
        episodes = (Episode(str(index), scenario) for scenario in cuts)
        starts.append(next(e for e in episodes if len(chat.prompt(view(e, 0).messages())) >= args.prompt_tokens))
    return starts


@dataclasses.dataclass
class TransformersPlayer:
    name: str
    model: Any
    chat: Chat
    new_tokens: int
    keeps_cache: bool

    def sit(self, rows: int, _steady: bool) -> Speaker:
        import torch
        import transformers

        ids = mask = torch.zeros((rows, 0), dtype=torch.long)
        cache = transformers.DynamicCache()

        def speak(views: Views) -> dict[int, Turn]:
            nonlocal ids, mask, cache
            if not self.keeps_cache:
                ids, mask, cache = ids[:, :0], mask[:, :0], transformers.DynamicCache()
            unread = []
            for row in range(rows):
                prompt, slots = self.chat.prompt(views[row].messages()), mask[row].nonzero()[:, 0]
                kept = len(os.path.commonprefix([ids[row, slots].tolist(), prompt[:-1]]))
                mask[row, slots[kept:]] = 0
                unread.append(prompt[kept:])
            width = max(map(len, unread))
            ids = torch.cat([ids, torch.tensor([[0] * (width - len(tokens)) + tokens for tokens in unread])], 1)
            mask = torch.cat(
                [mask, torch.tensor([[0] * (width - len(tokens)) + [1] * len(tokens) for tokens in unread])], 1
            )
            sampling = {"do_sample": True, "top_k": 0, "max_new_tokens": self.new_tokens, "pad_token_id": 0}
            out = self.model.generate(
                ids.to(self.model.device), attention_mask=mask.to(self.model.device), past_key_values=cache, **sampling
            ).cpu()
            new = out[:, ids.shape[1] :]
            assert new.shape[1] == self.new_tokens
            ids, mask = out, torch.cat([mask, torch.ones_like(new)], 1)
            return {row: read_turn(views[row].seat, self.chat.decode(new[row].tolist())) for row in range(rows)}

        return speak


def seconds_by_turn(player: Player, starts: Sequence[Episode]) -> list[float]:
    start, ends = time.perf_counter(), []
    episodes = play(starts, [player, player], (0,), on_turn=lambda _: ends.append(time.perf_counter() - start))
    assert {len(episode.turns) for episode in episodes} == {starts[0].scenario.max_turns}
    return ends


def endless_chat(args: argparse.Namespace) -> Chat:
    return EndlessChat(Chat.load(args.model).tokenizer, end_ids=())


def our_player(args: argparse.Namespace) -> ModelPlayer:
    policy = load_policy(args.model, PolicySettings("float32"), make_mesh())
    return ModelPlayer("ours", dataclasses.replace(policy, chat=endless_chat(args)), SamplerSettings(args.new_tokens))


def time_socialjax(args: argparse.Namespace) -> Result:
    player = our_player(args)
    starts = scenarios(args, player.policy.chat, 2 * args.turns)
    first, again = seconds_by_turn(player, starts), seconds_by_turn(player, starts)
    seconds = {"seconds": again[args.turns - 1], "first_seconds": first[args.turns - 1]}
    seats, new = 2 * args.dialogues, args.turns * args.new_tokens  # each seat reads its prompt and every turn
    work = flops.forward(player.policy.model.arch, [(seats, args.prompt_tokens), (seats, new)], logits=seats * new // 2)
    return seconds | {"twice_the_turns_seconds": again[-1]} | limit(work)


def time_transformers(args: argparse.Namespace, keeps_cache: bool = False) -> Result:
    peer = TransformersPlayer("peer", torch_model(args.model), endless_chat(args), args.new_tokens, keeps_cache)
    return {"seconds": seconds_by_turn(peer, scenarios(args, peer.chat, args.turns))[-1]}


CONTENDERS = {
    "socialjax": time_socialjax,
    "transformers": time_transformers,
    "transformers_cached": functools.partial(time_transformers, keeps_cache=True),
}


def main() -> None:
    parser = parser_for(__doc__, CONTENDERS)
    parser.add_argument("--dialogues", type=int, default=16)
    parser.add_argument("--turns", type=int, default=10)
    parser.add_argument("--new_tokens", type=int, default=32)
    compare(parser.parse_args(), CONTENDERS)


if __name__ == "__main__":
    main()
