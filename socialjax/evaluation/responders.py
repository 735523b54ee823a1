"""Three ways to get answers: a model in JAX that writes, one that ranks the options, and a server."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from socialjax.data.questions import LETTERS, Question
from socialjax.evaluation.prompting import Prompting
from socialjax.model.padding import round_up
from socialjax.model.policy import Policy
from socialjax.rl.trees import leaf_logprobs, make_trees
from socialjax.runtime.http import ChatClient, Request
from socialjax.runtime.mesh import batch_shards, fetch, put_batch
from socialjax.sampling.choice import SamplerSettings
from socialjax.sampling.generate import generate


@dataclasses.dataclass(frozen=True)
class Response:
    text: str
    truncated: bool = False
    tokens: int | None = None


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
        return [Response(opening + chat.decode(one.tokens), one.truncated, len(one.tokens)) for (one,) in groups]

    return respond


def by_likelihood(policy: Policy, batch_size: int) -> Responder:
    """Picks the option whose text is likeliest per token as the reply. The options are not shown, so order is moot.

    A question with several right options cannot be answered this way, and counts as failed.
    """
    chat, model = policy.chat, policy.model

    def respond(questions: Sequence[Question]) -> list[Response | None]:
        width = max(len(question.options) for question in questions)
        prompts = [chat.prompt([{"role": "user", "content": f"{q.story}\n{q.question}".strip()}]) for q in questions]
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


def by_server(client: ChatClient, prompting: Prompting, settings: SamplerSettings) -> Responder:
    def respond(questions: Sequence[Question]) -> list[Response | None]:
        requests = [Request(prompting.messages(q), settings.max_new_tokens, settings.temperature) for q in questions]
        return [Response(reply.text, reply.truncated) if reply else None for reply in client.complete(requests)]

    return respond
