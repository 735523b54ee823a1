import types

import pytest

from socialjax.data.questions import Question
from socialjax.envs.questions.answers import read_answer
from socialjax.envs.questions.prompting import Prompting
from socialjax.evaluation import responders
from socialjax.model.chat import Chat
from tests.checkpoints import SMOLLM2, from_hub

QUESTION = Question("q", "Ann moves the key.", "Where is it?", ("the jar", "the box"), "B", reasoning="Cues: so.")


@pytest.fixture(scope="module")
def always_thinking():
    chat = Chat.load(from_hub(SMOLLM2, weights=False))
    chat.tokenizer.chat_template += "{{ '<think>\\n' }}"
    return chat


def test_options_are_ranked_after_the_templates_block_is_closed(always_thinking, monkeypatch):
    def make_trees(prompts, *_):
        raise InterruptedError(always_thinking.decode(prompts[0]))

    monkeypatch.setattr(responders, "make_trees", make_trees)
    policy = types.SimpleNamespace(chat=always_thinking, model=types.SimpleNamespace(mesh=None))
    with pytest.raises(InterruptedError, match=r"<think>\s*</think>\s*$"):
        responders.by_likelihood(policy, 1)([QUESTION])


@pytest.mark.parametrize("tag", ["think", "thinking"])
def test_a_reply_is_read_as_going_on_from_the_templates_block(always_thinking, tag):
    prompting = Prompting(tag)
    opening = prompting.opening(always_thinking)
    assert not read_answer(QUESTION, opening + "Perhaps <answer>B</answer>", tag).choice
    taught = read_answer(QUESTION, opening + prompting.continuation(prompting.sound_reply(QUESTION), opening), tag)
    assert (taught.well_formed, taught.reasoning, taught.choice) == (True, "Cues: so.", {"B"})
