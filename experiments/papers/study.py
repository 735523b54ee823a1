"""A results table or an ablation of the three papers, at any preset: trains what it needs, scores it, and compares.

python experiments/papers/study.py social_r1-ablations --preset=tiny --workdir=runs/papers [--config.FIELD=VALUE ...]

The studies of a method share their runs, and the same command resumes.

A published figure is printed beside ours only for the paper's model on the whole test and, for dialogues, with GPT-4o
as judge and partner. Those figures are from third-party notes and model cards, and our prompts are not the papers'.
`baselines.py` beside this file scores outside models.
"""

import argparse
import sys
from collections.abc import Sequence
from typing import NamedTuple

import published
from comparison import compare
from ml_collections import ConfigDict
from scoring import Models, evaluate, socialjax, tests_of

from socialjax.cli.config import load_config
from socialjax.cli.sweep_variants import ablations, grid
from socialjax.runtime.errors import UserError
from socialjax.runtime.paths import as_path
from socialjax.runtime.sweep_folder import Sweep
from socialjax.training.saved import as_trained

PAPER_PRESETS = ("qwen3-4b", "qwen3-8b", "qwen2.5-7b")
SOTOPIA = ("sotopia:all", "sotopia:hard")


class Study(NamedTuple):
    sources: Sequence[str]  # of the paper's presets; any other is scored on its own data.eval
    only: Sequence[str] = ()  # of the ablations, as far as the config has them; none means all
    episode_shares: Sequence[float] = ()  # instead of ablations
    eval_flags: Sequence[str] = ()


STUDIES = {
    "social_r1-benchmarks": Study(published.BENCHMARKS, ["full", "outcome_only"]),
    "social_r1-ablations": Study(published.BENCHMARKS),
    "social_r1-analyses": Study(["tombench"], ["full", "outcome_only"], (), ["--analyse", "--distractors=4,8,16"]),
    "savoir-sotopia": Study(SOTOPIA, ["full", "uniform", "direct"]),
    "savoir-ablations": Study(["sotopia:hard"], ["full", "expected_utility", "shapley"]),
    "savoir-episodes": Study(["sotopia:hard"], episode_shares=[1, 2000 / 7500]),
    "tsr-sotopia": Study(SOTOPIA, ["full"]),
    "tsr-ablations": Study(["sotopia:hard"]),
}


def train(study: Study, spec: str, config: ConfigDict, args: argparse.Namespace, overrides: Sequence[str]) -> Sweep:
    if study.episode_shares:
        most = config.credit.episodes or config.episodes.count
        axis = f"credit.episodes={','.join(str(round(most * share)) for share in study.episode_shares)}"
        variants, flag = grid(config, [axis]), f"--grid={axis}"
    else:
        variants = {
            name: fields for name, fields in ablations(spec, config, None).items() if name in (study.only or [name])
        }
        flag = f"--only={','.join(variants)}"
    folder = as_path(args.workdir) / spec.replace(":", "-")
    socialjax("sweep", f"--config={spec}", f"--workdir={folder}", f"--seeds={args.seeds}", flag, *overrides)
    return Sweep(folder, spec, variants, range(config.seed, config.seed + args.seeds))


def models_of(sweep: Sweep, config: ConfigDict) -> Models:
    """Each variant's finished runs, and the model that the first variant's GRPO started from."""
    runs = {name: {seed: sweep.run(name, seed) for seed in sweep.seeds} for name in sweep.variants}
    runs = {name: {s: run for s, run in own.items() if (run / "results.json").exists()} for name, own in runs.items()}
    models = {name: {seed: [f"--model={run}"] for seed, run in own.items()} for name, own in runs.items()}
    if not (first := next(iter(runs.values()))):
        raise UserError("No run of the first variant finished. Mend what the sweep reported.")
    if config.sft.steps:
        return models | {"before GRPO": {seed: [f"--model={run}", "--step=0"] for seed, run in first.items()}}
    trained = as_trained(str(next(iter(first.values()))))
    flags = [f"--model={config.model.name}", "--thinking" if trained.pop("thinking") else "--no-thinking"]
    flags += [f"--{name.replace('max_turn', 'max_new')}={value}" for name, value in trained.items()]
    return models | {"before GRPO": dict.fromkeys(first, flags)}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--preset", required=True)
    parser.add_argument("--workdir", required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--data", nargs="+", help="sources to score on, instead of the study's")
    args, overrides = parser.parse_known_args(argv)
    study, spec = STUDIES[args.study], f"{args.study.partition('-')[0]}:{args.preset}"
    config = load_config(spec, overrides)
    sources = args.data or (study.sources if args.preset in PAPER_PRESETS else [config.data.eval])
    roles = {role: config.to_dict().get(role, {}) for role in ("judge", "partner")}
    tests = tests_of(sources, roles, config.eval.limit)

    sweep = train(study, spec, config, args, overrides)
    models, folder = models_of(sweep, config), as_path(args.workdir) / f"{args.study}-{args.preset}"
    flags = [f"--batch_size={config.eval.batch_size}", f"--temperature={config.eval.temperature}", *study.eval_flags]
    flags += [f"--max_turns={config.data.max_turns}"] if config.data.get("max_turns") else []
    scored = {test: evaluate(models, test, folder, flags) for test in tests}
    same_model = config.model.name == load_config(spec).model.name
    figures = published.TRAINED.get(spec, {}) if same_model and not config.data.get("max_turns") else {}
    compare(scored, figures, published.NOTES.get(spec, ""), folder)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
