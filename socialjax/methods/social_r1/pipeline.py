"""Social-R1 from start to end: evaluate the base model, warm start, evaluate, reward heads, GRPO, evaluate."""

import logging
from collections.abc import Mapping, Sequence

from jax.sharding import Mesh
from ml_collections import ConfigDict

from socialjax.data.questions import STAGES, Question
from socialjax.evaluation import intervals, scoring, tables
from socialjax.evaluation.prompting import describe
from socialjax.evaluation.responders import by_generation
from socialjax.methods.common.learning import Vocabulary, finish
from socialjax.methods.social_r1.datasets import Datasets
from socialjax.methods.social_r1.rollout import QuestionRollout, check_prompts
from socialjax.methods.social_r1.settings import Settings
from socialjax.methods.social_r1.terms import prepare_terms
from socialjax.model.policy import Policy
from socialjax.runtime.mesh import announce_devices, make_mesh
from socialjax.runtime.paths import AnyPath
from socialjax.runtime.run_folder import flatten
from socialjax.training import heads
from socialjax.training.grpo import reinforce
from socialjax.training.opening import open_training
from socialjax.training.reuse import GRPO, SFT, START, Stage
from socialjax.training.sft import fine_tune
from socialjax.training.stage import Run, Validation

log = logging.getLogger(__name__)


def train(config: ConfigDict, workdir: str | AnyPath) -> dict:
    """Runs the stages that `workdir` still lacks. Returns what it writes to results.json."""
    settings = Settings.from_config(config)
    data = Datasets.from_config(config, trains_heads=bool(settings.heads and not settings.heads.saved_in))
    mesh = make_mesh(config.mesh.tp)
    announce_devices(mesh)
    _announce_departures(config, settings)
    with open_training(config.to_dict(), workdir, _stages(config, settings), ["data.max_prompt_tokens"]) as run:
        policy = settings.load_policy(run, mesh, lambda: _vocabulary(settings, data))
        records = _run_stages(run, policy, config, settings, data, mesh)
        return _report(run, config, settings, records)


def _stages(config: ConfigDict, settings: Settings) -> list[Stage]:
    trains_heads = settings.heads and not settings.heads.saved_in
    # A judge rates groups of the policy's samples, which makes the heads follow from the judge and the group size.
    rating = ["judge.*", "grpo.group_size"] if trains_heads and settings.rated.questions else []
    learning = ["reward.*", "eval.every", "judge.*", *(f"grpo.{name}" for name in flatten(config.grpo.to_dict()))]
    of_heads = ("checkpoints/heads", "tensorboard/heads", "heads/held_out.json")
    return [
        START,
        Stage("base", ("eval.temperature",), ("evals/base.jsonl",)),
        SFT._replace(outputs=(*SFT.outputs, "evals/warm_start.jsonl")),
        Stage("ratings", rating, ("heads/ratings.jsonl",) if rating else ()),
        Stage("heads", ("heads.*",), of_heads if trains_heads else ()),
        GRPO._replace(fields=[field for field in learning if field not in rating]),
    ]


def _run_stages(
    run: Run, policy: Policy, config: ConfigDict, settings: Settings, data: Datasets, mesh: Mesh
) -> dict[str, list[scoring.Record]]:
    prompting, chat, batch_size = settings.prompting, policy.chat, config.eval.batch_size
    check_prompts(chat, settings, data, config.seed, config.data.max_prompt_tokens)

    def answer(policy: Policy, questions: Sequence[Question], name: str | None = None) -> list[scoring.Record]:
        respond = by_generation(policy, prompting, settings.eval_sampler, batch_size, config.seed)
        path = run.folder / "evals" / f"{name}.jsonl" if name else None
        return scoring.answer_all(respond, questions, prompting.tag, batch_size, path)

    def validate(policy: Policy) -> dict[str, float]:
        summary = scoring.summarise(answer(policy, data.validation))
        return {name: summary[name]["mean"] for name in ("accuracy", "format")}

    def demonstration(question: Question) -> tuple[list[int], list[int]]:
        reply = prompting.sound_reply(question).removeprefix(opening + "\n" if opening else "")
        return chat.prompt(prompting.messages(question)), chat.reply(reply)

    opening = prompting.opening(chat)
    records = {"base": answer(policy, data.test, "base")}
    if settings.sft.steps:
        policy = fine_tune(run, policy, settings.sft, data.warm_start, demonstration)
        records["warm_start"] = answer(policy, data.test, "warm_start")
    rollout = QuestionRollout(data.train, settings, prepare_terms(run, policy, settings, data, mesh), config.seed)
    if steps := settings.grpo.steps:
        validation = Validation(config.eval.every, validate, "accuracy") if data.validation else None
        policy = reinforce(run, policy, settings.grpo, settings.sampler, rollout, validation)
        records["grpo"] = answer(policy, data.test, f"grpo_{steps}")
    return records


def _report(run: Run, config: ConfigDict, settings: Settings, records: Mapping[str, list[scoring.Record]]) -> dict:
    scores = {name: scoring.summarise(stage) for name, stage in records.items()}
    results: dict = {"data": config.data.eval, "scores": scores}
    if settings.heads and (held_out := heads.report(settings.heads.saved_in or run.folder)):
        results["heads"] = held_out
        rows = [[kind, str(rate["count"]), intervals.percent(rate)] for kind, rate in held_out.items()]
        tables.print_table("Reward heads on held-out pairs", ["", "pairs", "better one preferred, in percent"], rows)
    tables.print_scores(f"Held-out {config.data.eval}", scores)
    if "grpo" in records:
        start = "warm_start" if "warm_start" in records else "base"
        results["grpo_gain"] = scoring.paired_gain(records[start], records["grpo"])
        print(f"GRPO against {start}, paired: {intervals.percent(results['grpo_gain'], '+')} points")
    return finish(run, results)


def _vocabulary(settings: Settings, data: Datasets) -> Vocabulary:
    prompting = settings.prompting
    questions = [*data.warm_start[:1000], *data.train[:1000]]
    texts = [f"{describe(question)}\n{question.reasoning or ''}" for question in questions]
    tags = [f"<{end}{tag}>" for tag in (prompting.tag, "answer") for end in ("", "/")]
    phrases = [prompting.system, *tags, *(f"\n{stage}:" for stage in STAGES)]
    return texts, phrases


def _announce_departures(config: ConfigDict, settings: Settings) -> None:
    log.info("Departures from the paper:")
    for term in ("outcome", "structure", "content", "length"):
        if not settings.weights[term]:
            log.info("- the %s reward is left out (reward.weights.%s=1 brings it in)", term, term)
    if settings.structure != "judge":
        by = "a rule on stage labels" if settings.structure == "rule" else "a learned head"
        log.info("- structure is scored by %s (reward.structure=judge and judge.model remove it)", by)
    if settings.heads and not settings.heads.saved_in and config.heads.corruptions:
        log.info("- heads learn from corruptions (heads.corruptions=False and heads.rated.questions remove it)")
    if settings.judge and not settings.judge.url:
        log.info("- the judge is %s in JAX (judge.url and judge.model name a server's)", settings.judge.model)
    log.info("- trains on %s, as the paper's questions are not public (data.train)", config.data.train)
    if config.sft.steps:
        log.info("- a warm start (sft.steps=0 removes it)")
    if config.model.lora_rank:
        log.info("- LoRA (model.lora_rank=0 trains all weights)")
