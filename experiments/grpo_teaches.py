"""Does GRPO itself teach? From one warm start per seed: GRPO, GRPO on shuffled rewards, and more fine-tuning.

python experiments/grpo_teaches.py --workdir=runs/teaches [--seeds 1 2 3] [--config.FIELD=VALUE ...]
"""

import argparse
import contextlib
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from socialjax import train
from socialjax.cli.config import load_config
from socialjax.evaluation.intervals import Estimate, percent
from socialjax.evaluation.scoring import paired_gain
from socialjax.runtime.files import read_lines


class Study:
    """One seed's warm start, and what each way of going on gains over it on held-out stories."""

    def __init__(self, workdir: Path, seed: int, overrides: Sequence[str] = ()) -> None:
        self._workdir, self._overrides = workdir, [*overrides, f"--config.seed={seed}"]
        self.start = self._train("start", "grpo.steps=0")["scores"]["warm_start"]

    def grpo(self, shuffled: bool = False) -> Estimate:
        name = "shuffled" if shuffled else "grpo"
        if not (self._workdir / name).exists():
            shutil.copytree(self._workdir / "start", self._workdir / name)
        return self._train(name, f"grpo.shuffle_rewards={shuffled}")["grpo_gain"]

    def fine_tuning(self) -> Estimate:
        """As many updates as GRPO takes, on as many questions, with their right reasoning."""
        grpo, model = load_config("social_r1:tiny", self._overrides).grpo, self._workdir / "start"
        length = [f"sft.steps={grpo.steps}", f"sft.optimizer.decay_steps={grpo.steps}"]
        batch = [f"sft.batch_size={grpo.prompts}", f"sft.micro_batch={grpo.prompts}"]
        no_heads = ["reward.weights.content=0", "reward.structure=rule"]
        self._train("sft", f"model.name={model}", "grpo.steps=0", *no_heads, *length, *batch)
        evals = self._workdir / "sft" / "evals"
        return paired_gain(read_lines(evals / "base.jsonl"), read_lines(evals / "warm_start.jsonl"))

    def _train(self, name: str, *changes: str) -> dict:
        config = load_config("social_r1:tiny", [*self._overrides, *(f"--config.{change}" for change in changes)])
        return train(config, self._workdir / name).results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    args, overrides = parser.parse_known_args()
    print("| seed | warm start: format | accuracy | gain: GRPO | shuffled rewards | more fine-tuning |")
    print("|---|---|---|---|---|---|")
    for seed in args.seeds:
        with contextlib.redirect_stdout(sys.stderr):
            study = Study(args.workdir / f"seed{seed}", seed, overrides)
            gains = [study.grpo(), study.grpo(shuffled=True), study.fine_tuning()]
        cells = [str(seed), *(f"{100 * study.start[name]['mean']:.1f}" for name in ("format", "accuracy"))]
        print(f"| {' | '.join([*cells, *(percent(gain, '+') for gain in gains)])} |", flush=True)


if __name__ == "__main__":
    main()
