"""Who can sit in a seat: a model in JAX, a model on a server, or any function from a view to a reply."""

import dataclasses
import functools
import weakref
from collections.abc import Callable, Mapping
from concurrent import futures
from typing import Protocol

from socialjax.agents.seats import Seat
from socialjax.data.actions import split_private
from socialjax.data.episodes import Turn
from socialjax.engine.choice import SamplerSettings
from socialjax.engine.engine import Engine
from socialjax.engine.requests import Completion
from socialjax.envs.views import View
from socialjax.model.policy import Policy
from socialjax.runtime import thinking, usage
from socialjax.runtime.errors import UserError
from socialjax.runtime.http import ChatClient
from socialjax.runtime.replies import Failure, Reply, Request
from socialjax.runtime.seeds import seed_of

SCRIPT = "script:"

_PROBE = Request([{"role": "user", "content": "Reply with the one word: hello"}], max_tokens=1024)
Views = Mapping[int, View]  # by row of the batch
Speaker = Callable[[Views], Mapping[int, Turn | Failure]]


class Player(Protocol):
    @property
    def name(self) -> str: ...

    def sit(self, rows: int, steady: bool, /) -> Speaker:
        """Takes one seat in a batch of so many dialogues. If `steady`, no turn may depend on which are due."""


@dataclasses.dataclass(frozen=True)
class ModelPlayer:
    """It may take several seats: they share one engine."""

    name: str
    policy: Policy
    sampler: SamplerSettings
    max_prompt_tokens: int | None = None  # by default, what the model's positions leave
    thinking_tokens: int = 0  # on top of a turn's limit, for a model that was trained to think within so many

    @functools.cached_property
    def writer(self) -> SamplerSettings:
        return dataclasses.replace(self.sampler, max_new_tokens=self.sampler.max_new_tokens + self.thinking_tokens)

    @functools.cached_property
    def _engines(self) -> weakref.WeakSet[Engine]:
        """One at most, which goes when the dialogues end."""
        return weakref.WeakSet()

    def sit(self, rows: int, steady: bool, /) -> Speaker:
        policy = self.policy
        engine = next(iter(self._engines), None) or Engine(policy.model, policy.variables, policy.chat.end_ids)
        self._engines.add(engine)
        return functools.partial(self._speak, Seat(engine, rows, steady))

    @functools.cached_property
    def opened(self) -> str:
        """The marker with which the chat template leaves a block of thinking open, or the empty text."""
        return self.policy.chat.opening

    def prompt(self, view: View) -> tuple[list[int], int] | None:
        return fit_prompt(self.policy, view, self.writer.max_new_tokens, self.max_prompt_tokens, direct=False)

    def read(self, view: View, completion: Completion) -> Turn:
        text = thinking.with_opening(self.policy.chat.decode(completion.tokens), self.opened)
        return view.read_turn(text, completion.truncated)

    def _speak(self, seat: Seat, views: Views) -> dict[int, Turn | Failure]:
        turns: dict[int, Turn | Failure] = dict.fromkeys(views, Failure("the prompt is too long"))
        if not (fitted := {row: prompt for row, view in views.items() if (prompt := self.prompt(view))}):
            return turns
        for row, turn in self._write(seat, {row: fitted[row][0] for row in fitted}, views).items():
            turns[row] = turn if isinstance(turn, Failure) else dataclasses.replace(turn, dropped=fitted[row][1])
        return turns

    def _write(self, seat: Seat, prompts: Mapping[int, list[int]], views: Views) -> Mapping[int, Turn | Failure]:
        identities = {row: views[row].identity for row in prompts}
        completions = seat.generate(prompts, identities, self.writer)
        turns = {row: self.read(views[row], completion) for row, completion in completions.items()}
        if self.thinking_tokens:  # then thinking on and on is its own fault, and is scored as a malformed turn
            return turns
        limit = self.sampler.max_new_tokens
        mute = Failure(f"its thinking was cut off at the limit of {limit} tokens, so raise the limit on new tokens")
        return {row: mute if _only_thought(turn) else turn for row, turn in turns.items()}


def _only_thought(turn: Turn) -> bool:
    """It began by thinking, and the limit came before its first word. That says nothing of how it would have acted."""
    blocks = thinking.blocks(turn.private) if turn.truncated and turn.malformed else []
    return bool(blocks) and blocks[0].start == 0 and blocks[0].has_opening


def fit_prompt(
    policy: Policy, view: View, new_tokens: int, max_prompt_tokens: int | None, direct: bool = True
) -> tuple[list[int], int] | None:
    """The ids, and how many of the oldest turns had to go. None if the briefing and the last turn do not fit.

    With `direct`, a block of thinking that the template opens is closed.
    """
    write = policy.chat.direct_prompt if direct and policy.chat.opening else policy.chat.prompt
    room = policy.model.arch.max_positions - new_tokens
    room = min(room, max_prompt_tokens or room)
    for dropped in range(max(len(view.heard), 1)):
        if len(tokens := write(view.messages(dropped))) <= room:
            return tokens, dropped
    return None


@dataclasses.dataclass(frozen=True)
class ServerPlayer:
    client: ChatClient
    sampler: SamplerSettings

    @property
    def name(self) -> str:
        return self.client.model

    def sit(self, *_: object) -> Speaker:
        return self._speak

    def start(self, view: View) -> futures.Future | None:
        """Asks for the turn ahead of `_speak`."""
        return self.client.start(self._request(view), _says_something)

    def _speak(self, views: Views) -> dict[int, Turn | Failure]:
        requests = {row: self._request(view) for row, view in views.items()}
        replies = dict(zip(requests, self.client.ask([*requests.values()], _says_something), strict=True))
        doubtful = [row for row, reply in replies.items() if isinstance(reply, Reply) and _may_be_thinking(reply)]
        if doubtful and self._template_opens_thinking:
            again = self.client.ask(
                [requests[row] for row in doubtful],
                lambda answer: _says_something(answer) and not _may_be_thinking(answer),
            )
            replies |= zip(doubtful, again, strict=True)
        for tokens in (reply.tokens for reply in replies.values() if isinstance(reply, Reply)):
            if tokens is None:
                usage.count(usage.UNREPORTED, 1)
            else:
                usage.count("tokens", tokens)
        return {
            row: _read_reply(views[row], reply) if isinstance(reply, Reply) else reply for row, reply in replies.items()
        }

    def _request(self, view: View) -> Request:
        sampler, sample = self.sampler, seed_of(*view.identity)
        return Request(
            view.messages(), sampler.max_new_tokens, sampler.temperature, None, sample, sampler.top_k, sampler.top_p
        )

    @functools.cached_property
    def _template_opens_thinking(self) -> bool:
        """Unless a short question with room for a long answer shows otherwise: by a reply that closes no block."""
        (reply,) = self.client.ask([_PROBE])
        if isinstance(reply, Failure):
            return True
        return _may_be_thinking(reply) or any(not block.has_opening for block in thinking.blocks(reply.text))


def _says_something(reply: Reply) -> bool:
    return bool(split_private(reply.text)[0])


def _may_be_thinking(reply: Reply) -> bool:
    """Thinking in a block that the server's template opened has no marker before its end, and looks like speech."""
    return reply.truncated and not reply.reasoning and not thinking.blocks(reply.text)


def _read_reply(view: View, reply: Reply) -> Turn:
    turn = view.read_turn(reply.text, reply.truncated)
    beside = f"<think>{reply.reasoning.strip()}</think>" if reply.reasoning.strip() else ""
    return dataclasses.replace(turn, private=beside + turn.private)


@dataclasses.dataclass(frozen=True)
class FunctionPlayer:
    """A script, or a person at a keyboard."""

    name: str
    reply: Callable[[View], str]

    @classmethod
    def script(cls, name: str) -> "FunctionPlayer":
        """In each game, it is that game's script of this name."""
        return cls(f"{SCRIPT}{name}", lambda view: view.environment.all_scripts()[name](view))

    def sit(self, *_: object) -> Speaker:
        return lambda views: {row: self._turn(view) for row, view in views.items()}

    def _turn(self, view: View) -> Turn | Failure:
        try:
            return view.read_turn(self.reply(view))
        except UserError:
            raise
        except Exception as error:  # it costs one episode, which says so, and not the batch
            return Failure(repr(error))
