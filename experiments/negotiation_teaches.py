"""Does a method raise `tiny`'s held-out points over its warm start? A whole run for each seed.

python experiments/negotiation_teaches.py savoir|tsr --workdir=runs/n [--seeds 4 5 6] [--config.FIELD=VALUE ...]
"""

import argparse
import contextlib
import random
import statistics
import sys
from pathlib import Path

from socialjax import train
from socialjax.agents.planning import PlanningPlayer
from socialjax.cli.config import load_config
from socialjax.engine.choice import SamplerSettings
from socialjax.engine.generate import generate
from socialjax.envs import plans
from socialjax.envs.negotiation import offers, tactics
from socialjax.envs.rules import view
from socialjax.envs.sources import load_episodes
from socialjax.evaluation.dialogues import valid_share
from socialjax.evaluation.tables import number
from socialjax.runtime.files import read_lines
from socialjax.runtime.mesh import make_mesh
from socialjax.stages.tasks import moments
from socialjax.training.roles import PlayerSettings


def swap_strategies(run: Path, steps: int, sampler: SamplerSettings, count: int = 256) -> tuple[float, float]:
    """At held-out moments, the policy is handed a strategy whose tone and move both differ from its own.

    Returns the shares of responses that carry out the whole of the new strategy, and of the old one.
    """
    agent, rng = PlayerSettings(str(run), step=str(steps)).open(sampler, run, make_mesh()), random.Random(0)
    assert isinstance(agent, PlanningPlayer)
    played = moments(load_episodes(str(run / "evals" / f"grpo_{steps}.jsonl")))
    cases, prompts = [], []
    for history, turn in rng.sample(played, min(count, len(played))):
        seen = view(history, turn.seat)
        if (own := plans.read_plan(turn.private)) and (fitted := agent.prompt(seen)):
            offered = offers.replay(history.turns, history.scenario.items).standing is not None
            moves = [text for move, text in tactics.MOVES.items() if offered or move != "accept"]
            parts = ([text for text in texts if text not in own.strategy] for texts in (tactics.TONES.values(), moves))
            cases.append((seen, swapped := "".join(map(rng.choice, parts)), own.strategy))
            prompts.append(fitted[0] + agent.stem(swapped))
    policy, identities = agent.policy, [(row,) for row in range(len(prompts))]
    written = generate(policy.model, policy.variables, prompts, identities, sampler, policy.chat.end_ids)
    followed = [
        [tactics.adherence(seen, strategy, agent.read(seen, completion)) == 1 for strategy in strategies]
        for (seen, *strategies), (completion,) in zip(cases, written, strict=True)
    ]
    return statistics.fmean(new for new, _ in followed), statistics.fmean(old for _, old in followed)


def row(method: str, run: Path, overrides: list[str]) -> dict[str, str]:
    config = load_config(f"{method}:tiny", overrides)
    results = train(config, run).results
    start, end = results["scores"]["warm_start"], results["scores"]["grpo"]
    cells = {"seed": str(config.seed), "warm start: valid turns": f"{valid_share(start):.1%}"}
    cells |= {"points": f"{start['dimensions']['points']['both']['mean']:.2f}"}
    cells |= {"after GRPO": f"{end['dimensions']['points']['both']['mean']:.2f}"}
    cells |= {"paired gain": number(results["grpo_gain"], "+", 2)}
    if method == "savoir":
        return cells | {"reward model: held-out correlation": f"{results['heads']['correlation']:.2f}"}
    shares = [line["gate/goal"] for line in read_lines(run / "metrics.jsonl") if line.get("gate/goal") is not None]
    sampler = SamplerSettings(config.sampler.max_new_tokens, config.eval.temperature)
    new, old = swap_strategies(run, config.grpo.steps, sampler)
    return cells | {
        "groups on the goal side": f"{statistics.fmean(shares):.0%}",
        "swapped: follows new, old": f"{new:.0%}, {old:.0%}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("method", choices=("savoir", "tsr"))
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[4, 5, 6])
    args, overrides = parser.parse_known_args()
    for index, seed in enumerate(args.seeds):
        with contextlib.redirect_stdout(sys.stderr):
            cells = row(args.method, args.workdir / f"seed{seed}", [*overrides, f"--config.seed={seed}"])
        if not index:
            print(f"| {' | '.join(cells)} |\n{'|---' * len(cells)}|")
        print(f"| {' | '.join(cells.values())} |", flush=True)


if __name__ == "__main__":
    main()
