"""Social-R1 from start to end: evaluate, demonstrations, warm start, evaluate, reward heads, GRPO, evaluate."""

import functools
import logging
from collections.abc import Sequence

from jax.sharding import Mesh
from ml_collections import ConfigDict

from socialjax.data.questions import STAGES, Question
from socialjax.evaluation import scoring
from socialjax.evaluation.prompting import describe
from socialjax.evaluation.responders import Responder, by_generation, by_likelihood
from socialjax.methods.common.learning import Vocabulary, finish
from socialjax.methods.social_r1 import demonstrations, own_words, summary
from socialjax.methods.social_r1.datasets import Datasets
from socialjax.methods.social_r1.rollout import QuestionRollout, check_prompts
from socialjax.methods.social_r1.settings import Settings
from socialjax.methods.social_r1.terms import prepare_terms
from socialjax.model.policy import Policy
from socialjax.runtime.mesh import announce_devices, make_mesh
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.run_folder import flatten
from socialjax.runtime.server_log import require_scores
from socialjax.training import heads
from socialjax.training.grpo import reinforce
from socialjax.training.opening import open_training
from socialjax.training.reuse import GRPO, SFT, START, Stage
from socialjax.training.saved import SCRATCH
from socialjax.training.sft import fine_tune
from socialjax.training.stage import Run, Validation

log = logging.getLogger(__name__)

_HARMLESS = ("data.max_prompt_tokens", "demonstrations.batch_size")


def train(config: ConfigDict, workdir: str | AnyPath) -> dict:
    """Runs the stages that `workdir` still lacks. Returns what it writes to results.json."""
    settings = Settings.from_config(config)
    data = Datasets.from_config(config, settings)
    mesh = make_mesh(config.mesh.tp)
    announce_devices(mesh)
    _announce_departures(config, settings, data)
    with open_training(config.to_dict(), workdir, _stages(config, settings), _HARMLESS) as run:
        policy = settings.load_policy(run, mesh, lambda: _vocabulary(settings, data))
        results = summary.summarise(config.data.eval, _run_stages(run, policy, config, settings, data, mesh))
        if settings.heads and (held_out := heads.report(settings.heads.saved_in or run.folder)):
            results["heads"] = held_out
        summary.print_summary(results)
        results = finish(run, results)
        require_scores(min(score["accuracy"]["count"] for score in results["scores"].values()), run.folder)
        return results


def _stages(config: ConfigDict, settings: Settings) -> list[Stage]:
    # A judge rates groups of the policy's samples, which makes the heads follow from the judge and the group size.
    rating = ["judge.*", "grpo.group_size"] if settings.trains_heads and settings.rated.questions else []
    learning = ["reward.*", "eval.every", "judge.*", *(f"grpo.{name}" for name in flatten(config.grpo.to_dict()))]
    of_heads = ("checkpoints/heads", "tensorboard/heads", "heads/held_out.json")
    return [
        START,
        Stage("base", ("eval.temperature",), ("evals/base.jsonl", f"evals/{summary.LIKELIHOOD}.jsonl")),
        Stage("demonstrations", ("teacher.*", "demonstrations.*"), (demonstrations.FILE,)),
        Stage("practice", ("practice.*",), ("checkpoints/practice", "tensorboard/practice")),
        SFT._replace(fields=("sft.*", "demonstrations.choices"), outputs=(*SFT.outputs, "evals/warm_start.jsonl")),
        Stage("ratings", rating, ("heads/ratings.jsonl",) if rating else ()),
        Stage("heads", ("heads.*",), of_heads if settings.trains_heads else ()),
        GRPO._replace(fields=[field for field in learning if field not in rating]),
    ]


def _run_stages(
    run: Run, policy: Policy, config: ConfigDict, settings: Settings, data: Datasets, mesh: Mesh
) -> dict[str, list[scoring.Record]]:
    prompting, batch_size = settings.prompting, config.eval.batch_size
    check_prompts(policy.chat, settings, data, config.seed, config.data.max_prompt_tokens)
    judge = functools.cache(lambda: settings.judge.open(run.folder, mesh))  # type: ignore[union-attr]

    def score(respond: Responder, questions: Sequence[Question], name: str | None) -> list[scoring.Record]:
        path = run.folder / "evals" / f"{name}.jsonl" if name else None
        marker = judge() if settings.outcome == "judge" else None
        return scoring.answer_all(respond, questions, prompting.tag, batch_size, path, marker)

    def answer(policy: Policy, questions: Sequence[Question], name: str | None = None) -> list[scoring.Record]:
        return score(by_generation(policy, prompting, settings.eval_sampler, batch_size, config.seed), questions, name)

    def validate(policy: Policy) -> dict[str, float]:
        scores = scoring.summarise(answer(policy, data.validation))
        return {name: scores[name]["mean"] for name in ("accuracy", "format")}

    records = {"base": answer(policy, data.test, "base")}
    if settings.model != SCRATCH and all(one.options and isinstance(one.answer, str) for one in data.test):
        records[summary.LIKELIHOOD] = score(by_likelihood(policy, batch_size), data.test, summary.LIKELIHOOD)
    if data.unreasoned:
        data = data.with_written(demonstrations.write_missing(run, policy, settings, data.unreasoned, mesh))
    if settings.sft.steps:
        encode = demonstrations.encoder(policy, prompting, config.seed)
        if data.practice:
            policy = fine_tune(run, policy, settings.practice, data.practice, encode, "practice")
        policy = fine_tune(run, policy, settings.sft, data.examples, encode)
        records["warm_start"] = answer(policy, data.test, "warm_start")
    terms = prepare_terms(run, policy, settings, data, mesh, judge)
    if steps := settings.grpo.steps:
        rollout = QuestionRollout(data.train, settings, terms, config.seed)
        validation = Validation(config.eval.every, validate, "accuracy") if data.validation else None
        policy = reinforce(run, policy, settings.grpo, settings.sampler, rollout, validation)
        records["grpo"] = answer(policy, data.test, f"grpo_{steps}")
    return records


def _vocabulary(settings: Settings, data: Datasets) -> Vocabulary:
    prompting = settings.prompting
    questions = [*(data.reasoned[:1000] if settings.sft.steps else ()), *data.train[:1000]]
    texts = [f"{describe(question)}\n{question.reasoning or own_words.bare_frame(question)}" for question in questions]
    tags = [f"<{end}{tag}>" for tag in (prompting.tag, "answer") for end in ("", "/")]
    phrases = [prompting.system, *tags, *(f"\n{stage}:" for stage in STAGES)]
    return texts, phrases


def _announce_departures(config: ConfigDict, settings: Settings, data: Datasets) -> None:
    log.info("Departures from the paper:")
    for term in ("outcome", "structure", "content", "length"):
        if not settings.weights[term]:
            log.info("- the %s reward is left out (reward.weights.%s=1 brings it in)", term, term)
    if settings.structure != "judge":
        by = "a rule on stage labels" if settings.structure == "rule" else "a learned head"
        log.info("- structure is scored by %s (reward.structure=judge and judge.model remove it)", by)
    if settings.corrupts:
        log.info("- heads learn from corruptions (heads.corruptions=False and heads.rated.questions remove it)")
    if settings.judge and not settings.judge.url:
        log.info("- the judge is %s in JAX (judge.url and judge.model name a server's)", settings.judge.model)
    log.info("- trains on %s, as the paper's questions are not public (data.train)", config.data.train)
    if config.sft.steps:
        log.info("- a warm start (sft.steps=0 removes it)")
    if data.unreasoned and not settings.teacher:
        log.info("- the first reasoning is a frame that the model fills in (teacher.model has a model write it)")
    if (settings.grpo.variant, settings.grpo.beta) != ("grpo", 0.04):
        log.info("- another loss (grpo.variant=grpo and grpo.beta=0.04 remove it)")
    if config.model.lora_rank:
        log.info("- LoRA (model.lora_rank=0 trains all weights)")
