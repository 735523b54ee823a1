"""Three ways to get answers: a model in JAX that writes, one that ranks the options, and a server."""

import dataclasses
import zlib
from collections.abc import Callable, Sequence

import numpy as np

from socialjax.data.benchmarks.protocols import AuthorsQuestion
from socialjax.data.questions import LETTERS, Question
from socialjax.engine.choice import SamplerSettings
from socialjax.engine.generate import generate
from socialjax.envs.questions.prompting import Prompting
from socialjax.model.padding import round_up
from socialjax.model.policy import Policy
from socialjax.rl.trees import leaf_logprobs, make_trees
from socialjax.runtime.errors import UserError
from socialjax.runtime.http import ChatClient
from socialjax.runtime.mesh import batch_shards, fetch, put_batch
from socialjax.runtime.replies import Reply, Request


@dataclasses.dataclass(frozen=True)
class Response:
    text: str
    truncated: bool = False
    tokens: int | None = None
    thought: str = ""  # a server's reasoning field
    served: bool = False  # so the prompt's template is unknown


Responder = Callable[[Sequence[Question]], Sequence[Response | None]]  # None is a failure, not a wrong answer


def by_generation(
    policy: Policy, prompting: Prompting, settings: SamplerSettings, batch_size: int, seed: int
) -> Responder:
    chat, opening = policy.chat, prompting.opening(policy.chat)

    def respond(questions: Sequence[Question]) -> list[Response]:
        prompts = [chat.prompt(prompting.messages(question)) for question in questions]
        identities = [(seed, "eval", question.id) for question in questions]
        groups = generate(
            policy.model, policy.variables, prompts, identities, settings, chat.end_ids, batch_size=batch_size
        )
        return [
            Response(opening + chat.decode(completion.tokens), completion.truncated, len(completion.tokens))
            for (completion,) in groups
        ]

    return respond


def by_likelihood(policy: Policy, batch_size: int) -> Responder:
    """Picks the option whose text is likeliest per token as the reply. The options are not shown, so order is moot.

    A question with several right options cannot be answered this way, and counts as failed.
    """
    chat, model = policy.chat, policy.model

    def respond(questions: Sequence[Question]) -> list[Response | None]:
        check_rankable(questions)
        width = max(len(question.options) for question in questions)
        prompts = [
            chat.direct_prompt([{"role": "user", "content": f"{q.story}\n{q.question}".strip()}]) for q in questions
        ]
        options = [[*map(chat.encode, q.options), *[[]] * (width - len(q.options))] for q in questions]
        trees = make_trees(prompts, options, round_up(batch_size, batch_shards(model.mesh)))
        logprobs, _ = fetch(leaf_logprobs(model, policy.variables, put_batch(trees, model.mesh), 1.0))
        lengths = trees.masks[-1].sum(-1)
        scores = np.where(lengths, (logprobs * trees.masks[-1]).sum(-1) / np.maximum(lengths, 1), -np.inf)
        return [
            Response(LETTERS[best]) if isinstance(question.answer, str) else None
            for question, best in zip(questions, scores.reshape(-1, width).argmax(-1), strict=False)
        ]

    return respond


def check_rankable(questions: Sequence[Question]) -> None:
    for question in questions:
        if question.is_open:
            raise UserError(f"Question {question.id} has no options for --mode=likelihood to rank. Leave the mode out.")


def by_server(client: ChatClient, prompting: Prompting, settings: SamplerSettings, seed: int) -> Responder:
    def request(question: Question) -> Request:
        # Two shuffles of a question may be alike, and each must still cast a vote of its own.
        votes = isinstance(question, AuthorsQuestion) and question.vote_on
        sample = zlib.crc32(f"{seed}/{question.id}".encode()) if votes else seed
        return Request(
            prompting.messages(question),
            settings.max_new_tokens,
            settings.temperature,
            sample=sample if settings.temperature else 0,
            top_k=settings.top_k,
            top_p=settings.top_p,
        )

    def respond(questions: Sequence[Question]) -> list[Response | None]:
        return [
            Response(reply.text, reply.truncated, reply.tokens, reply.reasoning, served=True)
            if isinstance(reply, Reply)
            else None
            for reply in client.ask([request(question) for question in questions])
        ]

    return respond
