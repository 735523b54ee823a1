"""With its own tokenizer, template and thinking mode, each preset must reward a sound reply in full."""

import re

import pytest

from socialjax import train
from socialjax.cli.config import load_config
from socialjax.data.questions import Question
from socialjax.engine.requests import Completion
from socialjax.envs.questions.environment import Questions
from socialjax.envs.questions.prompting import Prompting
from socialjax.envs.questions.sources import load_questions
from socialjax.methods.social_r1 import sip_heads, structure
from socialjax.methods.social_r1.rewards import combine, score_terms
from socialjax.methods.social_r1.settings import Settings
from socialjax.model.chat import Chat
from socialjax.runtime.errors import UserError
from socialjax.runtime.files import read_lines
from socialjax.stages.questions import read_samples
from socialjax.training import heads
from tests.checkpoints import assemble_qwen, from_hub, random_qwen

REASONING = """\
Cues: Mara and her brother Theo are in the kitchen when she puts the concert tickets into the blue drawer. Both of \
them see this happen. Mara then goes out to water the garden. While she is away, Theo worries that their little cousin \
might scribble on the tickets, so he takes them out and slips them into a cookbook on the top shelf. He does not call \
out or leave a note. The story adds one easily missed detail: Mara glances through the window at just that moment and \
watches him do it, while Theo has his back turned and never notices her.
Interpretation: There are three things to keep apart here, namely where the tickets really are, what Mara thinks, and \
what Theo thinks that Mara thinks. In reality they lie inside the cookbook. Because she happened to look in, Mara \
knows this as well, so her own belief is true and up to date. Theo, however, has no evidence that he was observed. \
From his point of view, the last thing his sister witnessed was the drawer being closed, and nobody has told her \
anything since. He therefore attributes an outdated belief to her. It is tempting to let what we know as readers leak \
into his mind, but he can only reason from what he perceived himself. He probably feels a little pleased about having \
prevented an accident, and has no suspicion at all.
Goal: Mara wants to collect the tickets quickly so that they can leave for the concert on time. Theo only meant to \
keep them safe; he is not playing a trick and gains nothing by misleading her. When he predicts her behaviour, he will \
assume that she heads straight for the place where she expects to find them, since she has no reason to search around \
the room or to ask for help first.
Response: The question asks for Theo's expectation, not for what Mara will actually do. She would in fact reach for \
the cookbook, which makes that choice a trap for anyone who tracks only her knowledge. Nothing ever connected the \
tickets with the garden. Since Theo believes that she missed the move, he expects her to open the blue drawer, and \
that is option B."""
QUESTION = Question(
    id="tickets",
    story="Mara puts tickets in the drawer and goes out. Theo moves them to a cookbook. Unnoticed, she sees him do it.",
    question="Where does Theo think that Mara will look for the tickets?",
    options=("in the cookbook", "in the drawer", "in the garden"),
    answer="B",
    reasoning=REASONING,
)


def preset(name):
    config = load_config(f"social_r1:{name}")
    return config, Settings.from_config(config)


def qwen_chat(folder, config):
    return Chat.load(assemble_qwen(folder, config.model.name.removeprefix("Qwen/")), config.model.thinking)


def score(settings, chat, questions, texts=None):
    replies = [chat.reply(text) for text in texts or map(settings.prompting.sound_reply, questions)]
    assert max(map(len, replies)) <= settings.sampler.max_new_tokens
    groups = [[Completion(tokens, [0.0] * len(tokens), truncated=False)] for tokens in replies]
    samples = [
        read_samples(chat, Questions(settings.prompting), *pair)[0] for pair in zip(questions, groups, strict=True)
    ]
    return score_terms(samples, settings.window, {"structure": structure.by_rule})


def assert_full_marks(terms):
    assert {name: scores.min() for name, scores in terms.items()} == dict.fromkeys(terms, 1)


def assert_generated_stories_fit(config, settings, chat):
    questions = list(load_questions(config.data.train, limit=300))
    prompts = [chat.prompt(settings.prompting.messages(question)) for question in questions]
    assert max(map(len, prompts)) <= config.data.max_prompt_tokens
    terms = score(settings, chat, questions)
    assert terms.pop("length").min() > 0.9
    assert_full_marks(terms)


@pytest.mark.parametrize("name", ["qwen3-4b", "qwen3-8b"])
def test_the_papers_presets_reward_a_long_natural_reasoning(tmp_path, name):
    config, settings = preset(name)
    chat = qwen_chat(tmp_path, config)
    assert chat.decode(chat.prompt(settings.prompting.messages(QUESTION))).endswith("<|im_start|>assistant\n")
    assert len(chat.encode(REASONING)) > 400
    assert_full_marks(score(settings, chat, [QUESTION]))


def test_the_papers_reward_falls_with_a_misread_cue_in_thinking_without_labels(tmp_path, monkeypatch):
    config, settings = preset("qwen3-4b")
    chat, misreading = qwen_chat(tmp_path, config), "into the red drawer"
    sound = re.sub(r"^\w+: ", "", REASONING, flags=re.M)
    texts = [
        f"<think>\n{text}\n</think>\n\n<answer>B</answer>"
        for text in (sound, sound.replace("into the blue drawer", misreading))
    ]

    def only_the_cue_head_objects(_scorer, _contexts, groups, _micro_batch):
        return [{one: -9 if one.head == 0 and misreading in one.text else 9 for one in group} for group in groups]

    monkeypatch.setattr(heads, "score", only_the_cue_head_objects)
    group = [Completion(chat.reply(text), [], truncated=False) for text in texts]
    samples = read_samples(chat, Questions(settings.prompting), QUESTION, group)
    terms = score_terms(samples, settings.window, {"content": sip_heads.content(None, 1)})
    assert terms["content"] == pytest.approx([1, 0.75], abs=1e-3)
    assert combine(terms, settings.weights, tau=1) == pytest.approx([3, 2.75], abs=1e-3)


def test_colab_rewards_the_reasoning_of_its_stories(tmp_path):
    config, settings = preset("colab")
    chat = qwen_chat(tmp_path, config)
    assert chat.decode(chat.prompt(settings.prompting.messages(QUESTION))).endswith("<think>\n\n</think>\n\n")
    assert_generated_stories_fit(config, settings, chat)
    with pytest.raises(UserError, match="closes <think>"):
        Prompting(tag="think").opening(chat)


@pytest.mark.parametrize("name", ["demo", "cpu"])
def test_the_small_presets_reward_the_reasoning_of_their_stories(name):
    config, settings = preset(name)
    chat = Chat.load(from_hub(config.model.name, weights=False), config.model.thinking)
    assert_generated_stories_fit(config, settings, chat)


def test_a_reply_only_has_to_close_a_tag_that_the_template_opened(tmp_path):
    config, settings = preset("qwen3-4b")
    chat = qwen_chat(tmp_path, config)
    closing = settings.prompting.sound_reply(QUESTION).removeprefix("<think>\n")
    assert score(settings, chat, [QUESTION], [closing])["format"] == [0]

    chat.tokenizer.chat_template += "{{ '<think>\\n' }}"
    assert_full_marks(score(settings, chat, [QUESTION], [closing]))
    assert score(settings, chat, [QUESTION])["format"] == [0]


@pytest.fixture(scope="module")
def small_qwen3(tmp_path_factory):
    return random_qwen(tmp_path_factory.mktemp("qwen3"), "Qwen3-0.6B")


def train_shrunk(name, workdir, qwen, **changes):
    fields = {"heads.model": qwen, "judge.model": qwen, "heads.rated.questions": 2, "heads.validation_size": 1}
    fields |= {"heads.steps": 1, "heads.batch_size": 1, "grpo.steps": 1, "grpo.prompts": 2}
    fields |= {"eval.limit": 2, "eval.validation_size": 2, "eval.batch_size": 2}
    overrides = [f"--config.{field}={value}" for field, value in (fields | changes).items()]
    return train(load_config(f"social_r1:{name}", overrides), workdir).results


def test_qwen3_8b_runs_with_a_small_random_model_in_each_role(small_qwen3, tmp_path, caplog):
    results = train_shrunk(
        "qwen3-8b", tmp_path, small_qwen3, **{"model.name": small_qwen3, "sampler.max_new_tokens": 8}
    )
    assert (results["data"], list(results["scores"])) == ("tombench", ["base", "grpo"])
    assert [line["stage"] for line in read_lines(tmp_path / "metrics.jsonl")] == ["heads", "grpo"]
    assert "only 0 sets of pairs" in caplog.text  # random replies are never well-formed


@pytest.mark.slow
def test_qwen3_4b_has_well_formed_replies_rated_and_rewarded(small_qwen3, tmp_path):
    policy = {"model.name": "scratch", "model.scratch.layers": 1, "model.scratch.width": 64}
    policy |= {"sft.steps": 100, "sft.batch_size": 2, "sft.optimizer.learning_rate": 0.01, "sampler.max_new_tokens": 48}
    data = dict.fromkeys(["data.train", "data.warm_start"], "easy-stories:train") | {"data.eval": "easy-stories:test"}
    train_shrunk("qwen3-4b", tmp_path, small_qwen3, **policy, **data, **{"heads.rated.margin": 1e-6})
    records = read_lines(tmp_path / "heads" / "ratings.jsonl")
    ratings = [score for record in records for scores in record["ratings"].values() for score in scores]
    assert ratings and all(0 < score < 10 for score in ratings)
    samples = [one for one in read_lines(tmp_path / "rollouts" / "000001.jsonl") if one["format"]]
    assert samples and all(0 < one["structure"] < 1 and one["content"] < 1 for one in samples)
    assert any(one["content"] for one in samples)
